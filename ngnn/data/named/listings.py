"""Whether a list of edges or nodes has a header, and which of its columns hold the names."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ngnn.data.account import counted
from ngnn.data.named.headers import (
    GRAPH,
    LABEL,
    NODE,
    OF_ROWS,
    OTHER_ENDS,
    TWINS,
    WEIGHT,
    end_columns,
    find,
    names_ends,
    names_nodes,
)
from ngnn.data.named.raw_table import RawTable, as_name
from ngnn.data.numerals import NUMERAL
from ngnn.data.text import Column, TextTable, plain
from ngnn.errors import UserError


@dataclass(frozen=True)
class Listing:
    """A row for each edge or node."""

    names: list[Column]
    """Both ends of an edge, or a node. A table with a row for each graph has none."""
    graph: Column | None
    others: list[Column]
    remark: str

    @property
    def path(self) -> Path:
        return (self.graph or self.names[0]).path

    def keys(self, end: int = 0) -> list[tuple[str, str]]:
        """Each row's graph and node."""
        names = self.names[end].cells
        return list(zip(self.graph.cells if self.graph else [""] * len(names), names, strict=True))

    def take(self, rows: Sequence[int]) -> Listing:
        names, others = ([c.take(rows) for c in part] for part in (self.names, self.others))
        return Listing(names, self.graph and self.graph.take(rows), others, self.remark)


def edges(
    raw: RawTable,
    header: bool | None = None,
    known: Collection[str] = (),
    in_graphs: Collection[tuple[str, str]] = (),
) -> Listing:
    """`known` holds the nodes' names, if anything else gives them; `in_graphs`, with graphs."""
    table = raw.table
    if len(table.header) < 2:
        raise UserError(
            f"{table.place(0)}: an edge needs two node names, but got {raw.first[0]!r}."
        )
    if _has_header(raw, known) if header is None else header:
        table = raw.headed()
    else:
        table = replace(table, header=raw.commented_header(names_ends) or _roles(table, in_graphs))
    if len(ends := end_columns(table.header)) < 2:
        raise UserError(f"{table.path} needs two columns of node names: source and target.")
    first, later = table.column_at(ends[0]), table.header[ends[1] + 1 :]
    if plain(first.name) == "id" and later and len(set(first.cells)) == len(first.cells):
        raise UserError(
            f"{table.path}: the column {first.name!r} may name nodes or number the edges. Call "
            "the two columns of node names source and target."
        )
    return _listing(raw, table, ends)


def nodes(raw: RawTable, known: Collection[str]) -> Listing:
    """`known` holds the names in the edge list. Without a header, the last column is the label."""
    table, first = raw.table, raw.first
    typical = any(
        NUMERAL.fullmatch(cell) or cell in table.column_at(index).cells[1:]
        for index, cell in enumerate(first[: len(table.header)])
        if cell
    )
    is_node = as_name(first[0]) in known
    evident = names_nodes(first) or LABEL in map(plain, first[1:])
    evident = evident or raw.word_over_numbers(range(int(is_node), len(table.header)))
    if evident or not (is_node or typical):
        table = raw.headed()
    else:
        usual = ["node", *table.header[1:-1], LABEL][: len(table.header)]
        table = replace(table, header=raw.commented_header(names_nodes) or usual)
    graph = find(table.header, GRAPH)
    columns = [index for index in range(len(table.header)) if index != graph]
    called = [index for index in columns if NODE.fullmatch(plain(table.header[index]))]
    if (
        graph is not None
        and not called
        and len(set(table.column_at(graph).cells)) == len(table.rows)
    ):
        return _listing(raw, table, [])

    def matches(index: int) -> int:
        return sum(name in known for name in set(table.column_at(index).cells))

    # Row numbers under an empty header match numbered nodes too, so they come last.
    groups = called, [index for index in columns if table.header[index]][:1], columns[:2]
    best = [max(group, key=matches) for group in groups if group]
    return _listing(raw, table, [next(filter(matches, best), best[0])])


def _listing(raw: RawTable, table: TextTable, names: Sequence[int]) -> Listing:
    graph = find(table.header, GRAPH)
    columns = [table.column_at(index) for index in range(len(table.header))]
    columns = [replace(c, cells=list(map(as_name, c.cells))) for c in columns]
    others = [c for i, c in enumerate(columns) if c.name and i not in (*names, graph)]
    said = [f"names in {' and '.join(repr(table.header[i]) for i in names)}"] * bool(names)
    said += [f"{counted(len(table.rows), 'row')} from {table.counting} {table.lines[0]}"]
    said += [f"{counted(len(raw.comments), 'comment')} passed over"] * bool(raw.comments)
    remark = f"{table.path.name}: {', '.join(said)}"
    graphs = None if graph is None else columns[graph]
    return Listing([columns[index] for index in names], graphs, others, remark)


def _has_header(raw: RawTable, known: Collection[str]) -> bool:
    first, table = raw.first, raw.table
    if names_ends(first) or raw.word_over_numbers(range(2, len(table.header))):
        return True
    if len(first) > 2 and (find(first, GRAPH) is not None or OF_ROWS.fullmatch(plain(first[0]))):
        return True
    ends = first[:2]
    others = {name for row in table.rows if row != first for name in row[:2]}
    if any(name in others or name in known or NUMERAL.fullmatch(name) for name in ends):
        return False
    shapes = {re.sub(r"\d+", "0", name) for name in (*others, *known)}
    if any(re.sub(r"\d+", "0", name) in shapes for name in ends):
        return False
    usual = tuple(map(plain, ends)) in OTHER_ENDS or TWINS.fullmatch(",".join(map(plain, ends)))
    if usual or known or (shapes and all("0" in shape for shape in shapes)):
        return True
    if not others or any(map(NUMERAL.fullmatch, first[2:])):
        return False
    raise UserError(
        f"{table.place(0)}: {' and '.join(map(repr, ends))} occur nowhere else, so they may be a "
        "header or an edge. Add dataset.header=true or dataset.header=false."
    )


def _roles(table: TextTable, in_graphs: Collection[tuple[str, str]]) -> list[str]:
    """The header that an edge list lacks."""
    rest = [WEIGHT, *table.header[3:]][: len(table.header) - 2]

    def fit(graph: int) -> int:
        graphs, names = table.column_at(graph).cells, table.column_at(0 if graph else 1).cells
        return sum(key in in_graphs for key in zip(graphs, names, strict=True))

    header = ["source", "target", *rest]
    if in_graphs and rest and fit(graph := max((0, 2, len(header) - 1), key=fit)):
        return [*header[:graph], "graph", *header[graph:-1]]
    return header
