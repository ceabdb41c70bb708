"""Decides whether a user's network is bipartite, such as users and films, and each node's side."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ngnn.data.edge_list import headers
from ngnn.data.edge_list.node_index import Key, NodeIndex, loosely
from ngnn.data.edge_list.parsed_table import ParsedTable
from ngnn.data.tabular.numerals import NUMERAL
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import Level

SIDE_HEADERS = "side", "bipartite"
_SAYS_BIPARTITE = re.compile(r"^% *bip\b|bipartite|two.mode", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Bipartition:
    """Holds each node's side, and the tables, renamed so that no name is on both sides."""

    edges: ParsedTable
    tables: Sequence[ParsedTable | None]
    side: Mapping[Key, int] | None = None
    """Each node's side, 0 or 1, or None if the network is not bipartite."""
    prefixes: tuple[str, ...] = ()
    """The prefix added to the names of each side, if some names occurred on both."""

    @property
    def remarks(self) -> list[str]:
        if not self.side:
            return []
        second = sum(self.side.values())
        return [f"two sides, with {len(self.side) - second} and {second} nodes"]

    def names(self, index: NodeIndex, level: Level) -> np.ndarray:
        """Return the names for results, with a prefix only where the side would be unclear."""
        if not self.prefixes or index.side is None:
            return index.names
        bare = (level == "link") | (index.described & ~index.described.all())
        nodes = zip(index.names, index.side, bare, strict=True)
        return np.array(
            [v.removeprefix(self.prefixes[s] if b else "") for v, s, b in nodes], object
        )


def find_sides(
    edges: ParsedTable,
    tables: Sequence[ParsedTable | None],
    bipartite: bool | None,
    level: Level,
    comments: str = "",
    unique_names: bool = False,
) -> Bipartition:
    """Find the sides that the files show, or raise an error that asks for `dataset.bipartite`.

    Args:
        edges: The edge list.
        tables: The node tables.
        bipartite: The value of `dataset.bipartite`.
        level: Link prediction needs every node's side. Other levels can do without sides.
        comments: The edge list's comments, which may say that it is bipartite.
        unique_names: True if the format guarantees that a name means one node in both columns.
    """
    unsided = Bipartition(edges, tables)
    if bipartite is False:
        return unsided
    first, second = edges.keys(0), edges.keys(1)
    of_nodes = [table for table in tables if table and table.names]
    sources, targets = set(first), set(second)
    if in_both := sources & targets:
        if unique_names or (sources == targets and _is_mirrored(first, second)):
            return replace(unsided, side=_from_side_column(edges, of_nodes))
        if bipartite:
            return _with_prefixes(edges, tables)
        if stated := _from_side_column(edges, of_nodes):
            return replace(unsided, side=stated)
        numbers = all(NUMERAL.fullmatch(name) for _, name in in_both)
        if (numbers and _name_two_things(edges)) or _SAYS_BIPARTITE.search(comments):
            raise _ambiguous_name(edges, min(in_both)[1], min(in_both)[1])
        return unsided
    if bipartite is None and not unique_names:
        spelt = {loosely(key): key for key in dict.fromkeys(first)}
        for key in dict.fromkeys(second):
            if loosely(key) in spelt:
                raise _ambiguous_name(edges, spelt[loosely(key)][1], key[1])
    side = _from_side_column(edges, of_nodes) if unique_names else None
    return replace(unsided, side=side or _from_edge_columns(edges, of_nodes, level))


def _is_mirrored(first: Sequence[Key], second: Sequence[Key]) -> bool:
    """Return whether every edge is listed both ways, so that the columns show no sides."""
    rows = set(zip(first, second, strict=True))
    return all(v != w and (w, v) in rows for v, w in rows)


def _name_two_things(edges: ParsedTable) -> bool:
    """Return whether the headers may name two kinds of nodes, as `userId` and `movieId` do."""
    names = [column.name for column in edges.names]
    of_matrix = names == ["row", "column"] and edges.names[0].counting == "entry"
    return not (edges.layout["bare"] or of_matrix or headers.is_edge_header(names))


def _ambiguous_name(edges: ParsedTable, left: str, right: str) -> UserError:
    first, second = (column.name for column in edges.names)
    alike = "" if left == right else "spell them the same way, or "
    return UserError(
        f"{edges.path}: {left!r} in column {first!r} and {right!r} in column {second!r} may be one "
        "node or two. Add dataset.bipartite=true if the columns list different things, such as "
        f"users and films. If they list the same things, {alike}add dataset.bipartite=false."
    )


