"""Reads tables from delimited text, Excel workbooks and Parquet, any of which may be gzipped.

A file may have titles above its header, and its separator is not known in advance. So a file is
first read into a list of `HeaderCandidate`s, and the caller chooses among them.
"""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ngnn.data.tabular.numerals import MISSING
from ngnn.data.tabular.text import (
    NUMBER,
    SEPARATORS,
    Column,
    TextTable,
    plain,
    read_bytes,
    read_text,
    suffix,
)
from ngnn.errors import UserError

SPACES = " "
"""As a separator, this means any run of spaces and tabs."""
TOP_ROWS = 50
"""The header must be within this many non-blank rows of the top."""
PLACEHOLDER = re.compile(r"\W*(units?|text|string|smiles|none|n/?a)?\W*", re.IGNORECASE)
"""Matches what the key column, such as that of SMILES, holds in a row of units or descriptions."""
PUBCHEM_TAG = re.compile(r"RESULT_[A-Z_]+")
WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""Matches the column name under which pandas stores an unnamed index in Parquet."""

CellRows = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class HeaderCandidate:
    """A row that may be the first of a table, split into cells with one possible separator."""

    template: TextTable
    """An empty table with the file's path and this candidate's separator."""
    line: int
    cells: list[str]
    below: list[list[str]]
    """The next few non-blank rows."""
    rows_from: Callable[[int], CellRows]
    """Parses the file from a given line on."""

    def table(self, every_row: bool = False) -> TextTable:
        """Read the table with this row as its header.

        Blank rows and repeats of the header are dropped unless `every_row` is true.
        """
        (_, header), *rows = self.rows_from(self.line)
        rows = [(line, row) for line, row in rows if every_row or (any(row) and row != header)]
        table = self._table(header, rows)
        if not rows:
            raise UserError(f"{table.path} has no rows below its header.")
        for number, row in enumerate(table.rows):
            if any(row[len(header) :]):
                mark = "a space" if table.separator == SPACES else repr(table.separator)
                raise UserError(
                    f"{table.place(number)}: {len(row)} cells under {len(header)} headers. "
                    f"Put quotes around a cell that contains {mark}."
                )
            short = table.separator == SPACES and 1 < len(row) < len(header)
            if short and NUMBER.fullmatch(row[-1]):
                raise UserError(
                    f"{table.place(number)}: {len(row)} cells under {len(header)} headers, and "
                    "spaces do not show which one is missing. Write NA in its place."
                )
        return table

    def without_header(self, every_row: bool = False) -> TextTable:
        """Read the table from this row on, naming its columns `column_1`, `column_2` and so on."""
        rows = [(line, row) for line, row in self.rows_from(self.line) if every_row or any(row)]
        width = max(len(row) for _, row in rows)
        return self._table([f"column_{number + 1}" for number in range(width)], rows)

    def _table(self, header: list[str], rows: list[tuple[int, list[str]]]) -> TextTable:
        lines, cells = [line for line, _ in rows], [row for _, row in rows]
        return replace(self.template, header=header, rows=cells, lines=lines)


def header_candidates(
    path: Path, prepare: Callable[[str], str] = str, sheet: str | None = None
) -> list[HeaderCandidate]:
    """List the rows at which the file's table may begin, from the top down.

    Candidates that are split at `SPACES` come last, since any title has spaces. `prepare` may
    rewrite a text file's content first. In a workbook, `sheet` is read, or else the active sheet.
    """
    return next(candidates_by_sheet(path, prepare, sheet))


def candidates_by_sheet(
    path: Path, prepare: Callable[[str], str] = str, sheet: str | None = None
) -> Iterator[list[HeaderCandidate]]:
    """Yield the header candidates of each visible, non-empty sheet, the active one first.

    If `sheet` is given, only that one is read. A file that is not a workbook counts as one sheet.
    """
    found: Iterable[Iterable[HeaderCandidate]]
    if suffix(path) in WORKBOOKS:
        found = _workbook_candidates(path, sheet)
    elif suffix(path) in PARQUET:
        found = [_parquet_candidates(path)]
    else:
        found = [_text_candidates(path, prepare)]
    filled = filter(None, map(list, found))
    if not (first := next(filled, None)):
        where = f"Sheet {sheet!r} of " if sheet and suffix(path) in WORKBOOKS else ""
        raise UserError(f"{where}{path} is empty.")
    yield first
    yield from filled


def find_header(candidates: Sequence[HeaderCandidate], key: str) -> HeaderCandidate | None:
    """Return the first candidate that has a column named `key`."""
    return next((row for row in candidates if plain(key) in map(plain, row.cells)), None)


def count_description_rows(table: TextTable, key: Column) -> int:
    """Count the rows just below the header that hold units or PubChem's column descriptions."""
    numeric = {
        column
        for row in table.rows[:TOP_ROWS]
        for column, cell in enumerate(row)
        if NUMBER.fullmatch(cell.lstrip("<>≤≥= "))
    }
    count = 0
    for number, (row, cell) in enumerate(zip(table.rows[:TOP_ROWS], key.cells, strict=False)):
        words = {row[column].casefold() for column in numeric if row[column:]} - MISSING
        units = words and not any(NUMBER.fullmatch(word.lstrip("<>≤≥= ")) for word in words)
        if row and (PUBCHEM_TAG.fullmatch(row[0]) or (units and PLACEHOLDER.fullmatch(cell))):
            count = number + 1
        elif any(row):
            break
    return count


