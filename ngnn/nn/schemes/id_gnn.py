"""ID-GNN."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ngnn.bags import Ego, Reads
from ngnn.nn.conv import Conv
from ngnn.nn.encoder import Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import GraphPool, Readout, make_head
from ngnn.nn.schemes.siamese import Siamese
from ngnn.ops import Block
from ngnn.wl import Refinement, Separate


class RootAware(Conv):
    """A layer plus a second one for the roots only. The second's batch norms count only roots."""

    reads = Reads(labels=frozenset({"root"}))

    def __init__(self, gnn: BaseGNN, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.for_all = gnn.conv(in_channels, out_channels, edges)
        self.for_roots = gnn.conv(in_channels, out_channels, edges)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        is_root = block.is_root
        roots = replace(block, size=is_root if block.size is None else is_root * block.size)
        return self.for_all(x, block) + is_root[:, None] * self.for_roots(x, roots)


class IDGNN(Siamese):
    """ID-GNN (`aggregation=id_gnn`): gives the root of each subgraph a second set of weights.

    It comes from You et al., "Identity-aware Graph Neural Networks" (2021;
    [paper](https://arxiv.org/search/?searchtype=title&query=Identity-aware+Graph+Neural+Networks);
    [code](https://github.com/snap-stanford/GraphGym)). The paper's form for GIN is used with every
    base GNN, and only the roots are pooled.

        x[s,v] ← C(x[s,·])[v], plus C'(x[s,·])[v] if v = s
        y = Head(pool_s x[s,s])

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `graph_pool` and `head`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "ID-GNN"
    pads = True
    layouts = ("compact", "aligned")
    needs_roots = takes_picked_roots = True
    usual_policy = Ego
    subgraph_pool = "centre"

    class Settings(Readout):
        graph_pool: GraphPool = "sum"

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(inputs, gnn.but(conv=partial(RootAware, gnn)), **settings)
        self.head = make_head(self.settings.head, self.width, num_outputs)

    def refinement(self) -> Refinement:
        return Separate("ID-WL", centre=True)
