"""What the columns of an edge list or a table of nodes are called."""

import re
from collections.abc import Sequence
from itertools import combinations

from ngnn.data.text import plain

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


def names_ends(cells: list[str]) -> bool:
    return find(cells, SOURCE) is not None and find(cells, TARGET) is not None


def names_nodes(cells: list[str]) -> bool:
    return find(cells, NODE) is not None or find(cells[:2], GRAPH) is not None


def pair_columns(header: Sequence[str]) -> list[int]:
    """Those of both names, then of the graph: the one so called, or else the next."""
    ends, graph = end_columns(header), find(header, GRAPH)
    others = [index for index in range(len(header)) if index not in ends]
    return ends + (others[:1] if graph is None else [graph])


def end_columns(cells: Sequence[str]) -> list[int]:
    """The columns of an edge's two names, of which a header may leave fewer."""
    source, target = find(cells, SOURCE), find(cells, TARGET)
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


def find(header: Sequence[str], name: re.Pattern[str]) -> int | None:
    return next((i for i, cell in enumerate(header) if name.fullmatch(plain(cell))), None)
