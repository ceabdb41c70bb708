"""Decides whether an edge list or node table has a header, and what role each column has."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations, repeat
from pathlib import Path
from typing import Any

from ngnn.data.account import counted
from ngnn.data.edge_list import headers
from ngnn.data.edge_list.headers import GRAPH, NODE, find, is_node_header
from ngnn.data.edge_list.raw_table import RawTable, as_name
from ngnn.data.tabular.numerals import MISSING, NUMERAL
from ngnn.data.tabular.text import Column, TextTable, column_index, plain
from ngnn.errors import UserError

Ends = Sequence[int | str]
"""The two columns of an edge's nodes, as headers or as column numbers from 1."""
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class ParsedTable:
    """Holds an edge list or a node table, with its columns grouped by role."""

    names: list[Column]
    """The node names: two columns in an edge list, one in a node table, none in a graph table."""
    graph: Column | None
    """The column that names each row's graph, if the file holds several graphs."""
    others: list[Column]
    """The remaining columns, which may be labels or features."""
    remark: str
    """A line for the log on how the file was read."""
    layout: Mapping[str, Any] = field(default_factory=dict)
    """An edge list's header and end columns, as JSON, so that a run can read new files alike.

    `bare` is true if the file gives its columns no names.
    """

    @property
    def path(self) -> Path:
        return (self.graph or self.names[0]).path

    def keys(self, end: int = 0) -> list[tuple[str, str]]:
        """Return each row's (graph, node name), for the first or the second column of names."""
        return self._keys[end]

    @cached_property
    def _keys(self) -> list[list[tuple[str, str]]]:
        graphs = self.graph.cells if self.graph else repeat("")
        return [list(zip(graphs, column.cells, strict=False)) for column in self.names]

    def take(self, rows: Sequence[int]) -> ParsedTable:
        names, others = ([c.take(rows) for c in part] for part in (self.names, self.others))
        return replace(self, names=names, graph=self.graph and self.graph.take(rows), others=others)


def parse_edges(
    raw: RawTable,
    header: bool | None = None,
    known: Collection[str] = (),
    in_graphs: Collection[tuple[str, str]] = (),
    ends: Ends | None = None,
    earlier: Mapping[str, Any] | None = None,
) -> ParsedTable:
    """Parse an edge list, or raise an error that asks for `header` or `ends` if they are unclear.

    Args:
        raw: The file's cells.
        header: Whether the first row is a header, if the user says so.
        known: The node names that are known from elsewhere, such as a node table.
        in_graphs: The same as (graph, node name), if there are several graphs.
        ends: The columns of the edges' nodes, if the user names them.
        earlier: The `layout` of the training file. It applies to a file with the same headers.
    """
    table, first, earlier = raw.table, raw.first, earlier or {}
    if len(table.header) < 2:
        raise UserError(
            f"{table.place(0)}: an edge needs two node names, but got {first[0]!r}. Separate them "
            "by a comma, a tab or a space."
        )
    wanted = {plain(name) for name in ends or earlier.get("ends", ()) if isinstance(name, str)}

    def is_named(cells: Sequence[str]) -> bool:
        return bool(wanted) and wanted <= set(map(plain, cells))

    commented = raw.commented_header(lambda cells: is_named(cells) or headers.is_edge_header(cells))
    if header is None and first == earlier.get("first"):
        header = earlier["header"]
    if header is None:
        header = is_named(first) or _has_header(raw, known, bool(commented))
    if header and not all(map(str.isdecimal, filter(None, first))):
        table = raw.headed()
    else:  # there is no header, or only a line of counts to skip
        rows = table.take(range(header, len(table.rows)))
        if not rows.rows:
            raise UserError(f"{table.path} has no rows below its header.")
        numbers = table.header[: max(map(len, rows.rows))]
        numbers = ["", *numbers[1:]] if header and not first[0] else numbers
        table = replace(rows, header=commented or _name_graph_column(rows, numbers, in_graphs))
    bare = table.header[1] == "column_2"
    if not ends and is_named(table.header) and (not bare or table.header == earlier.get("columns")):
        ends = earlier["ends"]
    columns = requested_ends(table, ends) if ends else _infer_ends(raw, table, bare)
    layout = {"first": first, "header": header, "columns": table.header, "bare": bare}
    found = with_roles(table, columns, len(raw.comments))
    _check_comments(raw, found, known)
    return replace(found, layout=layout | {"ends": [table.header[i] for i in columns]})


