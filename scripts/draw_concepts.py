"""Draw docs/rows.svg, the picture of the worked example in docs/concepts.md."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ngnn import ragged
from ngnn.bags import EgoPlus, Reads
from ngnn.bags.classes import Classifier
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction
from ngnn.data.graphs import Features, Graphs

PICTURE = Path(__file__).parents[1] / "docs" / "rows.svg"
NODES, DEPTHS = "abc", 3
COLOURS = ("#f3c9a5", "#b9d4ec", "#c5e3b8", "#e0c8ea")


def copies_and_rows() -> tuple[Copies, list[np.ndarray]]:
    """Return the bag of the path a - b - c, and each copy's row at each depth."""
    edges = np.array([[0, 1, 1, 2], [1, 0, 2, 1]])
    graphs = Graphs.from_edges(np.array([3]), edges, Features.of(3), Features.of(4))
    whole, extraction = Copies.of(graphs), Extraction(EgoPlus(1), labels=frozenset({"root"}))
    copies = extraction.extract(whole, extraction.slots(whole))
    return copies, [Classifier(graphs, Reads(), d).classify(copies)[1] for d in range(DEPTHS)]


def figure() -> Figure:
    copies, rows_by_depth = copies_and_rows()
    subgraph = ragged.owners(copies.ptr)
    x, is_root = np.array([0, 2.7, 5.4])[subgraph] + copies.node, copies.node == subgraph
    drawn = Figure(figsize=(8.4, 3.8))
    axes = drawn.add_axes((0, 0, 1, 1), xlim=(-2.1, 13.2), ylim=(-4.2, 1.7))
    axes.set_axis_off()
    for s, root in enumerate(NODES):
        _text(axes, x[subgraph == s].mean(), 1.25, f"subgraph of {root}")
    for at, node in zip(x, copies.node, strict=True):
        _text(axes, at, 0.65, NODES[node], style="italic")
    _text(axes, 10.95, 1.25, "rows, and the copies in each")
    for depth, rows in enumerate(rows_by_depth):
        y = -1.6 * depth
        _text(axes, -1.25, y, f"depth {depth}")
        for s in range(len(NODES)):
            axes.plot(x[subgraph == s], [y] * (subgraph == s).sum(), color="#444", zorder=0)
        for at, row, root in zip(x, rows, is_root, strict=True):
            _row(axes, at, y, row, "o", 3 if root else 1)
        _arrow(axes, (8.1, y), (8.8, y))
        for row, size in enumerate(np.bincount(rows)):
            _row(axes, 9.45 + row, y, row, "s", 1)
            _text(axes, 9.45 + row, y - 0.55, f"×{size}")
        if depth:
            _arrow(axes, (-1.25, y + 1.35), (-1.25, y + 0.3))
            _text(axes, -0.4, y + 0.82, f"block({depth - 1})", family="monospace", size=9)
    return drawn


def _text(axes: Axes, x: float, y: float, text: str, **style: str | int) -> None:
    axes.text(x, y, text, ha="center", va="center", color="#333", fontdict=style)


def _row(axes: Axes, x: float, y: float, row: int, marker: str, border: int) -> None:
    axes.scatter(x, y, 480, COLOURS[row], marker=marker, edgecolors="#333", linewidths=border)
    _text(axes, x, y - 0.02, str(row))


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": "#888"})


if __name__ == "__main__":
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ngnn"}):
        figure().savefig(PICTURE, metadata={"Date": None})
