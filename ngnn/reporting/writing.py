"""Builds a report from records, and writes it in every format."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from ngnn.errors import UserError
from ngnn.files import write_text
from ngnn.output_folder import OutputFolder
from ngnn.reporting import formats, html, latex, pdf_figures, spreadsheet, terminal
from ngnn.reporting.boards import build_boards
from ngnn.reporting.document import Document
from ngnn.reporting.records import Missing, gather
from ngnn.runs.records import Record
from ngnn.settings.reports import ReportSettings
from ngnn.settings.training import WandbSettings

FORMATS = {
    "report.md": formats.markdown,
    "report.tex": latex.floats,
    "report.csv": spreadsheet.csv_text,
    "report.html": html.page,
}


def write_report(
    options: ReportSettings,
    missing: Sequence[Missing] = (),
    wandb: WandbSettings | None = None,
    claimed: bool = False,
) -> None:
    """Report on the records below `options.folders`, in the terminal and in `options.output`.

    A missing run keeps its row, visibly empty, and its command is listed below the leaderboard.
    Pass `claimed=True` if the caller has already checked that existing reports may be replaced.
    """
    folder = OutputFolder(options.output, "report.output")
    if not claimed:
        folder.claim(FORMATS)
    document = build_report(options, missing)
    figures = pdf_figures.FigureFolder(options.output)
    drawings = pdf_figures.drawings_of(document.boards)
    if not claimed:
        figures.claim(drawings)
    terminal.show(document)
    try:
        for name, render in FORMATS.items():
            if claimed:
                write_text(options.output / name, render(document))
            else:
                folder.write_text(name, render(document))
        figures.write(drawings)
    except OSError as error:
        raise UserError(
            f"report.output={options.output} cannot be written ({error}). Choose another folder."
        ) from error
    print(f"Wrote {', '.join(FORMATS)} to {options.output}")
    if drawings:
        print(f"Wrote {len(drawings)} PDF figures to {figures.folder.path}")
    if wandb and wandb.mode != "disabled":
        spreadsheet.log_to_wandb(document, wandb)


def build_report(options: ReportSettings, missing: Sequence[Missing] = ()) -> Document:
    found = gather(options.folders)
    if not (found.records or found.failures or missing):
        folders = ", ".join(map(str, options.folders))
        advice = "Train a model first, or name other folders: report.folders=[path/to/runs]."
        raise UserError(
            "\n".join([f"No run was found below {folders}. {advice}", *found.unreadable])
        )
    _check_search(options.search, found.records)
    holes = _merge(found.failures, missing)
    boards = build_boards(found.records, holes, options)
    return Document(options, boards, found.unreadable, found.folders)


def _check_search(keys: list[str], records: list[Record]) -> None:
    known = {key for record in records for key in record.settings}
    # A plain GNN's settings have no policy.hops, but its config does.
    for record in records:
        sections = {name: part for name, part in record.config.items() if isinstance(part, dict)}
        known |= {f"{name}.{key}" for name, part in sections.items() for key in part}
    for key in keys:
        if records and key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            advice = f"Did you mean {close[0]}?" if close else "Name a key such as gnn.layers."
            raise UserError(f"report.search names {key}, which no run has. {advice}")


def _merge(failures: list[Missing], missing: Sequence[Missing]) -> list[Missing]:
    """Combine failed and expected runs. A run that is both keeps its error and its command."""
    holes = list(missing)
    for failure in failures:
        for index, hole in enumerate(holes):
            if (hole.settings, hole.budget) == (failure.settings, failure.budget):
                holes[index] = replace(failure, command=hole.command)
                break
        else:
            holes.append(failure)
    return holes
