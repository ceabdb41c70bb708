"""ID-GNN, from You et al., "Identity-aware Graph Neural Networks"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from ngnn.bags import Reads
from ngnn.nn.convs import Conv
from ngnn.nn.encoder import Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, make_head
from ngnn.nn.schemes.siamese import Siamese
from ngnn.ops import Block


class RootAware(Conv):
    """A convolution, plus a second one that only the roots receive and are normalised in."""

    reads = Reads(labels=frozenset({"root"}))

    def __init__(self, gnn: BaseGNN, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.for_all = gnn.conv(in_channels, out_channels, edges)
        self.for_roots = gnn.conv(in_channels, out_channels, edges)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        is_root = block.is_root
        assert is_root is not None
        roots = replace(block, size=is_root if block.size is None else is_root * block.size)
        return self.for_all(x, block) + is_root[:, None] * self.for_roots(x, roots)


class IDGNN(Siamese):
    """Roots have weights of their own."""

    title = "ID-GNN"
    layouts = ("compact", "aligned")
    needs_roots = True

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        graph_pool: str = "sum",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__(inputs, replace(gnn, conv=partial(RootAware, gnn)), "centre", graph_pool)
        self.head = make_head(head, self.width, num_outputs)
