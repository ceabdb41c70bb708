"""Recognises the usual column names of edge lists and node tables."""

import re
from collections.abc import Sequence
from itertools import combinations

from ngnn.data.tabular.text import plain

_OF_NODE = "( ?(node|vertex))?( ?(id|name))?"
SOURCE = re.compile(f"(source|src|from|origin|sender|(node|vertex) ?[1a]){_OF_NODE}")
TARGET = re.compile(
    f"(target|tgt|dst|dest|destination|to|receiver|recipient|(node|vertex) ?[2b]){_OF_NODE}"
)
TWINS = re.compile(
    r"(.{2,}) ?[1a](| .*),\1 ?[2b]\2|(source|src|from)(.+),(target|dst|to)\4"
    r"|(.+) (source|src|from),\6 (target|dst|to)|head,tail|subject,object|start,end|u,v|i,j"
)
"""Matches two headers, joined by a comma, that name the two ends of an edge: `gene a,gene b`."""
NODE = re.compile("(node|vertex)( ?(id|name))?|id|name")
GRAPH = re.compile("graph( ?(id|name))?")
ROW_NUMBER = re.compile(r"(edge|link|row) ?(id|number)|index|unnamed: \d+|")


def is_edge_header(cells: Sequence[str]) -> bool:
    return len(end_columns(cells)) == 2


def is_node_header(cells: Sequence[str]) -> bool:
    return find(cells, NODE) is not None or find(cells[:2], GRAPH) is not None


def candidates(header: Sequence[str]) -> list[int]:
    """Return the columns that may hold node names: all but graph names and row numbers."""
    names = list(map(plain, header))
    return [i for i, n in enumerate(names) if not (GRAPH.fullmatch(n) or ROW_NUMBER.fullmatch(n))]


def end_columns(cells: Sequence[str]) -> list[int]:
    """Return the source and target columns by their headers, or an empty list if in doubt."""
    header, columns = list(map(plain, cells)), candidates(cells)
    sources, targets = ([i for i in columns if e.fullmatch(header[i])] for e in (SOURCE, TARGET))
    pairs = [[i, j] for i in sources for j in targets]
    if [header[i] for i in columns[1:3]] == ["target", "source"] and header[columns[0]] != "weight":
        return []  # in `drug,target,source`, the source is a database
    # Twins count only in the first three columns. In `user,film,start,end`, they are times.
    near = combinations(columns[:3], 2)
    twins = [[i, j] for i, j in near if TWINS.fullmatch(f"{header[i]},{header[j]}")]
    for found in (pairs, twins):
        leading = [pair for pair in found if sorted(pair) == columns[:2]]
        if leading or len(found) == 1:
            return (leading or found)[0]
    return []


def find(header: Sequence[str], name: re.Pattern[str]) -> int | None:
    """Return the index of the first header that matches the pattern `name`."""
    return next((i for i, cell in enumerate(header) if name.fullmatch(plain(cell))), None)
