"""Plots for reports. `SquarePlot.figure` builds a matplotlib figure, and `inline_svg` saves one.

Matplotlib is slow to import, so it is imported only when something is drawn.
"""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.dom import minidom

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY, LIGHT_GREY = "#2458b3", "#e8891c", "#5b6472", "#e3e6eb"
LINE_COLOURS = BLUE, ORANGE, "#e0453a", "#3ca951", "#a463f2", "#22a6b3"
PAGE_COLOURS = {BLUE: "var(--accent)", GREY: "var(--muted)", LIGHT_GREY: "var(--rule)"}
"""The variables of page.css that replace these colours in a page, which has a dark mode."""
STYLE = {
    "text.parse_math": False,  # a `$` in a user's label is just a character
    "svg.fonttype": "none",  # text stays text, which can be searched and selected
    "svg.hashsalt": "ngnn",  # element ids would otherwise be random
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["grid.color", "axes.edgecolor"], LIGHT_GREY),
    **dict.fromkeys(["xtick.bottom", "ytick.left", "legend.frameon"], False),
}


class Dot(NamedTuple):
    x: float
    y: float
    tooltip: str
    bound: int
    """1 if the true x is above this x, -1 if it is below, and 0 if this x is exact."""


@dataclass
class SquarePlot:
    """Holds the content of a plot whose two axes have the same limits."""

    title: str
    x_label: str
    y_label: str
    limits: tuple[float, float] = (0, 1)
    guide: tuple[float, float] | None = None
    """The heights of a dashed reference line at the left edge and at the right edge."""
    dots: list[Dot] = field(default_factory=list)
    lines: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """The x and y values of each class's curve, by the name of the class."""

    def figure(self) -> Figure:
        """Build the figure, without the title, which belongs in its caption."""
        from matplotlib.figure import Figure

        with style():
            figure = Figure(figsize=(5, 4.7), layout="constrained")
            axes = figure.add_subplot(aspect="equal")
            axes.set(xlim=self.limits, ylim=self.limits, xlabel=self.x_label, ylabel=self.y_label)
            if self.guide:
                axes.plot(self.limits, self.guide, "--", color=GREY, linewidth=0.8)
            for bound, dots in groupby(self._dots_as_drawn(), lambda dot: dot.bound):
                x, y, *_ = zip(*dots, strict=True)
                colour, alpha = (ORANGE, 1) if bound else (BLUE, 0.45)
                axes.plot(x, y, "<o>"[bound + 1], color=colour, alpha=alpha, ms=4.5, mew=0)
            for colour, (name, (xs, ys)) in zip(LINE_COLOURS, self.lines.items(), strict=False):
                axes.plot(xs, ys, color=colour, label=f"Class {name}")
            if self.lines:
                axes.legend(loc="lower right")
        return figure

    def svg(self) -> str:
        return inline_svg(self.figure(), [dot.tooltip for dot in self._dots_as_drawn()])

    def _dots_as_drawn(self) -> list[Dot]:
        finite = (dot for dot in self.dots if np.isfinite(dot.x + dot.y))
        return sorted(finite, key=lambda dot: dot.bound)


def style(changes: Mapping[str, Any] | None = None) -> AbstractContextManager[None]:
    """Return the context in which to build and save figures. It ignores the user's matplotlibrc."""
    import matplotlib.style

    return matplotlib.style.context(["default", STYLE, dict(changes or {})])


def inline_svg(figure: Figure, tooltips: Sequence[str] = ()) -> str:
    """Return a figure as an `<svg>` element for a page that includes page.css.

    `tooltips` has a text for each of the figure's markers, in the order in which they are drawn.
    """
    buffer, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    text = re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", " ", buffer.getvalue())  # not valid in XML
    document = minidom.parseString(text)
    for marker, tooltip in zip(document.getElementsByTagName("use"), tooltips, strict=False):
        title = marker.appendChild(document.createElement("title"))
        title.appendChild(document.createTextNode(tooltip))
    for element in document.getElementsByTagName("*"):
        if css := element.getAttribute("style"):
            css = re.sub(r"#\w+", lambda found: PAGE_COLOURS.get(found[0], found[0]), css)
            element.setAttribute("style", css)
    return document.getElementsByTagName("svg")[0].toxml()