def requested_ends(table: TextTable, ends: Ends) -> list[int]:
    """Return the indices of the two columns that `dataset.ends` names."""
    header, owner = table.header, str(table.path)
    columns = [e - 1 if isinstance(e, int) else column_index(e, header, owner) for e in ends]
    if len(set(columns)) != 2 or not all(0 <= column < len(header) for column in columns):
        raise UserError(
            f"dataset.ends is {list(ends)}. Give two different columns of {owner}, by their "
            f"headers or their numbers from 1 to {len(header)}."
        )
    return columns


def parse_nodes(raw: RawTable, known: Collection[str]) -> ParsedTable:
    """Parse a table of the `known` nodes. Without a header, its last column is the label."""
    table, first = raw.table, raw.first
    typical = any(
        NUMERAL.fullmatch(cell) or cell in table.column_at(index).cells[1:]
        for index, cell in enumerate(first[: len(table.header)])
        if cell
    )
    is_node = as_name(first[0]) in known
    evident = is_node_header(first) or "label" in map(plain, first[1:])
    evident = evident or raw.word_over_numbers(range(int(is_node), len(table.header)))
    if evident or not (is_node or typical):
        table = raw.headed()
    else:
        usual = ["node", *table.header[1:-1], "label"][: len(table.header)]
        table = replace(table, header=raw.commented_header(is_node_header) or usual)
    graph = find(table.header, GRAPH)
    columns = [index for index in range(len(table.header)) if index != graph]
    called = [index for index in columns if NODE.fullmatch(plain(table.header[index]))]
    if (
        graph is not None
        and not called
        and len(set(table.column_at(graph).cells)) == len(table.rows)
    ):
        return with_roles(table, [], len(raw.comments))

    def matches(index: int) -> int:
        return sum(name in known for name in set(table.column_at(index).cells))

    # Try a column with an empty header last: its row numbers would match numbered nodes too.
    groups = called, [index for index in columns if table.header[index]][:1], columns[:2]
    best = [max(group, key=matches) for group in groups if group]
    return with_roles(table, [next(filter(matches, best), best[0])], len(raw.comments))


def with_roles(table: TextTable, names: Sequence[int], comments: int = 0) -> ParsedTable:
    """Group a table's columns by role, given the indices of the columns of node names."""
    graph = find(table.header, GRAPH)
    columns = [table.column_at(index) for index in range(len(table.header))]
    columns = [replace(c, cells=list(map(as_name, c.cells))) for c in columns]
    others = [c for i, c in enumerate(columns) if c.name and i not in (*names, graph)]
    parts = [f"names in {' and '.join(repr(table.header[i]) for i in names)}"] * bool(names)
    parts += [f"{counted(len(table.rows), 'row')} from {table.counting} {table.lines[0]}"]
    parts += [f"{counted(comments, 'comment')} skipped"] * bool(comments)
    remark = f"{table.path.name}: {', '.join(parts)}"
    graphs = None if graph is None else columns[graph]
    return ParsedTable([columns[index] for index in names], graphs, others, remark)


def _has_header(raw: RawTable, known: Collection[str], commented: bool) -> bool:
    """Return whether the first row is a header, or raise an error if that is unclear."""
    first, table = [cell for cell in raw.first if cell], raw.table
    if table.lines[0] == 0 or (not raw.first[0] and len(first) > 1):
        return True  # Parquet always has a header, and pandas leaves the index column unnamed
    named = headers.is_edge_header(raw.first)
    if named and {"source", "from"} & set(map(plain, first)):
        return True
    below = [row for row in table.rows[1:] if row != table.rows[0]]
    names = set(known).union(*below) - {""}
    # A name's shape ignores its numbers, so `t1` and `t25` look alike.
    shapes = {_DIGITS.sub("0", name) for name in names}
    alike = [_DIGITS.sub("0", cell) in shapes for cell in first]
    numbered = all("0" in shape for shape in shapes)
    if named and not all(alike):  # nodes may be called node1 and node2, or u and v
        return True
    if all(map(str.isdecimal, first)):
        if not below or (all(alike) and not _may_be_counts(table.rows[0], below)):
            return False
    elif any(map(NUMERAL.fullmatch, first)):  # a header may be a year, as in `gene,partner,2020`
        if any(alike[:2]) or not (below and numbered):
            return False
    elif raw.word_over_numbers(range(len(table.header))):
        return True
    elif commented or not below or not names.isdisjoint(first[:3]):
        return False
    elif not named and (numbered or any(alike)):
        return not any(alike)
    elif known and all(name in known for row in below for name in row[:2]):
        return True
    raise raw.doubt(
        f"{table.place(0)}: {' and '.join(map(repr, first[:4]))} may be a header, a line of counts "
        "or an edge. Add dataset.header=false if it is an edge, and dataset.header=true if not. "
        "If it is a header, you can instead name the nodes' two columns with dataset.ends=[A,B]."
    )


