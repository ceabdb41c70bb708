"""Nested GNN and Reconstruction GNN."""

from collections.abc import Iterator
from typing import Any, ClassVar

from pydantic import NonNegativeInt
from torch import Tensor, nn

from ngnn.bags import Ego, NodeDeleted, Policy, Reads
from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN, Stack
from ngnn.nn.schemes.base import Pooling, make_head
from ngnn.nn.schemes.combination import ROOTED_POLICIES, Combination
from ngnn.nn.schemes.siamese import Siamese
from ngnn.ops.bag import Batch, NodeExamples
from ngnn.wl import Refinement, Separate


class NoHead(nn.Module):
    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        return x


class Nested(Siamese):
    """Nested GNN (`aggregation=nested`): runs the base GNN on each subgraph, and pools twice.

    It comes from Zhang and Li, "Nested Graph Neural Networks" (2021;
    [paper](https://arxiv.org/search/?searchtype=title&query=Nested+Graph+Neural+Networks);
    [code](https://github.com/muhanzhang/NestedGNN)). With `policy=none`, it is a plain GNN.

        h[s] = pool_v GNN(x[s,·])[v]
        y = Head(pool_s h[s])

    With `outer_layers`, the base GNN also runs on the original graph, with h[s] as the state of the
    root of s, before the second pooling.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head`, `outer_layers` and
            `headless`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "Nested"
    pads = True
    layouts = ("compact", "aligned")
    usual_policy: ClassVar[type[Policy]] = Ego

    class Settings(Pooling):
        outer_layers: NonNegativeInt = 0
        """The number of message-passing layers between the roots, before graph pooling."""
        headless: bool | None = None
        """The last layer gives the outputs itself, with no activation, dropout or head after it."""

        def unused(self) -> dict[str, str]:
            return {"head": "aggregation.headless is set"} if self.headless else {}

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        if headless := settings.get("headless"):
            gnn = gnn.but(last_width=num_outputs, last_activation=False, last_dropout=False)
        super().__init__(inputs, gnn, **settings)
        self.outer = None
        if layers := self.settings.outer_layers:
            self.reads = self.reads | Reads(plain=True)
            outer = gnn.but(layers=layers, first_width=None, jump="last")
            self.outer = Stack(outer, self.width, inputs.edges)
        width = gnn.width if layers else self.width
        self.head = NoHead() if headless else make_head(self.settings.head, width, num_outputs)

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        return super().combine(self._between_roots(subgraphs, batch), batch)

    def node_states(self, encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
        return super().node_states(self._between_roots(encoded, batch), batch, examples)

    @property
    def local(self) -> bool:
        return self.independent and self.outer is None

    def _between_roots(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        if self.outer is None:
            return subgraphs
        (nodes,) = self.outer(batch.by_root.pool(subgraphs, "sum"), batch.plain)
        return batch.by_root.spread(nodes.x)

    def refinement(self) -> Refinement:
        return Separate("DS-WL", self.subgraph_pool == "centre", self.settings.outer_layers)

    @classmethod
    def defaults_at(cls, level: str, policy: str) -> dict[str, Any]:
        # The root of `ego` is unmarked, so a mean could not tell which node is being predicted.
        return {"subgraph_pool": "centre"} if (level, policy) == ("node", "ego") else {}

    @classmethod
    def method(cls, given: Combination) -> str:
        plain = given.policy.plain and given.titles["aggregation"] == Nested.title
        return given.titles["gnn"] if plain else super().method(given)

    @classmethod
    def title_with(cls, given: Combination) -> str:
        title = given.titles["aggregation"]
        return f"{title} {given.titles['gnn']}" if title == Nested.title else title

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        gnn = given.gnn
        others_follow = (
            gnn.sets or gnn.feed_forward or given.settings.outer_layers or given.order > 1
        )
        if given.settings.headless and (others_follow or gnn.has_one_width or gnn.jump != "last"):
            yield (
                "aggregation.headless needs a plain stack of layers: gnn.jump=last, and no "
                "residual, virtual node, common edges, feed-forward, sets, outer layers or nesting."
            )
        if given.settings.outer_layers and not given.policy.node_based:
            yield (
                "aggregation.outer_layers needs one subgraph per node, unlike "
                f"{given.options['policy']}; {ROOTED_POLICIES}."
            )


class Reconstruction(Nested):
    """Reconstruction GNN (`aggregation=reconstruction`): `Nested` on node-deleted subgraphs.

    It comes from Cotta et al., "Reconstruction for Powerful Graph Representations" (2021;
    [paper](https://arxiv.org/search/?searchtype=title&query=Reconstruction+for+Powerful+Graph+Representations);
    [code](https://github.com/PurdueMINDS/reconstruction-gnns)).

        h[s] = pool_v GNN(the graph without node s)[v]
        y = Head(pool_s h[s])

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys that `Nested` takes.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "Reconstruction GNN"
    usual_policy = NodeDeleted
