"""Tables in files: delimited text, Excel workbooks and Parquet, any of them gzipped."""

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
"""The separator that stands for any run of spaces and tabs."""
TOP_ROWS = 50
"""A header is looked for among so many rows."""
NO_KEY = re.compile(r"\W*(units?|text|string|smiles|none|n/?a)?\W*", re.IGNORECASE)
PUBCHEM_TAG = re.compile(r"RESULT_[A-Z_]+")
WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""The name under which pandas stores an index that has none."""

Rows = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class HeaderCandidate:
    """A row at which a table may begin, under one way of splitting it into cells."""

    blank: TextTable
    """The table without its cells."""
    line: int
    cells: list[str]
    below: list[list[str]]
    """The next few rows that hold anything."""
    rows_from: Callable[[int], Rows]

    def table(self, every_row: bool = False) -> TextTable:
        """With this row as its header. Empty rows and its repeats go, unless `every_row` stays."""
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
        """All rows from this one on, under the headers `column_1`, `column_2` and so on."""
        rows = [(line, row) for line, row in self.rows_from(self.line) if every_row or any(row)]
        width = max(len(row) for _, row in rows)
        return self._table([f"column_{number + 1}" for number in range(width)], rows)

    def _table(self, header: list[str], rows: list[tuple[int, list[str]]]) -> TextTable:
        lines, cells = [line for line, _ in rows], [row for _, row in rows]
        return replace(self.blank, header=header, rows=cells, lines=lines)


def starts(
    path: Path, prepare: Callable[[str], str] = str, sheet: str | None = None
) -> list[HeaderCandidate]:
    """Lists the rows at which the file's table may begin, from the top down.

    Those that split at `SPACES` come last, since any title has spaces. `prepare` may rewrite the
    lines of a text file first. A workbook gives the rows of `sheet`, or else of its active sheet.
    """
    return next(sheets(path, prepare, sheet))


def sheets(
    path: Path, prepare: Callable[[str], str] = str, sheet: str | None = None
) -> Iterator[list[HeaderCandidate]]:
    """Yields the `starts` of each visible sheet that holds anything, the active one first.

    With `sheet`, only that one is read. A file that is no workbook counts as one sheet.
    """
    found: Iterable[Iterable[HeaderCandidate]]
    if suffix(path) in WORKBOOKS:
        found = _workbook(path, sheet)
    else:
        found = [_parquet(path) if suffix(path) in PARQUET else _delimited(path, prepare)]
    filled = filter(None, map(list, found))
    if not (first := next(filled, None)):
        where = f"Sheet {sheet!r} of " if sheet and suffix(path) in WORKBOOKS else ""
        raise UserError(f"{where}{path} is empty.")
    yield first
    yield from filled


def headed(candidates: Sequence[HeaderCandidate], key: str) -> HeaderCandidate | None:
    """The first that names this column."""
    return next((start for start in candidates if plain(key) in map(plain, start.cells)), None)


def read_table(
    path: Path, keys: Sequence[str], every_row: bool = False
) -> tuple[TextTable, Column]:
    """A table, and its column with one of the names in `keys`.

    The header is the first row to name that column, which also settles the separator or sheet.
    """
    candidates = starts(path)
    for key in keys:
        if start := headed(candidates, key):
            table = start.table(every_row)
            return table, table.column(key)
    raise UserError(f"{path} has no column {keys[0]!r}; {first_row(candidates)}.")


def first_row(candidates: Sequence[HeaderCandidate]) -> str:
    return f"its first row is {', '.join(candidates[0].cells)[:200]!r}"


def descriptions(table: TextTable, key: Column) -> int:
    """How many rows at the top describe the columns, as PubChem's and a row of units do."""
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
        if row and (PUBCHEM_TAG.fullmatch(row[0]) or (units and NO_KEY.fullmatch(cell))):
            count = number + 1
        elif any(row):
            break
    return count