def _may_be_counts(first: list[str], below: list[list[str]]) -> bool:
    """Return whether a row of whole numbers could be the counts of the nodes and edges below it."""
    widths, numbers = set(map(len, below)), [int(cell) for cell in first if cell]
    return (len(widths) == 1 and widths != {len(first)}) or any(
        nodes >= max(len({row[i] for row in below if row[i:]}) for i in (0, 1)) > 2
        for nodes, edges in (permutations(numbers, 2) if len(numbers) < 4 else ())
        if len(below) in (edges, 2 * edges)
    )


def _infer_ends(raw: RawTable, table: TextTable, bare: bool) -> list[int]:
    """Return the two columns of node names, or raise an error if they are unclear."""
    if not bare and (named := headers.end_columns(table.header)):
        return named
    columns = headers.candidates(table.header) if table.header[2:] else [0, 1]
    values = [set(table.column_at(index).cells) for index in range(len(table.header))]
    numeric = [all(NUMERAL.fullmatch(c) or c.lower() in MISSING for c in v) for v in values]
    square = len(table.rows) == min(map(len, table.rows)) == len(values) > 3 and numeric[0]
    named_rows = values[0] == {*raw.first[1:]} and len(values[0]) == len(table.rows)
    if all(numeric[1:]) and (square or named_rows):
        raise raw.doubt(
            f"{table.path} looks like a matrix, with a row and a column for each node. Save it "
            "with scipy.io.mmwrite as a .mtx file, with 0 for pairs without an edge, or list its "
            "edges in two columns. If each row is an edge after all, add dataset.ends=[A,B]."
        )
    if bare and len(set(map(len, table.rows)) - {1}) > 1:
        row = next(i for i, r in enumerate(table.rows) if r[1:] and len(r) != len(table.rows[0]))
        raise raw.doubt(
            f"{table.place(row)}: this row has {len(table.rows[row])} cells, and the first has "
            f"{len(table.rows[0])}. Put quotes around a name that contains the separator. If each "
            "row lists a node and its neighbours, give the file the suffix .adjlist. If the other "
            "cells are not names, add dataset.ends=[A,B]."
        )
    if len(columns) == 2:
        return columns
    if len(columns) == 3 and numeric[columns[2]]:
        a, b, c = (values[index] for index in columns)
        ids = plain(table.header[columns[0]]) == "id" or len(b & c) > len(a & b)
        fractions = numeric[columns[1]] and "." in "".join(b) and "." not in "".join(c)
        if not (ids and len(a) == len(table.rows)) and not fractions:
            return columns[:2]
    raise raw.doubt(
        f"{table.path} does not say which two columns hold the names of an edge's nodes. Add "
        "dataset.ends=[A,B], with their headers or their column numbers."
    )


def _name_graph_column(
    table: TextTable, header: list[str], in_graphs: Collection[tuple[str, str]]
) -> list[str]:
    """Return `header` with a column renamed to `graph`, if one matches the known graphs best."""
    matches = {}
    for graph in {0, 2, len(header) - 1} if in_graphs and header[2:] else ():
        graphs, ends = table.column_at(graph).cells, (0, 1) if graph else (1, 2)
        keys = (zip(graphs, table.column_at(end).cells, strict=True) for end in ends)
        matches[graph] = sum(key in in_graphs for of_end in keys for key in of_end)
    best = [graph for graph, count in matches.items() if 0 < count == max(matches.values())]
    return ["graph" if [index] == best else name for index, name in enumerate(header)]


def _check_comments(raw: RawTable, found: ParsedTable, known: Collection[str]) -> None:
    """Raise an error for a `#` or `%` that could either start a comment or be part of a name."""
    names = set[str]().union(*(column.cells for column in found.names))
    for column in found.names:
        for row, name in enumerate(column.cells):
            if " #" in name and name not in known and name.partition(" #")[0].strip() in names:
                raise UserError(
                    f"{column.place(row)}: {name!r} may be a name, or end in a comment. List the "
                    "name in dataset.nodes, or delete the comment."
                )
    for line, comment in raw.comments.items():
        name, *others = raw.split(comment)
        fits = line > raw.start.line and len(others) + 1 == len(raw.table.header)
        if fits and re.match(r"[#%]\w", name) and name[1:] not in names:
            raise UserError(
                f"{found.path}, line {line}: {name!r} may be a name, or start a comment. Put "
                f"quotes around a name, or a space after the {name[0]} of a comment."
            )
