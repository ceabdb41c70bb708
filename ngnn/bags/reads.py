"""What a model says beforehand that it will read. That decides what is shared and what is built."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Tie(IntEnum):
    """What two copies must have in common, besides their colour, to share a row."""

    NONE = 0
    GRAPH = 1
    NODE = 2
    COPY = 3
    """They never do."""


@dataclass(frozen=True)
class Reads:
    """What a module reads besides the states of a copy and its neighbours."""

    labels: frozenset[str] = frozenset()
    edges: bool = False
    tie: Tie = Tie.NONE
    plain: bool = False
    """The original graphs, as `bag.plain`."""
    views: tuple[Callable[[Any], Any], ...] = ()
    block_views: tuple[Callable[[Any], Any], ...] = ()
    """Functions that build further indices on the host, for each bag and for each of its blocks.
    The module finds their results in `bag.views[view]` and `block.views[view]`."""

    def __or__(self, other: Reads) -> Reads:
        return Reads(
            self.labels | other.labels,
            self.edges or other.edges,
            max(self.tie, other.tie),
            self.plain or other.plain,
            tuple(dict.fromkeys(self.views + other.views)),
            tuple(dict.fromkeys(self.block_views + other.block_views)),
        )
