"""Tables in files: delimited text, Excel workbooks and Parquet, any of them gzipped."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ngnn.data.labels import MISSING
from ngnn.data.text import (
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

Rows = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class Start:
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


def starts(path: Path, prepare: Callable[[str], str] = str) -> list[Start]:
    """From the top down. Those that split at `SPACES` come last, since any title has spaces.

    `prepare` may rewrite the lines of a text file first.
    """
    reader = {".xlsx": _workbook, ".xlsm": _workbook, ".parquet": _parquet, ".pq": _parquet}
    found = list(reader.get(suffix(path), partial(_delimited, prepare=prepare))(path))
    if not found:
        raise UserError(f"{path} is empty.")
    return found


def headed(candidates: Sequence[Start], key: str) -> Start | None:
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


def first_row(candidates: Sequence[Start]) -> str:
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


def _delimited(path: Path, prepare: Callable[[str], str]) -> Iterator[Start]:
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
        yield Start(blank, _first_line(top, number, mark), cells, below, rows_from)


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


def _workbook(path: Path) -> Iterator[Start]:
    from openpyxl import load_workbook

    content, sheets = io.BytesIO(read_bytes(path)), {}
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            for sheet in load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                sheets[sheet.title] = [list(map(_text, row)) for row in sheet.values]
    except Exception as error:  # a damaged file raises errors of zipfile, XML and openpyxl alike
        raise UserError(f"{path} is not an Excel workbook, or is damaged ({error}).") from None
    for title, rows in sheets.items():
        yield from _of_cells(TextTable(path, "", [], [], [], f"sheet {title!r}, row"), rows, 1)


def _parquet(path: Path) -> Iterator[Start]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(read_bytes(path))).read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a Parquet file, or is damaged ({error}).") from None
    # As a Python float, a single-precision 4.1 would be 4.099999904632568.
    columns = [c.cast(pa.string()) if pa.types.is_floating(c.type) else c for c in table.columns]
    rows = zip(*(map(_text, column.to_pylist()) for column in columns), strict=True)
    blank = TextTable(path, "", [], [], [], "row")
    return islice(_of_cells(blank, [table.column_names, *map(list, rows)], 0), 1)


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _of_cells(blank: TextTable, rows: list[list[str]], first_number: int) -> Iterator[Start]:
    filled = [place for place, row in enumerate(rows) if any(row)]

    def rows_from(first: int) -> Rows:
        return enumerate(rows[first - first_number : filled[-1] + 1], first)

    for rank, place in enumerate(filled[:TOP_ROWS]):
        below = [rows[other] for other in filled[rank + 1 : rank + TOP_ROWS]]
        yield Start(blank, place + first_number, rows[place], below, rows_from)
