"""The report in a terminal or a log."""

import re

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from ngnn.reporting.document import Document
from ngnn.reporting.tables import TEXT_COLUMNS, Table

LOG_WIDTH = 200


def show(document: Document) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    console.print(_text(document.options.title, "bold underline"))
    for leaderboard, *details in document.chapters:
        _show_table(console, leaderboard, "bold cyan")
        for table in details:
            _show_table(console, table, "bold")
    console.print()
    for note in document.notes:
        console.print(_text(note, "dim"))


def _show_table(console: Console, table: Table, style: str) -> None:
    columns, notes = table.columns, list(table.notes)
    # A terminal is narrow, so protocols move below the table, numbered if there are several.
    protocols = list(
        dict.fromkeys(line["Protocol"].text for line in table.lines if "Protocol" in line)
    )
    marks = {text: str(n) for n, text in enumerate(filter(None, protocols), start=1)}
    if len(marks) == 1:
        columns.remove("Protocol")
        notes.insert(0, f"Protocol: {next(iter(marks))}.")
    elif marks:
        notes.insert(0, "Protocol " + "; ".join(f"{n}: {text}" for text, n in marks.items()) + ".")

    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for name in columns:
        grid.add_column(
            _text(name), justify="left" if name in TEXT_COLUMNS else "right", overflow="fold"
        )
    for section, lines in table.sections.items():
        if section:
            grid.add_row(_text(section, "italic cyan"))
        for line in lines:
            texts = {name: cell.text for name, cell in line.items()}
            texts["Protocol"] = marks.get(texts.get("Protocol", ""), "")
            texts["Method"] = " " * bool(section) + texts["Method"]
            grid.add_row(*(_text(texts.get(name, "")) for name in columns))

    console.print()
    console.print(_text(table.title, style), _text(table.caption, "dim"), sep="  ")
    console.print(grid)
    for note in notes:
        console.print(_text(note, "dim"))


def _text(text: str, style: str = "") -> Text:
    """Text that is neither markup nor a control sequence."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style=style)
