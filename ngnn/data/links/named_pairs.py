"""Reads the pairs of node names that a user wants scored, from memory or from a file."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ngnn.data.edge_list import headers, parsed_table
from ngnn.data.edge_list.raw_table import RawTable, as_name
from ngnn.data.tabular.text import plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)

HOW_TO_GIVE = 'Give a list of pairs of names, such as [("a", "b")], or an array such as edge_index.'


@dataclass(frozen=True)
class NamedPair:
    """Holds the names of two nodes and, if graphs have names, the name of their graph."""

    source: str
    target: str
    graph: str = ""
    place: str = ""
    """Where the user gave the pair, such as `pairs.csv, line 3`."""


def given(
    rows: Any, with_graphs: bool = False, trained_ends: Sequence[str] = ()
) -> list[NamedPair]:
    """Read pairs that are held in memory.

    Args:
        rows: A list of pairs of names, an array or tensor of shape `[N, 2]` or `[2, N]`, or a data
            frame, whose columns are found by their headers, as in a file.
        with_graphs: Whether each pair is followed by the name of its graph.
        trained_ends: The headers of the two columns of node names in the training edge list.
    """
    width = 2 + with_graphs
    if hasattr(rows, "itertuples"):
        columns = _columns_of_frame(list(map(str, rows)), trained_ends)
        rows = rows.iloc[:, columns[:width]].itertuples(index=False)
    elif hasattr(rows, "shape"):
        rows = _rows_of_array(rows, width)
    elif not isinstance(rows, Iterable) or isinstance(rows, Mapping):
        raise UserError(f"Cannot read pairs from {type(rows).__name__}. {HOW_TO_GIVE}")
    rows = list(rows)
    if len(rows) == 2 and all(getattr(row, "shape", None) == (2,) for row in rows):
        raise _ambiguous((2, 2))
    return [_pair(row, f"row {number}", width) for number, row in enumerate(rows)]


def _columns_of_frame(header: Sequence[str], trained_ends: Sequence[str]) -> list[int]:
    """Return the indices of a data frame's source, target and graph columns."""
    names = list(map(plain, header))
    ends = headers.end_columns(header) or headers.candidates(header)[:2]
    for known in (["source", "target"], list(map(plain, trained_ends))):
        if known and set(known) <= set(names):
            ends = list(map(names.index, known))
    graph = headers.find(header, headers.GRAPH)
    others = [index for index in range(len(header)) if index not in ends]
    return ends + (others[:1] if graph is None else [graph])


def _rows_of_array(array: Any, width: int) -> list[list[Any]]:
    shape = tuple(array.shape)
    if len(shape) == 1 and array.dtype == object:  # such as a pandas column of tuples
        return list(array)
    if len(shape) != 2 or width not in shape or not hasattr(array, "tolist"):
        raise UserError(
            f"Pairs must be a dense array of shape [N, {width}] or [{width}, N], but got "
            f"{type(array).__name__} of shape {list(shape)}."
        )
    if shape == (width, width):
        raise _ambiguous(shape)
    return (array if shape[1] == width else array.T).tolist()


def _ambiguous(shape: tuple[int, ...]) -> UserError:
    return UserError(
        f"An array of shape {list(shape)} is ambiguous, since its rows or its columns may be the "
        "pairs. Give a list of pairs: array.tolist() for rows, or array.T.tolist() for columns."
    )


def _pair(row: Any, place: str, width: int) -> NamedPair:
    # A string is iterable too, and its characters would be mistaken for names.
    is_sequence = isinstance(row, Iterable) and not isinstance(row, str | bytes)
    if not is_sequence or getattr(row, "ndim", 1) != 1:
        problem = f"{place.capitalize()} is not a pair of names."
        raise UserError(f"{problem} {HOW_TO_GIVE} Even a single pair goes in a list.")
    cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in row]
    if len(cells) > width or any(isinstance(cell, list | tuple | dict) for cell in cells):
        raise UserError(f"{place.capitalize()} holds more than a pair of names. {HOW_TO_GIVE}")
    source, target, graph, *_ = *(as_name(str(cell).strip()) for cell in cells), "", "", ""
    return NamedPair(source, target, graph, place)


def read(
    path: Path,
    names: Sequence[str],
    owners: Sequence[str] = (),
    settings: DatasetSettings | None = None,
    earlier: Mapping[str, Any] | None = None,
) -> list[NamedPair]:
    """Read pairs from a file that has the form of an edge list.

    Args:
        path: The file.
        names: The names of the network's nodes.
        owners: The name of each node's graph.
        settings: Its `header`, `ends` and `sheet` say how to read the file.
        earlier: How the training file was read. A file with the same headers is read the same way.
    """
    settings = settings or DatasetSettings()
    known, in_graphs = set(names), set(zip(owners, names, strict=True)) if any(owners) else ()
    raw = RawTable.read(path, headers.is_edge_header, known, settings.sheet)
    parsed = parsed_table.parse_edges(
        raw, settings.header, known, in_graphs, settings.ends, earlier
    )
    sources, targets = parsed.names
    if known.isdisjoint(sources.cells + targets.cells):
        raise UserError(
            f"{path} names no node of the network: {sources.counting} {sources.lines[0]} has "
            f"{sources.cells[0]!r} and {targets.cells[0]!r}. Start each line with the names of "
            f"two nodes, such as {names[0]},{names[-1]}."
        )
    if sources.lines[0] > raw.table.lines[0] and not headers.is_edge_header(raw.first):
        log.info(f"{raw.table.place(0)} ({raw.first[0]!r}) is taken as the header.")
    log.info(parsed.remark)
    return [
        NamedPair(source, targets.cells[row], graph, sources.place(row))
        for row, (graph, source) in enumerate(parsed.keys())
    ]
