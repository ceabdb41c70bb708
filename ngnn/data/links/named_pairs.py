"""Pairs of nodes under the user's own names."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ngnn.data.named import headers, listings
from ngnn.data.named.raw_table import RawTable, as_name
from ngnn.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedPair:
    source: str
    target: str
    graph: str = ""
    place: str = ""
    """Where the user gave it, such as `pairs.csv, line 3`."""

    @property
    def ends(self) -> list[tuple[str, str]]:
        return [(self.graph, self.source), (self.graph, self.target)]


def given(rows: Any) -> list[NamedPair]:
    """From rows in memory, each of which starts with two names, and may go on with the graph's.

    In a data frame, columns are found by their headers, as in a file.
    """
    if hasattr(rows, "itertuples"):
        rows = rows.iloc[:, headers.pair_columns(list(map(str, rows)))].itertuples(index=False)
    rows = list(rows)
    if any(isinstance(row, str) for row in rows):  # its characters would pass for names
        raise UserError('Give a list of pairs of names, such as [("a", "b")], even for one pair.')
    padded = ([*(as_name(str(cell).strip()) for cell in cells), "", "", ""] for cells in rows)
    return [NamedPair(row[0], row[1], row[2], f"row {number}") for number, row in enumerate(padded)]


def read(
    path: Path, names: Sequence[str], owners: Sequence[str] = (), header: bool | None = None
) -> list[NamedPair]:
    """A file in any form that an edge list may have. `owners` names the graph of each node."""
    known, in_graphs = set(names), set(zip(owners, names, strict=True)) if any(owners) else ()
    raw = RawTable.read(path, headers.names_ends, known)
    listing = listings.edges(raw, header, known, in_graphs)
    sources, targets = listing.names
    if known.isdisjoint(sources.cells + targets.cells):
        raise UserError(
            f"{path} names no node of the network: {sources.counting} {sources.lines[0]} has "
            f"{sources.cells[0]!r} and {targets.cells[0]!r}. Start each line with two of their "
            f"names, such as {names[0]},{names[-1]}."
        )
    if sources.lines[0] > raw.table.lines[0] and not headers.names_ends(raw.first):
        log.info(f"{raw.table.place(0)} names no node ({raw.first[0]!r}), so it is the header.")
    log.info(listing.remark)
    return [
        NamedPair(source, targets.cells[row], graph, sources.place(row))
        for row, (graph, source) in enumerate(listing.keys())
    ]
