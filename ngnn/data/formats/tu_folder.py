"""Parses the text files of a TU folder, as numbers or as columns of labels."""

import csv
import io
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import mode

import numpy as np

from ngnn.data.tabular.text import Column, numbered_lines, plain, read_text
from ngnn.errors import UserError

NUMBERS_AND_SPACES = re.compile(r"([-+.\deE\s]|NA|[Nn]a[Nn])*+")
TAB_BETWEEN_CELLS = re.compile(r"[^,\s] *\t[ \t]*\S")
SplitLines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class TuFolder:
    """Reads the files `NAME_part.txt` of one TU data set, where a part is, say, `node_labels`."""

    path: Path
    name: str

    @classmethod
    def find(cls, path: Path, wanted: str = "tu") -> "TuFolder":
        """Find the data set in `path` or its `raw` folder. Among several, take the `wanted` one."""
        files = sorted([*path.glob("[!.]*_A.txt"), *path.glob("raw/[!.]*_A.txt")])
        found = [cls(file.parent, file.name.removesuffix("_A.txt")) for file in files]
        if not found:
            raise UserError(
                f"{path} is not a TU folder: it holds no file called NAME_A.txt. "
                "For a file, choose dataset=smiles or dataset=graph6."
            )
        chosen = [folder for folder in found if plain(folder.name) == plain(wanted)] or found
        if len(chosen) > 1:
            names = ", ".join(folder.name for folder in chosen)
            raise UserError(f"{path} holds several sets ({names}). Give each a folder of its own.")
        return chosen[0]

    def file(self, part: str) -> Path:
        return self.path / f"{self.name}_{part}.txt"

    def has(self, part: str) -> bool:
        return self.file(part).is_file()

    def text(self, part: str) -> str:
        """Return a file of numbers, normalised to spaces between cells and decimal points."""
        text = read_text(self.file(part))
        comma = " " if self._separator(text) == "," else "."
        return text.translate(str.maketrans(',;"\u00a0−', f"{comma}   -"))

    def place(self, part: str, row: int) -> str:
        return f"{self.file(part)}, line {numbered_lines(self.text(part))[row][0]}"

    def columns(self, part: str) -> list[Column]:
        """Read a file of labels, whose cells may be empty or hold several words."""
        text = read_text(self.file(part))
        separator = self._separator(text)
        if separator not in text and NUMBERS_AND_SPACES.fullmatch(text):
            rows = self._words(part)
        else:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
            rows = self._require_equal_lengths(part, [row for row in rows if any(row[1])])
        lines, columns = [number for number, _ in rows], zip(*(row for _, row in rows), strict=True)
        return [
            Column(self.file(part), part, list(cells), lines, separator)
            for cells in columns
            if any(cells)
        ]

    def label_columns(self, stem: str, num_graphs: int) -> list[Column]:
        """Read the graphs' `label` or `attribute` columns, numbering their names if several."""
        columns = self.columns(part) if self.has(part := f"graph_{stem}s") else []
        for column in columns[:1]:
            self.check_length(part, len(column.cells), num_graphs, "graphs")
        return [
            replace(column, name=f"{stem}_{number}" if columns[1:] else stem)
            for number, column in enumerate(columns, 1)
        ]

    def numbers(self, part: str) -> np.ndarray:
        """Read a file as an array: finite real numbers for attributes, and otherwise integers."""
        text, whole = self.text(part), not part.endswith("attributes")
        if not text.strip():
            rows = np.zeros((0, 2 if part == "A" else 1))
        else:
            try:
                rows = np.loadtxt(io.StringIO(text), ndmin=2, comments=None)
            except ValueError:  # parse cell by cell, so that the error below can name the line
                rows = np.array([list(map(_number, cells)) for _, cells in self._words(part)])
        wrong = ~(np.abs(rows) < (2**53 if whole else np.finfo(np.float32).max))
        if whole:
            wrong |= np.floor(rows) != rows
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise UserError(
                f"{self.place(part, row)}: {self._words(part)[row][1][column]!r} is not a "
                f"{'whole' if whole else 'finite'} number."
            )
        return rows.astype(np.int64) if whole else rows

    def check_length(self, part: str, rows: int, expected: int, things: str) -> None:
        if rows != expected:
            source = self.file("A" if things == "edges" else "graph_indicator")
            raise UserError(
                f"{self.file(part)} has {rows} rows, but {source.name} has {expected} {things}. "
                "There must be one row for each."
            )

    def _words(self, part: str) -> SplitLines:
        rows = [(number, line.split()) for number, line in numbered_lines(self.text(part))]
        return self._require_equal_lengths(part, rows)

    def _require_equal_lengths(self, part: str, rows: SplitLines) -> SplitLines:
        usual = mode(len(cells) for _, cells in rows) if rows else 0
        for number, cells in rows:
            if len(cells) != usual:
                raise UserError(
                    f"{self.file(part)}, line {number}: {len(cells)} values where other lines have "
                    f"{usual}. TU files have no headers, and only labels may be empty."
                )
        return rows

    def _separator(self, text: str) -> str:
        """Return a file's separator. Its commas are decimal if the edge list uses another one."""
        if ";" in text:
            return ";"
        if "\t" in text and TAB_BETWEEN_CELLS.search(text):
            return "\t"
        return ";" if "," in text and "." not in text and self._has_decimal_commas else ","

    @cached_property
    def _has_decimal_commas(self) -> bool:
        edges = read_text(self.file("A"))
        return "," not in edges and (";" in edges or "\t" in edges)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