def _delimited(path: Path, prepare: Callable[[str], str]) -> Iterator[HeaderCandidate]:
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
        blank = TextTable(path, mark, [], [], [])
        yield HeaderCandidate(blank, _first_line(top, number, mark), cells, below, rows_from)


def _cells(line: str, separator: str) -> list[str]:
    """Of one line, which may be only part of a row."""
    line = " ".join(line.split()) if separator == SPACES else line
    cells = next(csv.reader([line[: csv.field_size_limit()]], **_dialect(separator)))
    return [cell.strip().strip('"') for cell in cells]


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _first_line(lines: dict[int, str], number: int, separator: str) -> int:
    """Where a row begins: further up, if its first quote ends a cell with a line break."""
    earlier = [other for other, line in lines.items() if other < number and line.count('"')]
    while earlier and re.match(rf'[^"]*[^"{separator} ]"', lines[number]):
        number = earlier.pop()
    return number


def _text_rows(path: Path, text: str, separator: str, first: int) -> Rows:
    body = text.split("\n", first - 1)[-1]
    if separator == SPACES:
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    else:  # spaces after a closing quote would be an error to a strict reader
        body = re.sub(rf'" +(?=[{separator}]|$)', '"', body, flags=re.MULTILINE)
    reader, line = csv.reader(io.StringIO(body), strict=True, **_dialect(separator)), first
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def open_workbook(path: Path) -> Any:
    """Returns openpyxl's read-only view of a workbook, with formulas as their saved values."""
    from openpyxl import load_workbook

    content = io.BytesIO(read_bytes(path))
    with _reading_workbook(path):
        return load_workbook(content, read_only=True, data_only=True)


def _workbook(path: Path, wanted: str | None) -> Iterator[Iterator[HeaderCandidate]]:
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
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [list(map(_text, row)) for row in sheet.values]
        yield _of_cells(TextTable(path, "", [], [], [], f"sheet {sheet.title!r}, row"), rows, 1)


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            yield
    except Exception as error:  # a damaged file raises errors of zipfile, XML and openpyxl alike
        raise UserError(f"{path} is not an Excel workbook, or is damaged ({error}).") from None


def _parquet(path: Path) -> Iterator[HeaderCandidate]:
    """Lays the table out as `DataFrame.to_csv` would: an index comes first, and may lack a name."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(read_bytes(path))).read()
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path} is not a Parquet file, or is damaged ({error}).") from None
    # pandas stores an index of evenly spaced numbers as a description, not as a column.
    columns: list[tuple[str, Sequence[object]]] = [
        (str(level["name"]), numbers)
        for level in index
        if isinstance(level, dict) and level["name"] is not None
        if len(numbers := range(level["start"], level["stop"], level["step"])) == len(table)
    ]
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type) and column.type != pa.float64():
            # Widened directly, a single-precision 4.1 would be 4.099999904632568.
            column = column.cast(pa.string()).cast(pa.float64())
        columns.append(("" if UNNAMED_INDEX.fullmatch(name) else name, column.to_pylist()))
    leading = ["", *(level["name"] if isinstance(level, dict) else level for level in index)]
    columns.sort(key=lambda column: column[0] not in leading)
    rows = zip(*([name, *map(_text, cells)] for name, cells in columns), strict=True)
    return islice(_of_cells(TextTable(path, "", [], [], [], "row"), list(map(list, rows)), 0), 1)


def _text(value: object) -> str:
    """A whole number gives the same text whether it was stored as an integer or as a float."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return "" if value is None or value != value else str(value).strip()


def _of_cells(
    blank: TextTable, rows: list[list[str]], first_number: int
) -> Iterator[HeaderCandidate]:
    filled = [place for place, row in enumerate(rows) if any(row)]

    def rows_from(first: int) -> Rows:
        return enumerate(rows[first - first_number : filled[-1] + 1], first)

    for rank, place in enumerate(filled[:TOP_ROWS]):
        below = [rows[other] for other in filled[rank + 1 : rank + TOP_ROWS]]
        yield HeaderCandidate(blank, place + first_number, rows[place], below, rows_from)
