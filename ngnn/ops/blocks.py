"""The part of a bag that one message-passing layer sees."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ngnn.ops.sparse import Grouping, Relation, declared


@dataclass(frozen=True, eq=False)
class DistinctFeatures:
    """The distinct feature vectors among a batch's nodes, or among its edges.

    Each distinct vector is called a *kind*. It is embedded once, and the result is then copied to
    the nodes or edges of that kind.
    """

    codes: Tensor
    """The categorical features, `[kinds, categorical columns]`."""
    values: Tensor
    """The real-valued features, `[kinds, real columns]`."""
    categories: Relation
    """The relation that sums each kind's rows of an embedding table. The table holds the categories
    of all columns, one column after another."""


@dataclass(frozen=True, eq=False)
class Block:
    """The connections between one layer's input rows and output rows.

    It takes the place of PyG's `edge_index`. A row is one copy or a class of copies, and a layer
    need not know which. A layer can split a class, so there may be more output rows than input
    rows. For that reason a layer reads a row's own state as `block.own(x)`, and never as `x`:

        y = mlp(block.own(x) + block.neighbours.sum(x), block.size)

    Shapes:
        x: `[input rows, width]`
        block.own(x), block.neighbours.sum(x): `[output rows, width]`
    """

    neighbours: Relation
    """The edges, from input rows (sources) to output rows (targets). Neighbours in one class may be
    merged into one entry, whose weight counts them."""
    edges: DistinctFeatures | None = None
    """The distinct edge features, which `neighbours.edge` indexes. None unless the model declares
    `Reads(edges=True)`."""
    size: Tensor | None = None
    """The number of copies that each output row stands for, `[output rows]`, with 0 for padding.
    None means one each. Pass it to `BatchNorm` and `Steps`."""
    previous: Grouping | None = None
    """The input row that holds each output row's own state. None if the rows are the same."""
    previous_degree: Tensor | None = None
    """The degree of each input row, or None. Read it through `degrees`."""
    root_mask: Tensor | None = None
    """The value behind `is_root`, or None if it was not declared."""
    copy_class: Grouping | None = None
    """The output row of each copy if sharing ends after this layer. Otherwise None."""
    views: Mapping[Any, Any] = field(default_factory=dict)
    """The result of each function in the model's `Reads.block_views`, keyed by that function."""

    @property
    def is_root(self) -> Tensor:
        """An `[output rows]` mask that is 1 for a root.

        It needs `Reads(labels=frozenset({"root"}))`.
        """
        return declared(self.root_mask, "labels=frozenset({'root'})")

    def own(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Return each output row's own state before this layer.

        Args:
            x: The input states.
            onto: An optional tensor to add to the result. It is not modified.

        Shapes:
            x: `[input rows, width]`
            onto, output: `[output rows, width]`
        """
        if self.previous is not None:
            return self.previous.spread(x, onto)
        return x if onto is None else onto + x

    def combine(
        self, x: Tensor, scale: Tensor, edge_x: Tensor | None = None, shift: float = 0.0
    ) -> Tensor:
        """Compute GIN's aggregation, `(shift + scale) * own(x) + neighbours.sum(x, edge_x)`.

        Args:
            x: The input states.
            scale: The factor of a row's own state, such as GIN's ε.
            edge_x: An optional vector for each distinct edge. With it, a message is the ReLU of the
                neighbour's state plus the edge's vector.
            shift: A constant that is added to `scale`.

        Returns:
            One vector for each output row.

        Shapes:
            x: `[input rows, width]`
            scale: a scalar, or `[output rows]`
            edge_x: `[distinct edges, width]`
            output: `[output rows, width]`
        """
        return self.neighbours.sum(x, edge_x, self.previous, scale, shift=shift)

    def unshared(self, y: Tensor) -> Tensor:
        """Expand the layer's output to one row for each copy if sharing ends after this layer.

        Args:
            y: The layer's output, `[output rows, width]`.

        Returns:
            A `[copies, width]` matrix if sharing ends here, and otherwise `y` itself.
        """
        return y if self.copy_class is None else self.copy_class.spread(y)

    def degrees(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return the degrees inside the subgraphs. It needs `Reads(labels=frozenset({"degree"}))`.

        Args:
            dtype: The type of the results.

        Returns:
            The degrees of the output rows, `[output rows]`, and of the input rows, `[input rows]`.
        """
        assert self.neighbours.target.totals is not None
        degree = self.neighbours.target.totals[:, 0].to(dtype)
        if self.previous is None:
            return degree, degree
        return degree, declared(self.previous_degree, "labels=frozenset({'degree'})").to(dtype)

    def entry_size(self) -> Tensor | None:
        """Return how many edges between copies each entry of `neighbours` stands for.

        Returns:
            An `[entries]` vector to pass to a batch norm over messages, or None for one edge each.
        """
        entries = self.neighbours.target
        if self.size is None:
            return entries.weight
        return entries.scaled(self.size.index_select(0, entries.index)).weight
