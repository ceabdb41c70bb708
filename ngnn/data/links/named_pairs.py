"""Pairs of nodes under the user's own names."""

from __future__ import annotations

import csv
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ngnn.data.text import SEPARATORS, numbered_lines, read_text
from ngnn.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedPair:
    source: str
    target: str
    place: str = ""
    """Where the user gave it, such as `pairs.csv, line 3`."""


def given(rows: Iterable[Sequence[object]]) -> list[NamedPair]:
    """From rows in memory, each of which starts with two names."""
    return [_pair(cells, f"row {number}") for number, cells in enumerate(rows)]


def read(path: Path, names: Sequence[str]) -> list[NamedPair]:
    """The first two cells of each line. A first line that names no node is a header."""
    known, lines = set(names), numbered_lines(read_text(path))
    separator = _separator([line for _, line in lines if not line.startswith("#")])
    pairs = []
    for number, line in lines:
        spaced = line.replace("\t", " ") if separator == " " else line
        [cells] = csv.reader([spaced], delimiter=separator, skipinitialspace=True)
        pair = _pair(cells, f"{path}, line {number}")
        if not line.startswith("#") or pair.source in known:
            pairs.append(pair)
    if pairs[1:] and known.isdisjoint([pairs[0].source, pairs[0].target]):
        log.info(f"{pairs.pop(0).place} is taken as a header.")
    if not pairs:
        raise UserError(f"{path} holds no pair. Give it two node names on each line.")
    return pairs


def _separator(lines: list[str]) -> str:
    """The one that most lines have, or else the space. Names hold commas more often than tabs."""
    counts = {
        mark: sum(mark in line for line in lines) for mark in sorted(SEPARATORS, key=",".count)
    }
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] > len(lines) else " "


def _pair(cells: Sequence[object], place: str) -> NamedPair:
    source, target, *_ = *(str(cell).strip() for cell in cells), "", ""
    return NamedPair(source, target, place)
