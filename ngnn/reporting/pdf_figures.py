"""Draws each leaderboard's costs and learning curves as PDF figures for a paper."""

from __future__ import annotations

import logging
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ngnn.output_folder import OutputFolder, refuse_to_replace
from ngnn.reporting import html, plots
from ngnn.reporting.boards import Board

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

log = logging.getLogger(__name__)

FOLDER = "figures"
COSTS = {"time": "Seconds per epoch", "memory": "Peak memory (MiB)", "parameters": "Parameters"}
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c"
MARKERS = "os^DvPX<>pd"
"""The numbers of markers and colours are coprime, so 88 rows differ in one or the other."""
DASHES = "-", "--", "-.", ":"
PAPER_STYLE = {
    "pdf.fonttype": 42,  # TrueType, because publishers reject matplotlib's default, Type 3
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.borderaxespad": 0,
    "legend.handlelength": 2.5,
    "axes.axisbelow": True,
    "grid.linewidth": 0.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], "black"),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right"], False),
    "axes.edgecolor": "black",
}
# In inches. The width is that of the text in a paper with one column.
WIDTH, LEFT, RIGHT, TOP, BELOW_AXES, LEGEND_LINE = 5.5, 0.65, 0.15, 0.1, 0.45, 0.135
LABEL_CHARACTERS = 44

Drawing = Callable[[], list["Figure"]]
"""A function that draws the pages of one PDF file."""


@dataclass(frozen=True)
class Series:
    """Holds what the figures show of one row of a leaderboard."""

    rank: int
    """The row's position, which gives it the same colour and marker in every figure."""
    label: str
    test: float | None
    std: float
    costs: dict[str, float | None]
    curves: dict[str, list[tuple[int, float]]]

    @property
    def colour(self) -> str:
        return COLOURS[self.rank % len(COLOURS)]


@dataclass(frozen=True)
class FigureFolder:
    """Holds a report's PDF figures, in a subfolder that may also hold a user's files."""

    report: Path

    @property
    def folder(self) -> OutputFolder:
        return OutputFolder(self.report / FOLDER, "report.output")

    def claim(self, names: Collection[str]) -> None:
        """Raise a `UserError` if a user's file is in the way of the named figures."""
        if names and not self.folder.path.is_dir():
            refuse_to_replace([self.folder.path], self.folder.key)
        self.folder.claim(names)

    def write(self, drawings: dict[str, Drawing]) -> None:
        """Write the figures, and delete those of an earlier report that this one lacks."""
        for name, draw in drawings.items():
            with self.folder.writing(name) as scratch:
                _save(draw, scratch, name)
        self.remove(but=drawings)

    def remove(self, but: Collection[str] = ()) -> None:
        """Delete the figures that a report wrote, unless the user has edited them."""
        found = [
            p.name for kind in (*COSTS, "curves") for p in self.folder.path.glob(f"*-{kind}.pdf")
        ]
        self.folder.remove(name for name in found if name not in but)


def drawings_of(boards: Sequence[Board]) -> dict[str, Drawing]:
    """Return a function that draws each figure for which there are data, by the file's name."""
    drawings: dict[str, Drawing] = {}
    for board, stem in zip(boards, _stems(boards), strict=True):
        if not (charts := html.charts_of(board)):
            continue
        rows, metric = list(_rows(board, charts["series"])), charts["metric"]
        for cost in COSTS:
            if shown := [row for row in rows if row.costs[cost] and row.test is not None]:
                drawings[f"{stem}-{cost}.pdf"] = partial(_against_cost, shown, cost, metric)
        if shown := [row for row in rows if row.curves.get("train_loss")]:
            drawings[f"{stem}-curves.pdf"] = partial(_learning_curves, shown, metric)
    return drawings


def _stems(boards: Sequence[Board]) -> list[str]:
    """Return a distinct start of a file name for each board, which LaTeX can read as it is."""
    stems: list[str] = []
    for board in boards:
        base = re.sub(r"[^a-z0-9_]+", "-", board.title.lower())[:80].strip("-") or "data"
        stem, number = base, 1
        while stem in stems:
            number += 1
            stem = f"{base}-{number}"
        stems.append(stem)
    return stems


def _rows(board: Board, of_page: Sequence[dict[str, Any] | None]) -> Iterator[Series]:
    """Yield the series of the HTML page's charts, with the costs that the page does not plot."""
    pairs = zip(board.entries, of_page, strict=True)
    finished = [(entry.row.result, own) for entry, own in pairs if entry.row.result and own]
    for rank, (result, own) in enumerate(finished):
        costs = {
            "time": own["seconds"],
            "memory": max(record.peak_memory_mb or 0 for record in result.records),
            "parameters": max(record.num_parameters for record in result.records),
        }
        label = textwrap.fill(_printable(own["label"]), LABEL_CHARACTERS)
        yield Series(rank, label, own["test"], own["std"], costs, own["curves"])


