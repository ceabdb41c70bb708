"""The base class of message-passing layers."""

from typing import ClassVar

from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.ops import Block, Grouping
from ngnn.settings.parts import Part, StackSettings


class Conv(Part, nn.Module):
    """The base class of message-passing layers, in the role of PyG's `MessagePassing`.

    A subclass is built as `cls(in_channels, out_channels, edges, **settings)`, and implements
    `forward(x, block)`. To run on shared rows, it declares in `reads` whatever it uses besides the
    states of a row and its neighbours, and passes `block.size` to its batch norms. A subclass that
    declares nothing runs on single copies, which is always correct but slower.

    Args:
        **settings: Values for the fields of the class's `Settings`, available as `self.settings`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    reads = Reads(edges=True, tie=Tie.COPY)
    """What the layer reads besides the states of a row and its neighbours."""
    stores_messages = False
    """True if the layer stores a vector for each edge, so that its memory grows with the edges."""
    on_pairs: ClassVar[bool] = False
    """True if the layer works on all pairs of a subgraph's nodes, as 3-WL does."""
    counts_repeats: ClassVar[bool] = True
    """True if the layer respects the weights of `block.neighbours`."""

    @classmethod
    def title_in(cls, stack: StackSettings) -> str:
        """Return the name that reports give to a base GNN of these layers with these settings."""
        return cls.title

    def forward(self, x: Tensor, block: Block) -> Tensor:
        """Run the layer.

        Args:
            x: The input states, `[input rows, in_channels]`.
            block: The connections between the input rows and the output rows.

        Returns:
            The output states, `[output rows, out_channels]`.
        """
        raise NotImplementedError

    def followed_by(
        self, after: nn.Module, x: Tensor, block: Block, size: Tensor | None = None
    ) -> Tensor:
        """Run the layer and then `after`. A subclass may override this to fuse the two.

        Args:
            after: A `Steps` or a `BatchNorm`.
            x: The input states, `[input rows, in_channels]`.
            block: The connections between the input rows and the output rows.
            size: The row weights to pass to `after`, if they differ from `block.size`.

        Returns:
            The output of `after`, with one vector for each output row.
        """
        return after(self(x, block), block.size if size is None else size)

    def only_at(self, rows: Grouping, x: Tensor, block: Block) -> Tensor:
        """Run the layer and select some output rows. A subclass may skip work on the others.

        Args:
            rows: A grouping whose `index` lists the wanted output rows, such as `Rows.roots`.
            x: The input states, `[input rows, in_channels]`.
            block: The connections between the input rows and the output rows.

        Returns:
            The selected rows, `[len(rows.index), out_channels]`.
        """
        return rows.spread(self(x, block))
