"""Text files as people and spreadsheets save them."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from ngnn.errors import UserError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = ",;\t|"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def suffix(path: Path) -> str:
    """The one that names the format, in lower case: `.csv` for `MINE.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a gzip file, or is damaged ({error}).") from None


def read_text(path: Path) -> str:
    """With `\\n` at the end of each line."""
    from charset_normalizer import from_bytes

    # SMILES and graph6 are no prose, so none is judged: the first encoding that fits is taken.
    found = from_bytes(
        read_bytes(path), steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise UserError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a table, save it as "
            "CSV or .xlsx; if it is one of those or gzipped, give it that suffix."
        )
    return io.StringIO(str(found), newline=None).read()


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
    """A name without what people vary: letter case and form, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name).casefold()).strip()


def inert(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula. A class such as -1 is left a number."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def printable(cell: str | float | None) -> str:
    """As a CSV file holds it. None and NaN leave the cell empty."""
    if isinstance(cell, str):
        return inert(cell)
    return "" if cell is None or cell != cell else f"{cell:.9g}"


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
    counting: str = "line"

    def place(self, row: int) -> str:
        return f"{self.path}, {self.counting} {self.lines[row]}"

    def take(self, rows: Sequence[int] | np.ndarray) -> "Column":
        cells, lines = [self.cells[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, cells=cells, lines=lines)


@dataclass(frozen=True)
class TextTable:
    """The cells of a table, as text, with the line on which each row starts."""

    path: Path
    separator: str
    """Empty if the format has cells of its own."""
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    counting: str = "line"
    """What `lines` counts, such as the rows of a sheet."""

    def place(self, row: int) -> str:
        return f"{self.path}, {self.counting} {self.lines[row]}"

    def column(self, name: str) -> Column:
        return self.column_at(position(name, self.header, str(self.path)))

    def take(self, rows: Sequence[int] | np.ndarray) -> "TextTable":
        cells, lines = [self.rows[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, rows=cells, lines=lines)

    def column_at(self, index: int) -> Column:
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        name = self.header[index]
        return Column(self.path, name, cells, self.lines, self.separator, self.counting)

    def packed(self) -> np.ndarray:
        """As bytes, which a cache can map and a worker can be sent without building every cell."""
        return np.frombuffer(json.dumps(vars(self), default=str).encode(), np.uint8)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> "TextTable":
        fields = json.loads(packed.tobytes())
        return cls(**fields | {"path": Path(fields["path"])})
