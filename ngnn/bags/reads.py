"""What a model declares that it reads. This decides what is shared and what a batch holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Tie(IntEnum):
    """Says what two copies must have in common, besides their colour, to share a row."""

    NONE = 0
    """Any two copies of equal colour share a row."""
    GRAPH = 1
    """Only copies in the same graph share a row. This provides `Rows.by_graph`."""
    NODE = 2
    """Only copies of the same node share a row. This also provides `Rows.by_node`."""
    COPY = 3
    """Copies never share a row. This also provides `Rows.by_subgraph` and `Bag.grid`."""


@dataclass(frozen=True)
class Reads:
    """Declares what a module reads besides the states of a copy and its neighbours.

    A model reads the union, `a | b`, of what its modules declare. Copies share a row only if they
    agree in all of it, and a batch holds only the tensors that were declared.

    Args:
        labels: The labels of a copy that the module reads: any of `root`, `mark`, `hop`, `forked`,
            `resistance` and `degree`.
        edges: If true, the module reads edge features.
        tie: What copies must have in common, besides their colour, to share a row.
        plain: If true, the module reads the original graphs, as `bag.plain`.
        views: Functions that build further indices for each bag, on the host. The module finds
            their results in `bag.views[view]`.
        block_views: Functions that do so for each block. The module finds their results in
            `block.views[view]`.
    """

    labels: frozenset[str] = frozenset()
    edges: bool = False
    tie: Tie = Tie.NONE
    plain: bool = False
    views: tuple[Callable[[Any], Any], ...] = ()
    block_views: tuple[Callable[[Any], Any], ...] = ()

    def __or__(self, other: Reads) -> Reads:
        return Reads(
            self.labels | other.labels,
            self.edges or other.edges,
            max(self.tie, other.tie),
            self.plain or other.plain,
            tuple(dict.fromkeys(self.views + other.views)),
            tuple(dict.fromkeys(self.block_views + other.block_views)),
        )