def _from_side_column(edges: ParsedTable, tables: Sequence[ParsedTable]) -> dict[Key, int] | None:
    """Return the sides in a column `side` or `bipartite`, if every edge joins its two values."""
    for table in tables:
        for column in table.others:
            if plain(column.name) in SIDE_HEADERS and len(values := sorted({*column.cells})) == 2:
                side = dict(zip(table.keys(), map(values.index, column.cells), strict=True))
                ends = zip(edges.keys(0), edges.keys(1), strict=True)
                every = set(edges.keys(0)).union(edges.keys(1), *(each.keys() for each in tables))
                if side.keys() == every and all(side[v] != side[w] for v, w in ends):
                    return side
    return None


def _from_edge_columns(
    edges: ParsedTable, tables: Sequence[ParsedTable], level: Level
) -> dict[Key, int] | None:
    """Assign sides by the edge list's two columns, and by the table for isolated nodes."""
    side = dict.fromkeys(edges.keys(0), 0) | dict.fromkeys(edges.keys(1), 1)
    for table in tables:
        keys = table.keys()
        # The table lists a single side, or one of its columns tells the two apart.
        for cells in ([""] * len(keys), *(column.cells for column in table.others)):
            seen = {(cell, side[key]) for cell, key in zip(cells, keys, strict=True) if key in side}
            meaning = dict(seen)
            if len(seen) == len(meaning) == len({*meaning.values()}) and {*cells} <= meaning.keys():
                side = dict(zip(keys, map(meaning.__getitem__, cells), strict=True)) | side
                break
    for table in tables:
        for row, key in enumerate(table.keys()):
            if key not in side:
                if level != "link":
                    return None
                raise UserError(
                    f"{table.names[0].place(row)}: the network has two sides, but {key[1]!r} has "
                    "no edge to show which it is on. Give the nodes a column 'side' with 0 for the "
                    "first column of the edge list and 1 for the second. If any two nodes can be "
                    "linked, add dataset.bipartite=false."
                )
    return side


def _with_prefixes(edges: ParsedTable, tables: Sequence[ParsedTable | None]) -> Bipartition:
    """Rename every node to `HEADER:NAME`, so that user 1 and film 1 differ."""
    ends = [column.name for column in edges.names]
    prefixes = tuple(f"{name}:" for name in (ends if len({*ends}) == 2 else ("first", "second")))

    def prefixed(column: Column, side: Sequence[int]) -> Column:
        cells = [prefixes[s] + name for s, name in zip(side, column.cells, strict=True)]
        return replace(column, cells=cells)

    rows = len(edges.names[0].cells)
    edges = replace(edges, names=[prefixed(c, [s] * rows) for s, c in enumerate(edges.names)])
    side = dict.fromkeys(edges.keys(0), 0) | dict.fromkeys(edges.keys(1), 1)
    renamed: list[ParsedTable | None] = []
    for table in tables:
        if table and table.names:
            of_rows = _sides_of_rows(table, ends)
            table = replace(table, names=[prefixed(table.names[0], of_rows)])
            side |= dict(zip(table.keys(), of_rows, strict=True))
        renamed.append(table)
    return Bipartition(edges, renamed, side, prefixes)


def _sides_of_rows(table: ParsedTable, ends: Sequence[str]) -> list[int]:
    def stem(name: str) -> str:
        return re.sub(r"(?<=.) ?(id|name)$", "", plain(name))

    number, names = {stem(name): side for side, name in enumerate(ends)}, table.names[0]
    for column in table.others:
        meaning = number | ({"0": 0, "1": 1} if plain(column.name) in SIDE_HEADERS else {})
        if all(stem(cell) in meaning for cell in set(column.cells)):
            return [meaning[stem(cell)] for cell in column.cells]
    if stem(names.name) in number:
        return [number[stem(names.name)]] * len(names.cells)
    raise UserError(
        f"{table.path} does not say which side each node is on, and some names occur on both. If "
        f"it lists one side, call its column of names {ends[0]!r} or {ends[1]!r}. Otherwise add a "
        f"column 'side' with 0 for {ends[0]!r} and 1 for {ends[1]!r}."
    )
