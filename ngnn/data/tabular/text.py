"""Decodes text files, and holds their cells as strings that remember their file and line."""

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
    """Return the suffix that names the file's format, in lower case: `.csv` for `MINE.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """Read a file, and decompress it if its name ends in `.gz`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (OSError, EOFError, zlib.error) as error:
        problem = f"{path} is not a gzip file, or is damaged ({error})."
        raise UserError(f"{problem} Compress it again, or remove the suffix .gz.") from None


def read_text(path: Path) -> str:
    """Decode a possibly gzipped text file, and normalise its newlines."""
    from charset_normalizer import from_bytes

    # The library's language checks would misjudge SMILES and graph6, so these options turn them
    # off: the first encoding that decodes the file is used.
    found = from_bytes(
        read_bytes(path), steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise UserError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a table, save it as "
            "CSV or .xlsx. If it already is .xlsx, .parquet or .gz, give it that suffix."
        )
    return io.StringIO(str(found), newline=None).read()


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Return the non-blank lines, stripped, each with its line number."""
    lines = enumerate(text.split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def lines_as_rows(text: str) -> list[tuple[int, str]]:
    """Return every line, stripped, with its number. Only blank lines at the end are dropped."""
    return list(enumerate((line.strip() for line in text.rstrip().split("\n")), 1))


def list_first(messages: Iterable[str], limit: int = 10) -> str:
    """Format the first `limit` messages as indented lines, followed by a count of the rest."""
    lines = [f"  {message}" for message in messages]
    if len(lines) > limit:
        lines[limit:] = [f"  and {len(lines) - limit} more"]
    return "\n".join(lines)


def plain(name: str) -> str:
    """Normalise a name for loose matching, so that `Node_ID` equals `node id`."""
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name).casefold()).strip()


def escape_formula(text: str) -> str:
    """Escape text that a spreadsheet would run as a formula. Numbers such as -1 are unchanged."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def csv_cell(cell: str | float | None) -> str:
    """Format a value as a CSV cell. None and NaN give an empty cell."""
    if isinstance(cell, str):
        return escape_formula(cell)
    return "" if cell is None or cell != cell else f"{cell:.9g}"


def column_index(name: str, names: Sequence[str], owner: str) -> int:
    """Return the index of the column `name`. An exact match wins over a loose one.

    `owner` names the file or table in error messages.
    """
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
    """Holds one column's cells as text, with the file and line that each came from.

    The other fields are as in `TextTable`.
    """

    path: Path
    name: str
    cells: list[str]
    lines: list[int]
    separator: str = ","
    counting: str = "line"

    def place(self, row: int) -> str:
        """Describe a row's location for a message, such as `data.csv, line 7`."""
        return f"{self.path}, {self.counting} {self.lines[row]}"

    def take(self, rows: Sequence[int] | np.ndarray) -> "Column":
        cells, lines = [self.cells[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, cells=cells, lines=lines)


@dataclass(frozen=True)
class TextTable:
    """Holds a table's cells as text, with the line on which each row starts."""

    path: Path
    separator: str
    """The delimiter, or an empty string for formats without one, such as Excel and Parquet."""
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    counting: str = "line"
    """What `lines` counts, as messages say it: `line`, `record` or `sheet 'A', row`."""

    def place(self, row: int) -> str:
        """Describe a row's location for a message, such as `data.csv, line 7`."""
        return f"{self.path}, {self.counting} {self.lines[row]}"

    def column(self, name: str) -> Column:
        return self.column_at(column_index(name, self.header, str(self.path)))

    def take(self, rows: Sequence[int] | np.ndarray) -> "TextTable":
        cells, lines = [self.rows[row] for row in rows], [self.lines[row] for row in rows]
        return replace(self, rows=cells, lines=lines)

    def column_at(self, index: int) -> Column:
        cells = [row[index] if index < len(row) else "" for row in self.rows]
        name = self.header[index]
        return Column(self.path, name, cells, self.lines, self.separator, self.counting)

    def packed(self) -> np.ndarray:
        """Serialise the table to a byte array, which is cheap to memory-map or send to a worker."""
        return np.frombuffer(json.dumps(vars(self), default=str).encode(), np.uint8)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> "TextTable":
        fields = json.loads(packed.tobytes())
        return cls(**fields | {"path": Path(fields["path"])})
