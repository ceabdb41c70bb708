"""The layer and the readout of DGCNN."""

from typing import Any

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges
from ngnn.ops import Block, Grouping, Linear

KERNEL = 5
"""The kernel size of the readout's 1D convolution."""
MIN_K = 2 * KERNEL
TIE_BREAK = 1e-6


class MeanGCN(Conv):
    """The layer of DGCNN (`gnn=dgcnn`), which averages over a node and its neighbours.

    It comes from Zhang et al., "An End-to-End Deep Learning Architecture for Graph Classification"
    (2018; [paper](https://www.cse.wustl.edu/~muhan/papers/AAAI_2018_DGCNN.pdf)).

        y_v = (W (x_v + Σ x_w) + b) / (degree + 1)

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, which this layer ignores.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GCN-mean"
    pads = True
    reads = Reads()

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        degree = block.neighbours.target.totals
        assert degree is not None
        return block.combine(self.linear(x), self.bias.new_ones(())).add_(self.bias) / (degree + 1)


class SortedReadout(nn.Module):
    """Reads out each group as DGCNN does: sort pooling, and then a 1D convolution.

    It sorts a group's rows by their last channel, largest first, and keeps k of them, padding with
    zeros. Then come a linear map, ReLU, max pooling of pairs of rows, the convolution, and ReLU.

    Shapes:
        x: `[rows, in_channels]`
        output: `[groups, out_channels]`
    """

    def __init__(self, in_channels: int, k: int) -> None:
        super().__init__()
        self.k, self.out_channels = k, 32 * (k // 2 - KERNEL + 1)
        # The convolution is a linear map of each window, since cuDNN's may be nondeterministic.
        self.rows, self.windows = Linear(in_channels, 16), Linear(16 * KERNEL, 32)

    def forward(self, x: Tensor, groups: Grouping) -> Tensor:
        mapped = self.rows(x)
        table = torch.cat([mapped, self.rows.bias[None].to(mapped.dtype)]).relu()
        chosen = Grouping.lookup(first_rows(x, groups, self.k // 2 * 2).flatten(), len(table))
        pooled = chosen.spread(table).unflatten(0, (groups.num_groups, -1, 2)).amax(dim=2)
        windows = torch.cat([pooled[:, i : i - KERNEL + 1 or None] for i in range(KERNEL)], dim=2)
        return self.windows(windows.flatten(0, 1)).relu().view(groups.num_groups, -1)


@torch.no_grad()
def first_rows(x: Tensor, groups: Grouping, k: int) -> Tensor:
    """Return the indices of each group's top k rows, `[groups, k]`, padded with `len(x)`.

    A row is repeated as often as its weight says. Ties in the last channel are broken by the other
    channels, so that the result does not depend on the order of the nodes.
    """
    mixture = torch.linspace(1, 2, x.shape[1], device=x.device).sqrt() * (TIE_BREAK / x.shape[1])
    key = x[:, -1].double() + (x @ mixture.to(x.dtype)).double()
    # Sort twice. One key for both group and value would be rounded differently in each batch.
    by_key = key.argsort(descending=True, stable=True)
    order = by_key[groups.index[by_key].argsort(stable=True)]
    assert groups.totals is not None
    sizes, places = groups.totals.long(), torch.arange(k, device=x.device)
    places_in_all = sizes.cumsum(0) - sizes + places
    if groups.weight is not None:
        ends = groups.weight.long()[order].cumsum(0)
        places_in_all = torch.searchsorted(ends, places_in_all, right=True)
    return torch.where(places < sizes, order[places_in_all.clamp(max=len(x) - 1)], len(x))
