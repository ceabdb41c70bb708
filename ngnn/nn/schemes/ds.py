"""DS-GNN, from Bevilacqua et al., "Equivariant Subgraph Aggregation Networks"."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, make_head
from ngnn.nn.schemes.siamese import Siamese
from ngnn.nn.steps import Steps
from ngnn.ops import Linear
from ngnn.ops.bag import Outline

ELU_SATURATED = -40.0
"""Below this ELU is exactly -1, and its gradient soon so tiny that a CPU multiplies it slowly."""


class DS(Siamese):
    """A DeepSets network joins the subgraphs.

    In its equivariant form each layer also reads the bag's mean. In the invariant one, layers come
    before the pooling and again after it.
    """

    title = "DS-GNN"

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        subgraph_pool: str = "sum",
        graph_pool: str = "mean",
        set_widths: Sequence[int] = (64, 64),
        set_encoder: str = "equivariant",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__(inputs, gnn, subgraph_pool, graph_pool)
        widths = [self.width, *set_widths]
        equivariant = set_encoder == "equivariant"
        self.each = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))
        self.common = nn.ModuleList(Linear(*pair) for pair in pairwise(widths) if equivariant)
        after = [step for width in set_widths for step in (f"linear:{width}", "elu")]
        self.after_pooling = Steps([] if equivariant else after, widths[-1])
        self.head = make_head(head, widths[-1], num_outputs)

    def combine(self, subgraphs: Tensor, bag: Outline) -> Tensor:
        h, graphs = subgraphs, bag.by_graph
        for layer, each in enumerate(self.each):
            common = graphs.spread(self.common[layer](graphs.pool(h, "mean"))) if self.common else 0
            h = nn.functional.elu((each(h) + common).clamp(min=ELU_SATURATED))
        return self.after_pooling(super().combine(h, bag))