def _text_candidates(path: Path, prepare: Callable[[str], str]) -> Iterator[HeaderCandidate]:
    text = prepare(read_text(path)).rstrip("\n ")
    filled = re.finditer(r"^.*\S.*$", text, re.MULTILINE)
    top = {text.count("\n", 0, line.start()) + 1: line[0] for line in islice(filled, 2 * TOP_ROWS)}
    split = {mark: [_cells(line, mark) for line in top.values()] for mark in SEPARATORS + SPACES}
    numbers = list(enumerate(top))[:TOP_ROWS]
    ways = [
        (place, number, mark)
        for place, number in numbers
        for mark in sorted(SEPARATORS, key=top[number].count, reverse=True)
    ]
    for place, number, mark in [*ways, *((place, number, SPACES) for place, number in numbers)]:
        cells, *below = split[mark][place : place + TOP_ROWS]
        rows_from = partial(_text_rows, path, text, mark)
        template = TextTable(path, mark, [], [], [])
        yield HeaderCandidate(template, _first_line(top, number, mark), cells, below, rows_from)


def _cells(line: str, separator: str) -> list[str]:
    """Split one line into cells. The line may be only part of a row with a multi-line cell."""
    line = " ".join(line.split()) if separator == SPACES else line
    cells = next(csv.reader([line[: csv.field_size_limit()]], **_dialect(separator)))
    return [cell.strip().strip('"') for cell in cells]


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _first_line(lines: dict[int, str], number: int, separator: str) -> int:
    """Return the row's first line, which is earlier if line `number` continues a quoted cell."""
    earlier = [other for other, line in lines.items() if other < number and line.count('"')]
    while earlier and re.match(rf'[^"]*[^"{separator} ]"', lines[number]):
        number = earlier.pop()
    return number


def _text_rows(path: Path, text: str, separator: str, first: int) -> CellRows:
    body = text.split("\n", first - 1)[-1]
    if separator == SPACES:
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    else:  # a strict CSV reader rejects spaces after a closing quote
        body = re.sub(rf'" +(?=[{separator}]|$)', '"', body, flags=re.MULTILINE)
    reader, line = csv.reader(io.StringIO(body), strict=True, **_dialect(separator)), first
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def open_workbook(path: Path) -> Any:
    """Return openpyxl's read-only view of a workbook, with formulas replaced by their values."""
    from openpyxl import load_workbook

    content = io.BytesIO(read_bytes(path))
    with _reading_workbook(path):
        return load_workbook(content, read_only=True, data_only=True)


def _workbook_candidates(path: Path, wanted: str | None) -> Iterator[Iterator[HeaderCandidate]]:
    book = open_workbook(path)
    if wanted is None:
        chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        chosen.sort(key=lambda sheet: sheet is not book.active)
    else:  # Excel allows no two titles that differ only in letter case
        chosen = [sheet for sheet in book.worksheets if sheet.title.lower() == wanted.lower()]
    if not chosen:
        lacking = "visible sheet" if wanted is None else f"sheet {wanted!r}"
        titles = ", ".join(repr(sheet.title) for sheet in book.worksheets)
        raise UserError(f"{path} has no {lacking}. Set dataset.sheet to one of {titles}.")
    for sheet in chosen:
        with _reading_workbook(path):
            sheet.reset_dimensions()  # some programs store wrong dimensions
            rows = [list(map(_as_text, row)) for row in sheet.values]
        yield _candidates_in(path, f"sheet {sheet.title!r}, row", rows, 1)


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they concern styles, which are not read
            yield
    except Exception as error:  # a damaged file raises errors of zipfile, XML and openpyxl alike
        problem = f"{path} is not an Excel workbook, or is damaged ({error})."
        raise UserError(f"{problem} Save it again as .xlsx or CSV.") from None


def _parquet_candidates(path: Path) -> Iterator[HeaderCandidate]:
    """Read a Parquet file as `DataFrame.to_csv` would write it, with any index first."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(read_bytes(path))).read()
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    except (pa.ArrowException, OSError, ValueError) as error:
        problem = f"{path} is not a Parquet file, or is damaged ({error})."
        raise UserError(f"{problem} Export it again as Parquet or CSV.") from None
    # pandas stores an index of evenly spaced numbers as a description, not as a column.
    columns: list[tuple[str, Sequence[object]]] = [
        (str(level["name"]), numbers)
        for level in index
        if isinstance(level, dict) and level["name"] is not None
        if len(numbers := range(level["start"], level["stop"], level["step"])) == len(table)
    ]
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type) and column.type != pa.float64():
            # Cast through text, or a single-precision 4.1 would become 4.099999904632568.
            column = column.cast(pa.string()).cast(pa.float64())
        columns.append(("" if UNNAMED_INDEX.fullmatch(name) else name, column.to_pylist()))
    leading = ["", *(level["name"] if isinstance(level, dict) else level for level in index)]
    columns.sort(key=lambda column: column[0] not in leading)
    rows = zip(*([name, *map(_as_text, cells)] for name, cells in columns), strict=True)
    return islice(_candidates_in(path, "row", list(map(list, rows)), 0), 1)


def _as_text(value: object) -> str:
    """Convert a cell to text. A whole number looks the same whether stored as int or float."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return "" if value is None or value != value else str(value).strip()


def _candidates_in(
    path: Path, counting: str, rows: list[list[str]], first_number: int
) -> Iterator[HeaderCandidate]:
    template = TextTable(path, "", [], [], [], counting)
    filled = [place for place, row in enumerate(rows) if any(row)]

    def rows_from(first: int) -> CellRows:
        return enumerate(rows[first - first_number : filled[-1] + 1], first)

    for rank, place in enumerate(filled[:TOP_ROWS]):
        below = [rows[other] for other in filled[rank + 1 : rank + TOP_ROWS]]
        yield HeaderCandidate(template, place + first_number, rows[place], below, rows_from)