def _against_cost(rows: Sequence[Series], cost: str, metric: str) -> list[Figure]:
    from matplotlib.figure import Figure

    height = 2.6
    figure = Figure(figsize=(WIDTH, TOP + height + BELOW_AXES + _legend_height(rows)))
    axes = _add_axes(figure, LEFT, WIDTH - LEFT - RIGHT, height)
    axes.set(xlabel=COSTS[cost], ylabel=_printable(f"Test {_in_sentence(metric)}"))
    xs, handles = [row.costs[cost] or 0 for row in rows], []
    for x, row in zip(xs, rows, strict=True):
        y, marker = row.test or 0, MARKERS[row.rank % len(MARKERS)]
        if row.std:
            axes.plot([x, x], [y - row.std, y + row.std], color=row.colour, lw=0.8, alpha=0.6)
        handles += axes.plot(x, y, marker, color=row.colour, ms=6, mec="white", mew=0.4, zorder=3)
    _choose_scale(axes, "x", xs)
    _add_legend(figure, handles, rows, TOP + height + BELOW_AXES)
    return [figure]


def _learning_curves(rows: Sequence[Series], metric: str) -> list[Figure]:
    """Draw the learning curves, starting a new page whenever the colours would repeat."""
    pages = groupby(rows, lambda row: row.rank // len(COLOURS))
    return [_page_of_curves(list(shown), rows, metric) for _, shown in pages]


def _page_of_curves(shown: Sequence[Series], rows: Sequence[Series], metric: str) -> Figure:
    """Draw the training loss beside the validation score, on vertical axes that fit all `rows`."""
    from matplotlib.figure import Figure

    height, width = 1.9, WIDTH / 2 - LEFT - RIGHT
    figure = Figure(figsize=(WIDTH, TOP + height + BELOW_AXES + _legend_height(shown)))
    panels = {"train_loss": "Training loss", "valid_score": f"Validation {_in_sentence(metric)}"}
    for column, (curve, title) in enumerate(panels.items()):
        axes = _add_axes(figure, LEFT + column * WIDTH / 2, width, height)
        axes.set(xlabel="Epoch", ylabel=textwrap.fill(_printable(title), 32))
        axes.locator_params(axis="x", integer=True, nbins=5, min_n_ticks=1)
        for row in shown:
            points = row.curves.get(curve, [])
            axes.plot(
                [epoch for epoch, _ in points],
                [value for _, value in points],
                color=row.colour,
                linestyle=DASHES[row.rank % len(DASHES)],
                linewidth=1,
                marker="." if len(points) == 1 else "",
            )
        if values := [value for row in rows for _, value in row.curves.get(curve, [])]:
            axes.update_datalim([(1, min(values)), (1, max(values))], updatex=False)
            if "%" not in title:
                _choose_scale(axes, "y", values)
    _add_legend(figure, list(figure.axes[0].lines), shown, TOP + height + BELOW_AXES)
    return figure


def _add_axes(figure: Figure, left: float, width: float, height: float) -> Axes:
    """Add axes at the top of a figure. All lengths are in inches."""
    full = figure.get_figheight()
    return figure.add_axes((left / WIDTH, 1 - (TOP + height) / full, width / WIDTH, height / full))


def _choose_scale(axes: Axes, name: str, values: Sequence[float]) -> None:
    """Make an axis logarithmic if its values span a wide range, and label it in plain numbers."""
    from matplotlib.ticker import LogLocator, NullLocator

    axis = axes.xaxis if name == "x" else axes.yaxis
    if min(values) > 0 and (ratio := max(values) / min(values)) > 20:
        axes.set(**{f"{name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1,) if ratio > 500 else (1, 2, 5), numticks=12))
        axis.set_minor_locator(NullLocator())
    else:
        axes.locator_params(axis="x" if name == "x" else "y", nbins=6)
    axis.set_major_formatter(lambda value, _: f"{round(value, 12):,.9g}")


def _legend_height(rows: Sequence[Series]) -> float:
    lines = [row.label.count("\n") + 1.3 for row in rows]
    half = math.ceil(len(rows) / 2)
    return LEGEND_LINE * max(sum(lines[:half]), sum(lines[half:]))


def _add_legend(figure: Figure, handles: list[Line2D], rows: Sequence[Series], top: float) -> None:
    anchor = 0.5, 1 - top / figure.get_figheight()
    legend = figure.legend(
        handles, ["row"] * len(rows), loc="upper center", bbox_to_anchor=anchor, ncols=2
    )
    # The labels are set afterwards, because matplotlib may drop one that starts with `_`.
    for text, row in zip(legend.get_texts(), rows, strict=True):
        text.set_text(row.label)


def _in_sentence(metric: str) -> str:
    """Return a metric's name without its initial capital, unless it is an acronym or a name."""
    return re.sub(r"^(Accuracy|Average|Balanced|Error)", lambda found: found[0].lower(), metric)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _save(draw: Drawing, path: Path, name: str) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it logs every table of every font
    with plots.style(PAPER_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        # Without a date, the same records give the same bytes.
        with PdfPages(path, metadata={"CreationDate": None}) as pdf:
            for page in draw():
                pdf.savefig(page, bbox_inches="tight")
    if any("Glyph" in str(warning.message) for warning in caught):
        log.warning(f"{name} shows boxes for characters that its font, DejaVu Sans, lacks.")
