"""Files that list edges or nodes: their comments, separators and headers."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from unicodedata import normalize

from ngnn.data.account import counted
from ngnn.data.labels import MISSING
from ngnn.data.numerals import NUMERAL
from ngnn.data.table_files import SPACES, Start, starts
from ngnn.data.text import Column, TextTable, plain
from ngnn.errors import UserError

_OF_NODE = "( ?(node|vertex))?( ?(id|name))?"
SOURCE = re.compile(f"(source|src|from|origin|sender){_OF_NODE}")
TARGET = re.compile(f"(target|tgt|dst|dest|destination|to|receiver|recipient){_OF_NODE}")
OTHER_ENDS = ("head", "tail"), ("subject", "object"), ("start", "end"), ("u", "v"), ("i", "j")
"""Nodes are called so too."""
TWINS = re.compile(r"(.{2,}) ?[1a],\1 ?[2b]")
NODE = re.compile("(node|vertex)( ?(id|name))?|id|name")
GRAPH = re.compile("graph( ?(id|name))?")
OF_ROWS = re.compile(r"(edge|link|row) ?(id|number)|index|unnamed: \d+")
WEIGHT, LABEL = "weight", "label"
MOST_TITLE_ROWS = 5
PREFERRED = "", "\t", ";", "|", ","
"""A name is likelier to hold a comma than a tab. Workbooks have no separator."""

_COMMENT = re.compile(r'^[ \t]*(?:#|%[% ]|"# ).*', re.MULTILINE)
_TRAILING_COMMENT = re.compile(r'[ \t]#(?: [^"\n]*)?$', re.MULTILINE)
_TAG = re.compile(r'[ \t,;|]"?(#\w[^\s,;|"]*)')
_NETWORKX_DATA = re.compile(r"\{(?:'weight': ([^,}]+))?\}$", re.MULTILINE)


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


@dataclass(frozen=True)
class RawTable:
    """A file's cells, before it is known whether its first row is a header."""

    start: Start
    table: TextTable
    comments: list[str]

    @classmethod
    def read(
        cls, path: Path, is_header: Callable[[list[str]], bool], known: Collection[str] = ()
    ) -> RawTable:
        """A line that starts with a `known` name is no comment, even if that is a hashtag."""
        comments: list[str] = []
        found = starts(path, lambda text: _without_comments(text, known, comments))
        start = _start([each for each in found if each.cells[0][:2] != "# "] or found, is_header)
        table = start.without_header()
        rows = [number for number, row in enumerate(table.rows) if row[0][:2] != "# "]
        width = max(len(row) - [*map(bool, row)][::-1].index(True) for row in table.rows)
        return cls(start, replace(table.take(rows), header=table.header[:width]), comments)

    @property
    def first(self) -> list[str]:
        return self.table.rows[0]

    def cells(self) -> set[str]:
        return set(map(as_name, {cell for row in self.table.rows for cell in row}))

    def headed(self) -> TextTable:
        table = self.start.table()
        return table.take([number for number, row in enumerate(table.rows) if row[0][:2] != "# "])

    def commented_header(self, is_header: Callable[[list[str]], bool]) -> list[str]:
        """As in `# source target weight`."""
        split = (re.findall(r'[^\s,;|#%"]+', comment) for comment in self.comments)
        return next((h for h in split if len(h) == len(self.table.header) and is_header(h)), [])

    def word_over_numbers(self, columns: range) -> bool:
        for top, *below in (self.table.column_at(index).cells[:1000] for index in columns):
            top, below = top.casefold(), [c for c in below if c != top and c.lower() not in MISSING]
            is_word = top not in MISSING and not NUMERAL.fullmatch(top)
            if is_word and below and all(map(NUMERAL.fullmatch, below)):
                return True
        return False

    def listing(self, table: TextTable, names: Sequence[int]) -> Listing:
        graph = _find(table.header, GRAPH)
        columns = [table.column_at(index) for index in range(len(table.header))]
        columns = [replace(c, cells=list(map(as_name, c.cells))) for c in columns]
        others = [c for i, c in enumerate(columns) if c.name and i not in (*names, graph)]
        said = [f"names in {' and '.join(repr(table.header[i]) for i in names)}"] * bool(names)
        said += [f"{counted(len(table.rows), 'row')} from {table.counting} {table.lines[0]}"]
        said += [f"{counted(len(self.comments), 'comment')} passed over"] * bool(self.comments)
        remark = f"{table.path.name}: {', '.join(said)}"
        graphs = None if graph is None else columns[graph]
        return Listing([columns[index] for index in names], graphs, others, remark)


def as_name(cell: str) -> str:
    """Equal for what looks the same: accents in one character or two, and either kind of space."""
    return normalize("NFC", cell).replace("\xa0", " ")


