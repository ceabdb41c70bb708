"""The gated graph layer."""

from typing import Any

from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges
from ngnn.nn.steps import projection
from ngnn.ops import Block, Linear


class GGNN(Conv):
    """The gated graph layer (`gnn=ggnn`), which updates each state with a GRU cell.

    It comes from Li et al., "Gated Graph Sequence Neural Networks" (2016;
    [paper](https://arxiv.org/abs/1511.05493)). Here each layer has its own weights.

        y_v = GRU(input W Σ x_w, state x_v)

    If the width changes, a linear map is applied to x first.

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, which this layer ignores.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GGNN"
    pads = True
    reads = Reads()

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.entry = projection(in_channels, out_channels)
        self.message = Linear(out_channels, out_channels, bias=False)
        self.cell = nn.GRUCell(out_channels, out_channels)
        self.hidden_values = 10 * out_channels

    def forward(self, x: Tensor, block: Block) -> Tensor:
        x = self.entry(x)
        return self.cell(self.message(block.neighbours.sum(x)), block.own(x))
