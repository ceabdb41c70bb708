"""Turns the categorical and real features of nodes or edges into vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.data.graphs import Columns
from ngnn.ops.blocks import DistinctFeatures
from ngnn.ops.sparse import Relation, declared


def one_hot(kinds: DistinctFeatures, columns: Columns) -> Tensor:
    """Return `[kinds, one_hot_width(columns)]`: the one-hot categories, then the real features."""
    blocks = [
        kinds.codes[:, column, None] == torch.arange(categories, device=kinds.codes.device)
        for column, categories in enumerate(columns.vocabulary)
    ]
    # torch.compile drops an empty `values` from the concatenation, which would then stay boolean.
    if blocks and not kinds.values.shape[1]:
        return torch.cat(blocks, dim=1).to(kinds.values.dtype)
    return torch.cat([*blocks, kinds.values], dim=1)


def one_hot_width(columns: Columns) -> int:
    return sum(columns.vocabulary) + columns.num_values


class Embeddings(nn.Module):
    """Embeds each categorical column and sums the results, as OGB's `AtomEncoder` does."""

    def __init__(self, vocabulary: Sequence[int], width: int, xavier: bool = False) -> None:
        super().__init__()
        init = nn.init.xavier_uniform_ if xavier else nn.init.normal_
        tables = [init(torch.empty(categories, width)) for categories in vocabulary]
        self.weight = nn.Parameter(torch.cat(tables))
        self.vocabulary = tuple(vocabulary)

    def forward(self, categories: Relation) -> Tensor:
        return categories.sum(self.weight)


class EdgeEmbedding(nn.Module):
    """Embeds each distinct edge, as `[kinds, width]`. Edges without features get zeros."""

    reads = Reads(edges=True)

    def __init__(self, columns: Columns, width: int, xavier: bool = False) -> None:
        super().__init__()
        self.width = width
        self.codes = Embeddings(columns.vocabulary, width, xavier) if columns.vocabulary else None
        self.values = nn.Linear(columns.num_values, width) if columns.num_values else None

    def forward(self, edges: DistinctFeatures | None) -> Tensor:
        edges = declared(edges, "edges=True")
        if self.codes is None:
            x = edges.values.new_zeros(len(edges.values), self.width)
        else:
            x = self.codes(edges.categories)
        return x if self.values is None else x + self.values(edges.values)


class Edges:
    """Describes the edge features to a `Conv`'s constructor, and builds embeddings of them.

    A layer uses it like this:

        self.embedding = edges.embedding(in_channels)  # in the constructor
        block.neighbours.sum(x, self.embedding(block.edges))  # in forward

    Args:
        columns: The edges' categorical and real columns. It is false if there are none.
        xavier: If true, embeddings get Xavier-uniform initial values, and otherwise standard normal
            ones.
    """

    def __init__(self, columns: Columns, xavier: bool = False) -> None:
        self.columns, self.xavier = columns, xavier

    def embedding(self, width: int) -> nn.Module:
        """Build a module that embeds the edge features.

        Args:
            width: The width of the embedding.

        Returns:
            A module that maps `block.edges` to `[distinct edges, width]`, and declares
                `Reads(edges=True)`. It gives zeros if the edges have no features.
        """
        return EdgeEmbedding(self.columns, width, self.xavier)


class Embedded(nn.Module):
    """Returns the edge embedding that `Stack` stored in the block, zero-padded to `width`."""

    reads = Reads(edges=True)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, edges: DistinctFeatures | None) -> Tensor:
        x = declared(edges, "edges=True").values
        return nn.functional.pad(x, (0, self.width - x.shape[1])) if self.width > x.shape[1] else x


class EmbeddedEdges(Edges):
    """The `Edges` for `gnn.common_edges`, where `block.edges.values` is already an embedding."""

    def __init__(self, columns: Columns, width: int) -> None:
        super().__init__(Columns(num_values=width if columns else 0))

    def embedding(self, width: int) -> nn.Module:
        return Embedded(width)


class CommonEdges(Edges):
    """An `Edges` that returns one embedding module to all layers of the same width."""

    _common: nn.Module | None = None

    def embedding(self, width: int) -> nn.Module:
        if self._common is None or self._common.width != width:
            self._common = super().embedding(width)
        return self._common
