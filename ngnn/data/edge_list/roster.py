"""Numbers for named nodes. They follow the names, so the order of a file's rows does not matter."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn.data.account import counted
from ngnn.data.edge_list.listings import Listing
from ngnn.data.tabular.labels import comparable_form, known_cells
from ngnn.data.tabular.text import Column, some
from ngnn.errors import UserError

Key = tuple[str, str]
"""A node's graph and name. The graph is empty if there is only one."""


@dataclass(frozen=True, eq=False)
class Roster:
    edges: Listing
    table: Listing | None
    """The table of nodes, in their order and without repeats, or else a table of graphs."""
    keys: list[Key]
    ends: np.ndarray
    """The numbers of each edge's nodes, as `[2, rows of the edge list]`."""
    listed: np.ndarray
    """The node in each row of `table`."""
    rows: np.ndarray
    """Where each of those rows was in its file, counted from 0."""
    side: np.ndarray | None = None
    """The side of each node, in a network that has two."""

    @classmethod
    def of(
        cls,
        edges: Listing,
        table: Listing | None,
        more: Sequence[Key] = (),
        sides: Mapping[Key, int] | None = None,
    ) -> Roster:
        """Numbers the nodes that the edges or the table name, and any `more`."""
        named = table.keys() if table and table.names else []
        ends = edges.keys(0), edges.keys(1)
        keys = sorted({*named, *ends[0], *ends[1], *more}, key=_order)
        number = {key: node for node, key in enumerate(keys)}
        every = np.array([number[key] for key in named], np.int64)
        listed, rows, same = np.unique(every, return_index=True, return_inverse=True)
        if table and named:
            _check_repeats(table, rows[same])
            table = table.take(rows.tolist())
        numbered = np.array([[number[key] for key in end] for end in ends], np.int64)
        side = np.array([sides[key] for key in keys], np.int8) if sides else None
        return cls(edges, table, keys, numbered, listed, rows, side)

    @cached_property
    def described(self) -> np.ndarray:
        """Whether each node should have a row. A table may describe just one of two sides."""
        if self.side is None or not len(self.listed):
            return np.ones(len(self.keys), bool)
        return np.isin(self.side, self.side[self.listed])

    @cached_property
    def sizes(self) -> Counter[str]:
        """The number of nodes of each graph, in order."""
        return Counter(graph for graph, _ in self.keys)

    @property
    def names(self) -> np.ndarray:
        return np.array([name for _, name in self.keys], object)

    @property
    def node_columns(self) -> list[Column]:
        return self.table.others if self.table and self.table.names else []

    def graph_of(self, listing: Listing) -> np.ndarray:
        """Returns the number of the graph of each row of the listing."""
        if listing.graph is None:
            return np.zeros(len(listing.names[0].cells), np.int64)
        number = {name: graph for graph, name in enumerate(self.sizes)}
        for row, name in enumerate(listing.graph.cells):
            if name not in number:
                raise UserError(
                    f"{listing.graph.place(row)}: {self.edges.path} has no graph {name!r}."
                )
        return np.array([number[name] for name in listing.graph.cells], np.int64)

    def by_graph(self, listing: Listing, column: Column, missing: Sequence[str] = ()) -> Column:
        """Reduces a column to a cell for each graph, whose rows must agree or be empty."""
        cells, lines = [""] * len(self.sizes), [0] * len(self.sizes)
        filled = known_cells(column, missing)
        for row, graph in enumerate(self.graph_of(listing).tolist()):
            cell, earlier = column.cells[row], cells[graph]
            if cell == earlier or row not in filled:
                continue
            if not earlier:
                cells[graph], lines[graph] = cell, column.lines[row]
            elif comparable_form(cell) != comparable_form(earlier):
                raise UserError(
                    f"{column.place(row)}: {column.name!r} is {cell!r}, but {earlier!r} in "
                    f"{column.counting} {lines[graph]} of the same graph. If the labels belong to "
                    "nodes, add dataset.level=node."
                )
        return replace(column, cells=cells, lines=lines)

    def mismatches(self, complete: bool) -> list[str]:
        """Remarks on the names that only one file has. A `complete` table must have them all."""
        if not (self.table and self.table.names):
            return []
        column, remarks = self.table.names[0], []
        lone = np.flatnonzero(~np.isin(self.listed, self.ends)).tolist()
        spelt = {loosely(self.keys[self.listed[row]]): row for row in lone}
        in_file_order = self.ends.T.ravel()
        places = np.flatnonzero(
            ~np.isin(in_file_order, self.listed) & self.described[in_file_order]
        )
        unknown = []
        for place in np.sort(places[np.unique(in_file_order[places], return_index=True)[1]]):
            graph, name = key = self.keys[in_file_order[place]]
            said = f"{self.edges.names[0].place(place // 2)}: {column.path.name} has no node "
            said += repr(name) + f" in graph {graph!r}" * bool(graph)
            if (row := spelt.get(loosely(key))) is not None:
                complete = True
                said += f", but {column.cells[row]!r} in {column.counting} {column.lines[row]}"
            unknown.append(said)
        if unknown and (complete or len(lone) == len(self.listed)):
            raise UserError(
                f"The edge list has {counted(len(unknown), 'unknown name')}:\n{some(unknown)}\n"
                f"Spell each alike in both files, or give it a row in {column.path}."
            )
        if unknown:
            remarks += [
                f"{counted(len(unknown), 'node')} without a row, so unlabelled ({unknown[0]})"
            ]
        if lone:
            row = min(lone, key=column.lines.__getitem__)
            example = f"{column.place(row)}: {column.cells[row]!r}"
            remarks += [f"{counted(len(lone), 'node')} without an edge ({example})"]
        return remarks


def _check_repeats(table: Listing, first: np.ndarray) -> None:
    """Stops if a row differs from the `first` row of its node."""
    name = table.names[0]
    for row in np.flatnonzero(first != np.arange(len(first))).tolist():
        if any(column.cells[row] != column.cells[first[row]] for column in table.others):
            raise UserError(
                f"{name.place(row)}: the node {name.cells[row]!r} is also in {name.counting} "
                f"{name.lines[first[row]]}, with other values. Keep one of the rows."
            )


def _order(key: Key) -> tuple[int, str, int, str]:
    """Sorts short names first, so that 9 precedes 10."""
    graph, name = key
    return len(graph), graph, len(name), name


def loosely(key: Key) -> Key:
    """Removes what a spreadsheet or a typist changes: letter case, leading zeros and `.0`."""
    return key[0], re.sub(r"^0+(?=\d)|\.0$", "", key[1].casefold())
