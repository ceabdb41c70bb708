"""Gives every named node an index.

Nodes are sorted by graph and name, so the result does not depend on the order of a file's rows.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn.data.account import counted
from ngnn.data.edge_list.parsed_table import ParsedTable
from ngnn.data.tabular.labels import comparable_form, known_cells
from ngnn.data.tabular.text import Column, list_first
from ngnn.errors import UserError

Key = tuple[str, str]
"""A node's graph name and its own name. The graph name is empty if there is only one graph."""


@dataclass(frozen=True, eq=False)
class NodeIndex:
    """Holds the numbered nodes of a network, with its edge list and node table in those terms."""

    edges: ParsedTable
    table: ParsedTable | None
    """The node table, sorted by node and without repeated rows, or else a table of graphs."""
    keys: list[Key]
    """Each node's graph and name."""
    ends: np.ndarray
    """The node indices of each row of the edge list, `[2, rows]`."""
    listed: np.ndarray
    """The node index of each row of `table`."""
    rows: np.ndarray
    """The position that each row of `table` had in its file, counted from 0."""
    side: np.ndarray | None = None
    """Each node's side, 0 or 1, if the network is bipartite."""

    @classmethod
    def of(
        cls,
        edges: ParsedTable,
        table: ParsedTable | None,
        more: Sequence[Key] = (),
        sides: Mapping[Key, int] | None = None,
    ) -> NodeIndex:
        """Number the nodes that occur in the edge list, the table or `more`."""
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
        """A mask of the nodes that `table` should list. It may cover only one of two sides."""
        if self.side is None or not len(self.listed):
            return np.ones(len(self.keys), bool)
        return np.isin(self.side, self.side[self.listed])

    @cached_property
    def sizes(self) -> Counter[str]:
        """The number of nodes in each graph, by the graph's name, in order."""
        return Counter(graph for graph, _ in self.keys)

    @property
    def names(self) -> np.ndarray:
        return np.array([name for _, name in self.keys], object)

    @property
    def node_columns(self) -> list[Column]:
        return self.table.others if self.table and self.table.names else []

    def graph_of(self, parsed: ParsedTable) -> np.ndarray:
        """Return the index of each row's graph."""
        if parsed.graph is None:
            return np.zeros(len(parsed.names[0].cells), np.int64)
        number = {name: graph for graph, name in enumerate(self.sizes)}
        for row, name in enumerate(parsed.graph.cells):
            if name not in number:
                problem = f"{parsed.graph.place(row)}: {self.edges.path} has no graph {name!r}."
                raise UserError(f"{problem} Correct the name, or delete the row.")
        return np.array([number[name] for name in parsed.graph.cells], np.int64)

    def by_graph(self, parsed: ParsedTable, column: Column, missing: Sequence[str] = ()) -> Column:
        """Reduce a column to one cell per graph. A graph's non-empty cells must all agree."""
        cells, lines = [""] * len(self.sizes), [0] * len(self.sizes)
        filled = known_cells(column, missing)
        for row, graph in enumerate(self.graph_of(parsed).tolist()):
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
        """Return remarks on the nodes that occur in only one of the two files.

        A node that is missing from the table is an error instead if the table must be `complete`,
        if it has a similar name that no edge uses, or if none of its names is in an edge.
        """
        if not (self.table and self.table.names):
            return []
        column, remarks = self.table.names[0], []
        isolated = np.flatnonzero(~np.isin(self.listed, self.ends)).tolist()
        spelt = {loosely(self.keys[self.listed[row]]): row for row in isolated}
        in_file_order = self.ends.T.ravel()
        places = np.flatnonzero(
            ~np.isin(in_file_order, self.listed) & self.described[in_file_order]
        )
        unknown = []
        for place in np.sort(places[np.unique(in_file_order[places], return_index=True)[1]]):
            graph, name = key = self.keys[in_file_order[place]]
            message = f"{self.edges.names[0].place(place // 2)}: {column.path.name} has no node "
            message += repr(name) + f" in graph {graph!r}" * bool(graph)
            if (row := spelt.get(loosely(key))) is not None:
                complete = True
                message += f", but {column.cells[row]!r} in {column.counting} {column.lines[row]}"
            unknown.append(message)
        if unknown and (complete or len(isolated) == len(self.listed)):
            raise UserError(
                f"The edge list has {counted(len(unknown), 'unknown name')}:\n"
                f"{list_first(unknown)}\nSpell each name the same way in both files, or add a row "
                f"for it to {column.path}."
            )
        if unknown:
            nodes = counted(len(unknown), "node")
            remarks += [f"{nodes} without a row, so unlabelled ({unknown[0]})"]
        if isolated:
            row = min(isolated, key=column.lines.__getitem__)
            example = f"{column.place(row)}: {column.cells[row]!r}"
            remarks += [f"{counted(len(isolated), 'node')} without an edge ({example})"]
        return remarks


def _check_repeats(table: ParsedTable, first: np.ndarray) -> None:
    """Raise an error if a node's repeated row differs from its `first` row."""
    name = table.names[0]
    for row in np.flatnonzero(first != np.arange(len(first))).tolist():
        if any(column.cells[row] != column.cells[first[row]] for column in table.others):
            raise UserError(
                f"{name.place(row)}: the node {name.cells[row]!r} is also in {name.counting} "
                f"{name.lines[first[row]]}, with other values. Keep one of the rows."
            )


def _order(key: Key) -> tuple[int, str, int, str]:
    """Sort short names first, so that 9 precedes 10."""
    graph, name = key
    return len(graph), graph, len(name), name


def loosely(key: Key) -> Key:
    """Normalise what a spreadsheet or typist may change: letter case, leading zeros and `.0`."""
    return key[0], re.sub(r"^0+(?=\d)|\.0$", "", key[1].casefold())
