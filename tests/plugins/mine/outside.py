"""Parts as a user writes them, outside the package."""

import networkx as nx
from pydantic import PositiveFloat
from torch import nn

from ngnn.bags import CustomPolicy, Reads, Tie
from ngnn.nn import GIN, Encoder, Scheme
from ngnn.ops import State
from ngnn.wl import Coupled

SEEN = {}


class Damped(Scheme):
    """x[s,v] ← tanh(C(x[s,·])[v] + damping × mean_s C(x[s,·])[v])"""

    title = "Damped"
    reads = Reads(tie=Tie.NODE)
    needs_roots = True

    class Settings(Scheme.Settings):
        damping: PositiveFloat = 0.5

    def __init__(self, inputs, gnn, num_outputs, **settings):
        super().__init__(**settings)
        SEEN.update(damping=self.settings.damping, dropout=gnn.dropout)
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        widths = gnn.widths(self.encoder.out_channels)[:-1]
        self.convs = nn.ModuleList(gnn.conv(width, gnn.width, inputs.edges) for width in widths)
        self.head = nn.Linear(gnn.width, num_outputs)

    def states(self, bag):
        x = self.encoder(bag)
        for depth, conv in enumerate(self.convs):
            x, nodes = conv(x, bag.block(depth)), bag.rows(depth + 1).by_node
            x = (x + self.settings.damping * nodes.spread(nodes.pool(x, "mean"))).tanh()
        return [State(x, bag.rows(self.depth))]

    def refinement(self):
        return Coupled("Damped-WL", ["HL", "VG"])

    @classmethod
    def refusals(cls, given):
        yield from super().refusals(given)
        if given.settings.damping > 1:
            yield "A damping above 1 damps nothing."


class Altered(Damped):
    def states(self, bag):
        return [State(2 * x, rows) for x, rows in super().states(bag)]


class Balls(CustomPolicy):
    node_based = keeps_root = True

    def __init__(self, hops=2):
        SEEN["hops"] = self.hops = hops

    def subgraphs(self, graph):
        return [nx.ego_graph(graph, root, self.hops) for root in graph]


class Centred(GIN):
    """It takes a mean over rows, which its parent's `reads` does not cover."""

    def forward(self, x, block):
        y = super().forward(x, block)
        return y - y.mean(0)
