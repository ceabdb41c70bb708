"""Pairs of nodes under the user's own names."""

from __future__ import annotations

import csv
import logging
from collections.abc import Iterable, Iterator, Sequence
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
    """The first two cells of each line. Lines above the first to name a node are a header."""
    known, lines = set(names), numbered_lines(read_text(path))

    def recognised(pair: NamedPair) -> int:
        return (pair.source in known) + (pair.target in known)

    sample = lines[:: len(lines) // 100 + 1]
    separator = max(
        f"{SEPARATORS} ", key=lambda mark: sum(map(recognised, _split(path, sample, mark)))
    )
    pairs = [
        pair
        for pair in _split(path, lines, separator)
        if (pair.source or pair.target) and (pair.source in known or pair.source[:1] != "#")
    ]
    first = next((row for row, pair in enumerate(pairs) if recognised(pair)), None)
    if first is None:
        raise UserError(
            f"{path} names no node of the network. Start each line with two of their names, "
            f"such as {names[0]},{names[-1]}."
        )
    for pair in pairs[:first]:
        log.info(f"{pair.place} names no node ({pair.source!r}), so it is taken as a header.")
    return pairs[first:]


def _split(path: Path, lines: list[tuple[int, str]], separator: str) -> Iterator[NamedPair]:
    for number, line in lines:
        spaced = line.replace("\t", " ") if separator == " " else line
        try:
            [cells] = csv.reader([spaced], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}.") from None
        yield _pair(cells, f"{path}, line {number}")


def _pair(cells: Sequence[object], place: str) -> NamedPair:
    source, target, *_ = *(str(cell).strip() for cell in cells), "", ""
    return NamedPair(source, target, place)
