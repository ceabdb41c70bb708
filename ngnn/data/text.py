"""Text files as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ngnn.errors import UserError

SEPARATORS = ",;\t|"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in a spreadsheet)."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that hold anything, stripped, each with its number."""
    lines = enumerate(text.split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def lines_as_rows(text: str) -> list[tuple[int, str]]:
    """The same with the empty lines among them, so that results line up with the file."""
    return list(enumerate((line.strip() for line in text.rstrip().split("\n")), 1))


def some(messages: Iterable[str], limit: int = 10) -> str:
    """The first few messages, one a line, and a count of the others."""
    lines = [f"  {message}" for message in messages]
    if len(lines) > limit:
        lines[limit:] = [f"  and {len(lines) - limit} more"]
    return "\n".join(lines)


def plain(name: str) -> str:
    """A name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def inert(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula. A class such as -1 is left a number."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def position(name: str, names: Sequence[str], owner: str) -> int:
    """Which of `names` is meant. An exact match wins over a loose one."""
    found = [i for i, other in enumerate(names) if other == name]
    found = found or [i for i, other in enumerate(names) if plain(other) == plain(name)]
    if not found:
        choices = ", ".join(filter(None, names)) or "none"
        raise UserError(f"{owner} has no column {name!r}. It has: {choices}.")
    if len(found) > 1:
        raise UserError(f"{owner} has {len(found)} columns called {name!r}. Rename all but one.")
    return found[0]


@dataclass(frozen=True)
class Column:
    """Cells of text that know where they came from."""

    path: Path
    name: str
    cells: list[str]
    lines: list[int]
    separator: str = ","

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def take(self, rows: Sequence[int] | np.ndarray) -> "Column":
        cells, lines = [self.cells[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, cells=cells, lines=lines)


@dataclass(frozen=True)
class TextTable:
    """The cells of a CSV file, with the line on which each row starts."""

    path: Path
    separator: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def column(self, name: str) -> Column:
        return self.column_at(position(name, self.header, str(self.path)))

    def take(self, rows: Sequence[int] | np.ndarray) -> "TextTable":
        cells, lines = [self.rows[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, rows=cells, lines=lines)

    def column_at(self, index: int) -> Column:
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        return Column(self.path, self.header[index], cells, self.lines, self.separator)

    def packed(self) -> np.ndarray:
        """As bytes, which a cache can map and a worker can be sent without building every cell."""
        return np.frombuffer(json.dumps(vars(self), default=str).encode(), np.uint8)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> "TextTable":
        fields = json.loads(packed.tobytes())
        return cls(**fields | {"path": Path(fields["path"])})


def read_table(
    path: Path, keys: Sequence[str], every_row: bool = False
) -> tuple[TextTable, Column]:
    """A table, and its column with one of the names in `keys`.

    The header is the first line to name that column, which also settles the separator. Titles
    above it are passed over. So are empty rows and repeats of it, unless `every_row` is needed.
    """
    text = read_text(path).rstrip("\n ")
    start, separator, key = _find_header(path, text, keys)
    # Spaces after a closing quote would be an error to a strict reader.
    body = re.sub(rf'" +(?=[{separator}]|$)', '"', text.split("\n", start - 1)[-1], flags=re.M)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    lines, line = [], start
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            if every_row or (any(row) and row not in rows[:1]):
                rows.append(row)
                lines.append(line)
            line = start + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None
    header = rows[0]
    for row, line in zip(rows, lines, strict=True):
        if any(row[len(header) :]):
            raise UserError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} headers. "
                f"Put quotes around a cell that contains {separator!r}."
            )
    if len(rows) == 1:
        raise UserError(f"{path} has no rows below its header.")
    table = TextTable(path, separator, header, rows[1:], lines[1:])
    return table, table.column(key)


def _find_header(path: Path, text: str, keys: Sequence[str]) -> tuple[int, str, str]:
    top = numbered_lines(text)[:50]
    if not top:
        raise UserError(f"{path} is empty.")
    for key in keys:
        for number, line in top:
            for separator in sorted(SEPARATORS, key=line.count, reverse=True):
                if plain(key) in (plain(cell.strip().strip('"')) for cell in line.split(separator)):
                    return _first_line(dict(top), number, separator), separator, key
    raise UserError(
        f"{path} has no column {keys[0]!r}; its first line is {top[0][1][:200]!r}. "
        "Give the table a header row, and name the molecules' column with dataset.smiles_column."
    )


def _first_line(lines: dict[int, str], number: int, separator: str) -> int:
    """Where a row begins: further up, if its first quote ends a cell with a line break."""
    earlier = [other for other, line in lines.items() if other < number and line.count('"')]
    while earlier and re.match(rf'[^"]*[^"{separator} ]"', lines[number]):
        number = earlier.pop()
    return number
