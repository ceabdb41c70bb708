"""Prints a report to a terminal or a log."""

import re
from collections.abc import Iterator

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from ngnn.reporting.document import Document
from ngnn.reporting.grids import TEXT_COLUMNS, Cell, Table, with_protocols_below

LOG_WIDTH = 160
GAP = 2
WRAP_WIDTH = 28
"""A column of text may be wrapped down to this width. Numbers never wrap."""


def show(document: Document) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    console.print(_text(document.options.title, "bold underline"))
    for leaderboard, *details in document.chapters:
        _show_table(console, with_protocols_below(leaderboard), "bold cyan")
        for table in details:
            _show_table(console, table, "bold")
    console.print()
    for note in document.notes:
        console.print(_text(note, "dim"))


def _show_table(console: Console, table: Table, style: str) -> None:
    console.print()
    console.print(_text(table.title, style), _text(table.caption, "dim"), sep="  ")
    for index, columns in enumerate(_fitting_columns(table, console.width)):
        if index:
            console.print()
        console.print(_grid(table, columns))
    for note in table.notes:
        console.print(_text(note, "dim"))


def _fitting_columns(table: Table, available: int) -> Iterator[list[str]]:
    """Split the columns into groups that fit the width. Each group repeats the first column."""

    def width(name: str) -> int:
        texts = [name, *(line.get(name, Cell()).text for line in table.lines)]
        if name == first:
            texts = [*(f" {text}" for text in texts), *table.sections]
        longest = max(map(len, texts))
        return GAP + (min(longest, WRAP_WIDTH) if name in TEXT_COLUMNS else longest)

    first, *others = table.columns
    columns = [first]
    for name in others:
        if len(columns) > 1 and sum(map(width, [*columns, name])) > available:
            yield columns
            columns = [first]
        columns.append(name)
    yield columns


def _grid(table: Table, columns: list[str]) -> rich.table.Table:
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for name in columns:
        is_text = name in TEXT_COLUMNS
        grid.add_column(
            _text(name),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )
    for section, lines in table.sections.items():
        if section:
            grid.add_row(_text(section, "italic cyan"))
        for line in lines:
            method, *others = (line.get(name, Cell()).text for name in columns)
            grid.add_row(*map(_text, [f" {method}" if section else method, *others]))
    return grid


def _text(text: str, style: str = "") -> Text:
    """Wrap text so that Rich reads no markup in it, and blank out control characters."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style=style)
