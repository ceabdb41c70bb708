"""What every message-passing layer has in common."""

from typing import ClassVar

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.ops import Block
from ngnn.ops.sparse import Grouping
from ngnn.settings.parts import Part, StackSettings


class Conv(Part, nn.Module):
    """A layer, built as `cls(in_channels, out_channels, edges, **settings)`.

    It declares in `reads` whatever it uses besides the states of a row and its neighbours, and
    passes `block.size` to its batch norms. One that declares nothing is given single copies.

    Shapes:
        x: `[input rows, in_channels]`. The output: `[output rows, out_channels]`.
    """

    reads = Reads(edges=True, tie=Tie.COPY)
    stores_messages = False
    """Its memory grows with the edges rather than the rows."""
    on_pairs: ClassVar[bool] = False
    """It works on all pairs of a subgraph's nodes, as 3-WL does, rather than along edges."""
    counts_repeats: ClassVar[bool] = True
    """It takes the weights of `block.neighbours` into account."""

    @classmethod
    def title_in(cls, stack: StackSettings) -> str:
        """What the papers call the base GNN that stacks it so."""
        return cls.title

    def forward(self, x: Tensor, block: Block) -> Tensor:
        raise NotImplementedError

    def followed_by(
        self, after: nn.Module, x: Tensor, block: Block, size: Tensor | None = None
    ) -> Tensor:
        """The output of `after`, `Steps` or a `BatchNorm`, which may have its own `size`."""
        return after(self(x, block), block.size if size is None else size)

    def only_at(self, rows: Grouping, x: Tensor, block: Block) -> Tensor:
        """Some of the output rows. A layer may skip work on the others."""
        return rows.spread(self(x, block))
