"""I²-GNN."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ngnn.bags import EgoPair, Reads, Tie
from ngnn.batch.pieces import Pieces
from ngnn.batch.places import PairPlaces
from ngnn.nn.encoder import LABELS_OF_DISTANCE, Encoder, Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.i2_layer import SUMMARY_PARTS, I2Layer, PlaceEmbedding, summary
from ngnn.nn.schemes.base import STACK_KEYS, Head, Readout, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import ACTIVATIONS, Steps
from ngnn.ops import Bag, Dropout, Linear, State
from ngnn.ops.bag import Batch, NodeExamples
from ngnn.settings.parts import LayerStep, Reduction
from ngnn.wl import Paired, Refinement


class I2(Scheme):
    """I²-GNN (`aggregation=i2`): runs on subgraphs that mark a root and one of its neighbours.

    It comes from Huang et al., "Boosting the Cycle Counting Power of Graph Neural Networks with
    I²-GNNs" (2023;
    [paper](https://arxiv.org/search/?searchtype=title&query=Boosting+the+Cycle+Counting+Power);
    [code](https://github.com/GraphPKU/I2GNN)). `x[i,j,v]` is the state of node v in the subgraph of
    the root i and its neighbour j. z embeds that copy's labels, such as its distances from i and j,
    with separate weights in each layer. A layer computes:

        y = C(x ‖ z)
        g = y ⊙ sigmoid(Lin z)
        S(y)[i,j] = pool_v g[i,j,v] ‖ g[i,j,i] ‖ g[i,j,j] ‖ mean_kl y[k,l,i]
        x[i,j,v] ← Lin ReLU Lin(y[i,j,v] ‖ pool_k S(y)[v,k]), followed by `gnn.after`

    With F₁ for `subgraph_steps` and F₂ for `root_steps`, the readout is:

        h[i] = F₂(pool_j F₁(S(x)[i,j]))
        prediction = Head(pool_i h[i])

    That is the authors' model for ZINC. Their other models have `exchange=False`: a layer sets x to
    y before `gnn.after`, and S consists of its first part only.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `partner_pool`, `graph_pool`, `head`,
            `exchange`, `gated`, `labels_in`, `label_rows`, `numbered_categories`, `subgraph_steps`
            and `root_steps`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "I²-GNN"
    pads = embeds_distances = True
    layouts = ("compact",)
    usual_policy = EgoPair
    ignores = STACK_KEYS - {"after", "last_activation"}

    class Settings(Readout):
        subgraph_pool: Reduction = "mean"
        """How a subgraph's copies are pooled."""
        partner_pool: Reduction = "mean"
        """How the subgraphs of one root are pooled."""
        head: Head = ["linear:32", "elu", "linear:16", "elu"]
        exchange: bool = True
        """Whether each layer hands a summary of a node's subgraphs to all copies of that node."""
        gated: bool = True
        """Whether a copy's labels gate it before it is pooled."""
        labels_in: Literal["layers", "input"] = "layers"
        """Whether embedded labels are joined to every layer's input, or added to the first's."""
        label_rows: int = Field(100, ge=6)
        """The size of each label embedding table. It uses two rows per hop, plus six."""
        numbered_categories: bool = False
        """Also give a node's categories as numbers, as the authors do on ZINC."""
        subgraph_steps: list[LayerStep] = []
        """The steps on each pooled subgraph."""
        root_steps: list[LayerStep] = []
        """The steps on each root, once its subgraphs are pooled."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        own = self.settings
        self.depth, self.shared_in_training = gnn.layers, 1 if gnn.dropout else None
        self.independent, self.residual = not own.exchange, gnn.residual
        view = PairPlaces(inputs.distances, own.label_rows, gnn.layers)

        self.encoder = Encoder(replace(inputs, distances=(), marked=False))
        width = self.encoder.out_channels
        width += own.numbered_categories * len(inputs.summary.nodes.vocabulary)
        self.featureless = width == 1 and not (inputs.summary.nodes or inputs.degrees)
        x_width, z_width = (0, gnn.width) if self.featureless else (width, width)
        self.start = PlaceEmbedding(view, z_width) if own.labels_in == "input" else None
        x_width = z_width if self.start else x_width

        self.layers: Any = nn.ModuleList()
        for depth in range(1, gnn.layers + 1):
            no_activation = depth == gnn.layers and not gnn.last_activation
            after = [step for step in gnn.after if not (no_activation and step in ACTIVATIONS)]
            layer = I2Layer(gnn.but(after=after), inputs.edges, x_width, z_width, view, own)
            self.layers.append(layer)
            x_width = z_width = gnn.width
        self.dropout = Dropout(gnn.dropout)
        self.view = replace(view, surroundings=any(layer.separates for layer in self.layers))
        labels = frozenset({"root"}).union(*(LABELS_OF_DISTANCE[d] for d in inputs.distances))
        self.reads = Reads(
            labels, tie=Tie.NODE if own.exchange else Tie.NONE, plain=True, views=(self.view,)
        )

        self.place = PlaceEmbedding(view, gnn.width) if own.gated else None
        self.gate = Linear(gnn.width, gnn.width) if own.gated else None
        width = gnn.width * (SUMMARY_PARTS if own.exchange else 1)
        self.subgraph_steps = Steps(own.subgraph_steps, width, gnn.width)
        self.root_steps = Steps(own.root_steps, self.subgraph_steps.out_channels, gnn.width)
        self.head = make_head(own.head, self.root_steps.out_channels, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x, places = self._inputs(bag), bag.views[self.view]
        for depth, layer in enumerate(self.layers):
            y, block = self.dropout(layer(x, bag, places, depth)), bag.block(depth)
            adds = self.residual and x is not None and x.shape[1] == y.shape[1]
            x = y + block.unshared(block.own(x)) if adds else y
        return [State(x, bag.rows(self.depth))]

    def encode(self, bag: Bag) -> Tensor:
        x, places = self.states(bag)[0].x, bag.views[self.view]
        gate = self.gate(self.place(places)) if self.gate and self.place else None
        return summary(x, gate, bag, places, self.depth, self.settings)

    def root_states(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        """Compute each node's vector h from the subgraphs whose root it is.

        Args:
            subgraphs: The result of `encode`, with one vector for each subgraph.
            batch: The batch.

        Returns:
            One vector for each node, `[nodes, width]`.
        """
        return self.root_steps(self._roots(subgraphs, batch), batch.plain.grid.size)

    def node_states(self, encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
        return self.root_steps(examples.node.spread(self._roots(encoded, batch)), examples.size)

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        return batch.plain.grid.to_subgraphs(self.root_states(subgraphs, batch), self.graph_pool)

    def embed_nodes(self, bag: Bag | Pieces, by_root: bool = True) -> Tensor:
        """Return each node's vector h, `[nodes, width]`. `by_root` has no effect here."""
        return self.root_states(self._encode_all(bag), bag)

    def _roots(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        h = self.subgraph_steps(subgraphs, batch.subgraph_size)
        return batch.by_root.pool(h, self.settings.partner_pool)

    def _inputs(self, bag: Bag) -> Any:
        """Return the input states, or None if the first layer reads nothing but the labels."""
        x, places = None if self.featureless else self.encoder(bag), bag.views[self.view]
        if x is not None and self.settings.numbered_categories:
            x = torch.cat([x, bag.by_features.spread(bag.features.codes.to(x.dtype))], dim=1)
        if self.start is None:
            return x
        z = places.of_rows[0].spread(self.start(places))
        return z if x is None else x + z

    def refinement(self) -> Refinement:
        return Paired("I²-WL", self.settings.exchange)

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        policy, _, scheme = given.options.values()
        if not given.policy.paired:
            yield (
                f"{scheme} needs a subgraph for each root and neighbour, unlike {policy}; "
                "use policy=ego_pair."
            )
        if given.layout not in cls.layouts:
            yield f"{scheme} works on compact subgraphs; leave policy.layout at compact."
        yield from super().refusals(given)
