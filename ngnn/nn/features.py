"""From the categories and values of nodes or edges to vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.data.graphs import Columns
from ngnn.ops.blocks import DistinctFeatures
from ngnn.ops.sparse import Relation, declared


def one_hot(kinds: DistinctFeatures, columns: Columns) -> Tensor:
    """Each category as a one-hot block, then the values."""
    blocks = [
        kinds.codes[:, column, None] == torch.arange(categories, device=kinds.codes.device)
        for column, categories in enumerate(columns.vocabulary)
    ]
    if blocks and not kinds.values.shape[1]:  # torch's compiler would drop them, and their type
        return torch.cat(blocks, dim=1).to(kinds.values.dtype)
    return torch.cat([*blocks, kinds.values], dim=1)


def one_hot_width(columns: Columns) -> int:
    return sum(columns.vocabulary) + columns.num_values


class Embeddings(nn.Module):
    """The sum of one embedding for each column of categories."""

    def __init__(self, vocabulary: Sequence[int], width: int, xavier: bool = False) -> None:
        super().__init__()
        init = nn.init.xavier_uniform_ if xavier else nn.init.normal_
        tables = [init(torch.empty(categories, width)) for categories in vocabulary]
        self.weight = nn.Parameter(torch.cat(tables))
        self.vocabulary = tuple(vocabulary)

    def forward(self, categories: Relation) -> Tensor:
        return categories.sum(self.weight)


class EdgeEmbedding(nn.Module):
    """One vector for each kind of edge; zero where edges have no features."""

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
    """What a convolution is told about edge features."""

    def __init__(self, columns: Columns, xavier: bool = False) -> None:
        self.columns, self.xavier = columns, xavier

    def embedding(self, width: int) -> nn.Module:
        return EdgeEmbedding(self.columns, width, self.xavier)


class Embedded(nn.Module):
    """Hands on an embedding that was made earlier, with zeros in any further channels."""

    reads = Reads(edges=True)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, edges: DistinctFeatures | None) -> Tensor:
        x = declared(edges, "edges=True").values
        return nn.functional.pad(x, (0, self.width - x.shape[1])) if self.width > x.shape[1] else x


class EmbeddedEdges(Edges):
    """For convolutions whose blocks hold the edges' embedding in place of their real values."""

    def __init__(self, columns: Columns, width: int) -> None:
        super().__init__(Columns(num_values=width if columns else 0))

    def embedding(self, width: int) -> nn.Module:
        return Embedded(width)


class CommonEdges(Edges):
    """Gives the same embedding to every convolution that asks."""

    _common: nn.Module | None = None

    def embedding(self, width: int) -> nn.Module:
        if self._common is None or self._common.width != width:
            self._common = super().embedding(width)
        return self._common
