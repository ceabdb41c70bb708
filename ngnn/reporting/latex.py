"""Renders a report as LaTeX floats that go into a paper as they are."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ngnn.reporting.document import Document
from ngnn.reporting.grids import TEXT_COLUMNS, Cell, Table, with_protocols_below
from ngnn.reporting.latex_text import escape

WRAP_LENGTH = 34
"""A cell of text with more characters than this is wrapped."""
MAX_LINES = 32
"""A float cannot break across pages, so a table with more lines than this continues in another."""
MAX_WIDTH = 115
"""A table that is wider than this many characters continues in another, to stay legible."""
MAX_NOTES = 1000
"""Notes with more characters than this follow their float as a paragraph, which can break."""
SCORES = "Scores are the mean ± sample standard deviation over folds and seeds."
BOLD = "The best test score of our GNNs is in bold."


def floats(document: Document) -> str:
    """Return the report's tables as LaTeX floats, to `\\input` into a paper."""
    title = document.options.title
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    blocks += [f"% {escape(note)}" for note in document.notes]
    named = [(_explained(document.overview), [title])] if document.overview else []
    for leaderboard, *details in document.chapters:
        named.append((_explained(with_protocols_below(leaderboard)), [title]))
        named += [(table, [title, leaderboard.title]) for table in details]

    uses: Counter[str] = Counter()
    for table, within in named:
        label = ":".join(["tab", *map(_slug, [*within, table.title])])
        heading = f"{', '.join(within)}: {table.title}"
        parts = [part for narrow in _by_columns(table) for part in _by_lines(narrow)]
        for part in parts:
            uses[label] += 1
            unique = label if uses[label] == 1 else f"{label}:{uses[label]}"
            rest = f". {table.caption}" if part is parts[0] else ", continued."
            notes = " ".join(table.notes) if part is parts[-1] else ""
            blocks.append("\n".join(_float(part, heading + rest, unique, notes)))
    return "\n\n".join(blocks) + "\n"


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower())) or "table"


def _explained(table: Table) -> Table:
    """Return a table of scores whose caption says how to read them."""
    cells = [cell for line in table.lines for cell in line.values()]
    spread, bold = any("±" in cell.text for cell in cells), any(cell.best for cell in cells)
    return replace(table, caption=" ".join([table.caption, *[SCORES] * spread, *[BOLD] * bold]))


def _by_columns(table: Table) -> Iterator[Table]:
    """Split a table into as few tables as are narrow enough. Each repeats the first column."""

    def width(name: str) -> int:
        texts = [name, *(line.get(name, Cell()).text for line in table.lines)]
        return min(max(map(len, texts)), WRAP_LENGTH) + 2

    first, *others = table.columns
    count = math.ceil(sum(map(width, others)) / (MAX_WIDTH - width(first)))
    if count < 2:
        yield table
        return
    size = math.ceil(len(others) / count)
    for start in range(0, len(others), size):
        part = Table(table.title)
        for section, lines in table.sections.items():
            for line in lines:
                cells = {name: line.get(name, Cell()) for name in others[start : start + size]}
                if any(cell.text for cell in cells.values()):
                    part.add({first: line[first]} | cells, section)
        yield part


def _by_lines(table: Table) -> list[Table]:
    """Split a table into tables that each fit a page."""
    parts, used = [Table(table.title)], 0
    for section, lines in table.sections.items():
        for line in lines:
            height = max(math.ceil(len(cell.text) / WRAP_LENGTH) for cell in line.values())
            if used and used + height > MAX_LINES:
                parts.append(Table(table.title))
                used = 0
            used += height + (section not in parts[-1].sections)
            parts[-1].add(line, section)
    return [part for part in parts if part.lines]


def _float(table: Table, caption: str, label: str, notes: str) -> Iterator[str]:
    columns = table.columns
    alignment = "".join("l" if name in TEXT_COLUMNS else "r" for name in columns)
    yield r"\begin{table}[!htbp]"
    yield r"\centering"
    yield rf"\caption{{{escape(caption, breakable=True)}}}"
    yield rf"\label{{{label}}}"
    yield r"\smallskip\small\setlength{\tabcolsep}{4pt}"
    # This shrinks a table that is too wide, and leaves a narrower one as it is.
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield " & ".join(_wrapped(name) for name in columns) + r" \\"
    for section, lines in table.sections.items():
        yield r"\midrule"
        if section:
            yield rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{escape(section)}}}}} \\"
        for line in lines:
            yield " & ".join(_cell(line.get(name, Cell())) for name in columns) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    text = escape(notes, breakable=True)
    if 0 < len(notes) <= MAX_NOTES:
        yield rf"\par\smallskip\raggedright\footnotesize {text}"
    yield r"\end{table}"
    if len(notes) > MAX_NOTES:
        yield rf"\par{{\raggedright\footnotesize Notes to Table~\ref{{{label}}}. {text}\par}}"


def _cell(cell: Cell) -> str:
    if cell.value is None:
        return _wrapped(cell.text)
    text = re.sub(r"^-", "$-$", escape(cell.text))
    return rf"\textbf{{\boldmath {text}}}" if cell.best else text


def _wrapped(text: str) -> str:
    if len(text) <= WRAP_LENGTH:
        text = escape(text)
        # After a rule, booktabs would read an opening parenthesis as an option.
        return f"{{}}{text}" if text.startswith("(") else text
    return (
        rf"\parbox[t]{{16em}}{{\raggedright\hangindent=1em {escape(text, breakable=True)}\strut}}"
    )
