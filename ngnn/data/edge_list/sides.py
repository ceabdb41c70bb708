"""Whether a user's network has two sides, such as users and films, and which node is on which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ngnn.data.edge_list import headers
from ngnn.data.edge_list.listings import Listing
from ngnn.data.edge_list.roster import Key, Roster, loosely
from ngnn.data.tabular.numerals import NUMERAL
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import Level

SIDE_HEADERS = "side", "bipartite"
_SAYS_BIPARTITE = re.compile(r"^% *bip\b|bipartite|two.mode", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Sides:
    """The listings of a network, in which no name stands for nodes of both sides."""

    edges: Listing
    tables: Sequence[Listing | None]
    side: Mapping[Key, int] | None = None
    prefixes: tuple[str, ...] = ()
    """What was put before the names of each side, if some occur on both."""

    @property
    def remarks(self) -> list[str]:
        if not self.side:
            return []
        second = sum(self.side.values())
        return [f"two sides, with {len(self.side) - second} and {second} nodes"]

    def names(self, roster: Roster, level: Level) -> np.ndarray:
        """Returns the names for results. They keep a prefix only if nothing else tells the side."""
        if not self.prefixes or roster.side is None:
            return roster.names
        bare = (level == "link") | (roster.described & ~roster.described.all())
        nodes = zip(roster.names, roster.side, bare, strict=True)
        return np.array(
            [v.removeprefix(self.prefixes[s] if b else "") for v, s, b in nodes], object
        )


def find(
    edges: Listing,
    tables: Sequence[Listing | None],
    bipartite: bool | None,
    level: Level,
    comments: str = "",
    one_list: bool = False,
) -> Sides:
    """Finds the sides that the files state, or stops to ask if they leave them in doubt.

    Args:
        edges: The edge list.
        tables: The tables of nodes.
        bipartite: What the user says, if anything.
        level: Links need the side of every node. Other levels can do without sides.
        comments: The comments of the edge list.
        one_list: The file's format names each node once, whichever end of an edge it is.
    """
    whole = Sides(edges, tables)
    if bipartite is False:
        return whole
    first, second = edges.keys(0), edges.keys(1)
    of_nodes = [table for table in tables if table and table.names]
    sources, targets = set(first), set(second)
    if shared := sources & targets:
        if one_list or (sources == targets and _is_mirrored(first, second)):
            return replace(whole, side=_stated(edges, of_nodes))
        if bipartite:
            return _apart(edges, tables)
        if stated := _stated(edges, of_nodes):
            return replace(whole, side=stated)
        numbers = all(NUMERAL.fullmatch(name) for _, name in shared)
        if (numbers and _name_two_things(edges)) or _SAYS_BIPARTITE.search(comments):
            raise _question(edges, min(shared)[1], min(shared)[1])
        return whole
    if bipartite is None and not one_list:
        spelt = {loosely(key): key for key in dict.fromkeys(first)}
        for key in dict.fromkeys(second):
            if loosely(key) in spelt:
                raise _question(edges, spelt[loosely(key)][1], key[1])
    side = (one_list and _stated(edges, of_nodes)) or _by_column(edges, of_nodes, level)
    return replace(whole, side=side)


def _is_mirrored(first: Sequence[Key], second: Sequence[Key]) -> bool:
    """Tells whether every edge is listed both ways, so that the columns say nothing of sides."""
    rows = set(zip(first, second, strict=True))
    return all(v != w and (w, v) in rows for v, w in rows)


def _name_two_things(edges: Listing) -> bool:
    """Tells whether the headers may name two kinds of nodes, as `userId` and `movieId` do."""
    names = [column.name for column in edges.names]
    of_matrix = names == ["row", "column"] and edges.names[0].counting == "entry"
    return not (edges.layout["bare"] or of_matrix or headers.names_ends(names))


def _question(edges: Listing, left: str, right: str) -> UserError:
    first, second = (column.name for column in edges.names)
    alike = "" if left == right else "spell them alike, or "
    return UserError(
        f"{edges.path}: {left!r} in column {first!r} and {right!r} in column {second!r} may be one "
        "node or two. Add dataset.bipartite=true if the columns list different things, such as "
        f"users and films. If they list the same things, {alike}add dataset.bipartite=false."
    )


def _stated(edges: Listing, tables: Sequence[Listing]) -> dict[Key, int] | None:
    """Returns the sides in a column `side` or `bipartite`, if every edge joins its two values."""
    for table in tables:
        for column in table.others:
            if plain(column.name) in SIDE_HEADERS and len(values := sorted({*column.cells})) == 2:
                side = dict(zip(table.keys(), map(values.index, column.cells), strict=True))
                ends = zip(edges.keys(0), edges.keys(1), strict=True)
                every = set(edges.keys(0)).union(edges.keys(1), *(each.keys() for each in tables))
                if side.keys() == every and all(side[v] != side[w] for v, w in ends):
                    return side
    return None


def _by_column(edges: Listing, tables: Sequence[Listing], level: Level) -> dict[Key, int] | None:
    """Places each node by its column in the edge list, and one without an edge by its table."""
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


def _apart(edges: Listing, tables: Sequence[Listing | None]) -> Sides:
    """Renames every node to `HEADER:NAME`, so that user 1 and film 1 differ."""
    ends = [column.name for column in edges.names]
    prefixes = tuple(f"{name}:" for name in (ends if len({*ends}) == 2 else ("first", "second")))

    def prefixed(column: Column, side: Sequence[int]) -> Column:
        cells = [prefixes[s] + name for s, name in zip(side, column.cells, strict=True)]
        return replace(column, cells=cells)

    rows = len(edges.names[0].cells)
    edges = replace(edges, names=[prefixed(c, [s] * rows) for s, c in enumerate(edges.names)])
    side = dict.fromkeys(edges.keys(0), 0) | dict.fromkeys(edges.keys(1), 1)
    renamed: list[Listing | None] = []
    for table in tables:
        if table and table.names:
            of_rows = _sides_of_rows(table, ends)
            table = replace(table, names=[prefixed(table.names[0], of_rows)])
            side |= dict(zip(table.keys(), of_rows, strict=True))
        renamed.append(table)
    return Sides(edges, renamed, side, prefixes)


def _sides_of_rows(table: Listing, ends: Sequence[str]) -> list[int]:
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
        f"it lists one side, head its names {ends[0]!r} or {ends[1]!r}. Otherwise add a column "
        f"'side' with 0 for {ends[0]!r} and 1 for {ends[1]!r}."
    )
