"""Renders a report as Markdown."""

import re
from collections.abc import Iterable

from ngnn.reporting.document import Document
from ngnn.reporting.grids import TEXT_COLUMNS, Table


def markdown(document: Document) -> str:
    blocks = [f"# {markdown_text(document.options.title)}", *map(markdown_text, document.notes)]
    if document.overview:
        blocks += _markdown_table(document.overview, "##")
    for leaderboard, *details in document.chapters:
        blocks += _markdown_table(leaderboard, "##")
        for table in details:
            blocks += _markdown_table(table, "###")
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_grid(header: list[str], rows: Iterable[list[str]]) -> str:
    """Return a Markdown table. The cells must be escaped already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def code_span(value: object) -> str:
    """Format a value as inline code, so that none of its characters act as Markdown."""
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return "" if value is None else "`{}`".format(text.replace("`", "'").replace("|", r"\|"))


def _markdown_table(table: Table, heading: str) -> list[str]:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rows = [
        row(map(markdown_text, table.columns)),
        row(":--" if name in TEXT_COLUMNS else "--:" for name in table.columns),
    ]
    for section, lines in table.sections.items():
        if section:
            rows.append(row([f"**{markdown_text(section)}**"] + [""] * (len(table.columns) - 1)))
        rows += [row(markdown_text(cell.text) for cell in table.cells(line)) for line in lines]
    return [
        f"{heading} {markdown_text(table.title)}",
        markdown_text(table.caption),
        "\n".join(rows),
        "\n".join(f"- {markdown_text(note)}" for note in table.notes),
    ]


def markdown_text(text: str) -> str:
    # An underscore inside a word starts no emphasis, so keys such as train.batch_size stay legible.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
