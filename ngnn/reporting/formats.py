"""Renders a report as Markdown and as LaTeX."""

import re
from collections.abc import Iterable, Iterator

from ngnn.reporting.document import Document
from ngnn.reporting.grids import TEXT_COLUMNS, Table, with_protocols_below

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or \\ would read them as options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        "·": r"$\cdot$",
        "₀": r"$_0$",
        "²": r"$^2$",
        "³": r"$^3$",
        "–": "--",
    }
)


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


def latex(document: Document) -> str:
    """Return the tables as LaTeX floats, to `\\input` into a paper."""
    tables = [document.overview] if document.overview else []
    blocks = [r"% Needs \usepackage{booktabs,adjustbox}."]
    blocks += [f"% {_latex_text(note)}" for note in document.notes]
    title = document.options.title
    blocks += ["\n".join(_latex_table(table, title)) for table in tables]
    for leaderboard, *details in document.chapters:
        blocks.append("\n".join(_latex_table(with_protocols_below(leaderboard), title)))
        blocks += ["\n".join(_latex_table(t, f"{title}, {leaderboard.title}")) for t in details]
    return "\n\n".join(blocks) + "\n"


def _latex_table(table: Table, context: str) -> Iterator[str]:
    def row(texts: Iterable[str]) -> str:
        return " & ".join(map(_latex_text, texts)) + r" \\"

    alignment = "".join("l" if name in TEXT_COLUMNS else "r" for name in table.columns)
    yield r"\begin{table}[!htbp]"
    yield r"\centering"
    yield rf"\caption{{{_latex_text(f'{context}: {table.title}. {table.caption}')}}}"
    yield r"\smallskip"
    yield r"\begin{adjustbox}{max width=\linewidth}"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield row(table.columns)
    for section, lines in table.sections.items():
        yield r"\midrule"
        if section:
            yield rf"\multicolumn{{{len(alignment)}}}{{l}}{{\emph{{{_latex_text(section)}}}}} \\"
        yield from (row(cell.text for cell in table.cells(line)) for line in lines)
    yield r"\bottomrule"
    yield r"\end{tabular}"
    yield r"\end{adjustbox}"
    if table.notes:
        yield rf"\par\smallskip\raggedright\footnotesize {_latex_text(' '.join(table.notes))}"
    yield r"\end{table}"


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)