def names_ends(cells: list[str]) -> bool:
    return _find(cells, SOURCE) is not None and _find(cells, TARGET) is not None


def names_nodes(cells: list[str]) -> bool:
    return _find(cells, NODE) is not None or _find(cells[:2], GRAPH) is not None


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
    if len(ends := _ends(table.header)) < 2:
        raise UserError(f"{table.path} needs two columns of node names: source and target.")
    first, later = table.column_at(ends[0]), table.header[ends[1] + 1 :]
    if plain(first.name) == "id" and later and len(set(first.cells)) == len(first.cells):
        raise UserError(
            f"{table.path}: the column {first.name!r} may name nodes or number the edges. Call "
            "the two columns of node names source and target."
        )
    return raw.listing(table, ends)


def pair_columns(header: Sequence[str]) -> list[int]:
    """Those of both names, then of the graph: the one so called, or else the next."""
    ends, graph = _ends(header), _find(header, GRAPH)
    others = [index for index in range(len(header)) if index not in ends]
    return ends + (others[:1] if graph is None else [graph])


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
    graph = _find(table.header, GRAPH)
    columns = [index for index in range(len(table.header)) if index != graph]
    called = [index for index in columns if NODE.fullmatch(plain(table.header[index]))]
    if (
        graph is not None
        and not called
        and len(set(table.column_at(graph).cells)) == len(table.rows)
    ):
        return raw.listing(table, [])

    def matches(index: int) -> int:
        return sum(name in known for name in set(table.column_at(index).cells))

    # Row numbers under an empty header match numbered nodes too, so they come last.
    groups = called, [index for index in columns if table.header[index]][:1], columns[:2]
    best = [max(group, key=matches) for group in groups if group]
    return raw.listing(table, [next(filter(matches, best), best[0])])


def _without_comments(text: str, known: Collection[str], comments: list[str]) -> str:
    tags = set(_TAG.findall(text))

    def blank(line: re.Match[str]) -> str:
        first, second, *_ = *re.split(r'[\s,;|"]+', line[0].strip()), ""
        if first != "#" and (first in tags or first in known or second in tags):
            return line[0]
        comments.append(line[0])
        return ""

    return _NETWORKX_DATA.sub(r"\1", _TRAILING_COMMENT.sub("", _COMMENT.sub(blank, text)))


def _start(found: list[Start], is_header: Callable[[list[str]], bool]) -> Start:
    """Rows above it are titles."""
    top = sorted({start.line for start in found})[:MOST_TITLE_ROWS]
    wide = [s for s in found if s.line in top and sum(map(bool, s.cells)) > 1]
    spaced = [s for s in wide if s.blank.separator == SPACES]
    marked = [s for s in wide if s.blank.separator != SPACES]

    def splits(start: Start) -> bool:
        return 2 * sum(len(row) > 1 for row in start.below) >= len(start.below)

    headers = [s for s in marked + list(filter(splits, spaced)) if is_header(s.cells)]
    rest = sorted(filter(splits, marked), key=lambda s: PREFERRED.index(s.blank.separator))
    first = [s for s in marked + spaced if s.line == top[0]]
    best = [*headers, *rest, *first, found[0]][0]
    if best.blank.separator == "\t" and spaced and spaced[0].line == top[0]:
        widths = {len(row) for row in (spaced[0].cells, *spaced[0].below)}
        return spaced[0] if widths == {len(best.cells)} else best  # tabs and spaces are mixed
    return best


def _has_header(raw: RawTable, known: Collection[str]) -> bool:
    first, table = raw.first, raw.table
    if names_ends(first) or raw.word_over_numbers(range(2, len(table.header))):
        return True
    if len(first) > 2 and (_find(first, GRAPH) is not None or OF_ROWS.fullmatch(plain(first[0]))):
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


def _ends(cells: Sequence[str]) -> list[int]:
    """The columns of an edge's two names, of which a header may leave fewer."""
    source, target = _find(cells, SOURCE), _find(cells, TARGET)
    if source is not None and target is not None:
        return [source, target]
    header = list(map(plain, cells))
    for pair in OTHER_ENDS:
        if set(pair) <= set(header):
            return list(map(header.index, pair))
    columns = [i for i, name in enumerate(header) if name and not GRAPH.fullmatch(name)]
    if columns[2:]:
        columns = [i for i in columns if not OF_ROWS.fullmatch(header[i])]
    pairs = combinations(columns[:3], 2)
    return next(
        ([i, j] for i, j in pairs if TWINS.fullmatch(f"{header[i]},{header[j]}")), columns[:2]
    )


def _find(header: Sequence[str], name: re.Pattern[str]) -> int | None:
    return next((i for i, cell in enumerate(header) if name.fullmatch(plain(cell))), None)
