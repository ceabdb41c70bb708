"""DS-GNN."""

from itertools import pairwise
from typing import Any, Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import Pooling, SubgraphPool, by_node, make_head
from ngnn.nn.schemes.siamese import Siamese
from ngnn.nn.steps import Steps
from ngnn.ops import Grouping, Linear, forms
from ngnn.ops.bag import Batch, NodeExamples

ELU_SATURATED = -40.0
"""The input below which ELU is exactly -1. Clamping avoids tiny gradients, which slow a CPU."""


class DS(Siamese):
    """DS-GNN (`aggregation=ds`): encodes each subgraph alone, and then applies DeepSets to the bag.

    It comes from Bevilacqua et al., "Equivariant Subgraph Aggregation Networks" (2022;
    [paper](https://arxiv.org/search/?searchtype=title&query=Equivariant+Subgraph+Aggregation+Networks);
    [code](https://github.com/beabevi/ESAN)).

        h[s] = pool_v GNN(x[s,·])[v]
        h[s] ← ELU(Lin h[s] + Lin mean_t h[t]), once for each of `set_widths`
        y = Head(pool_s h[s])

    With `set_encoder="invariant"`, there is no mean term, and further layers of the same widths
    follow the pooling.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head`, `set_widths` and
            `set_encoder`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "DS-GNN"
    pads = True

    class Settings(Pooling):
        subgraph_pool: SubgraphPool = "sum"
        set_widths: list[PositiveInt] = [64, 64]
        """The widths of the set encoder."""
        set_encoder: Literal["equivariant", "invariant"] = "equivariant"
        """Whether each set layer sees the bag's mean, or layers come before and after pooling."""

        def unused(self) -> dict[str, str]:
            return {} if self.set_widths else {"set_encoder": "aggregation.set_widths is empty"}

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(inputs, gnn, **settings)
        widths = [self.width, *self.settings.set_widths]
        equivariant = self.settings.set_encoder == "equivariant"
        self.each = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))
        self.common = nn.ModuleList(Linear(*pair) for pair in pairwise(widths) if equivariant)
        after = [step for width in widths[1:] for step in (f"linear:{width}", "elu")]
        self.after_pooling = Steps([] if equivariant else after, widths[-1])
        self.head = make_head(self.settings.head, widths[-1], num_outputs)

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        h = self._set_layers(subgraphs, batch.by_graph)
        return self.after_pooling(super().combine(h, batch))

    def node_states(self, encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
        h = self._set_layers(by_node(encoded, batch, examples), examples.by_graph)
        return self.after_pooling(examples.node.spread(h))

    @property
    def local(self) -> bool:
        return self.independent and not self.common

    def _set_layers(self, h: Tensor, graphs: Grouping) -> Tensor:
        for layer, each in enumerate(self.each):
            y = each(h)
            if self.common:
                y = graphs.spread(self.common[layer](graphs.pool(h, "mean")), onto=y)
            h = nn.functional.elu(
                y if forms.needs_inverses(y.device) else y.clamp(min=ELU_SATURATED)
            )
        return h
