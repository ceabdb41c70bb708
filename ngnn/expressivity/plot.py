"""The plot of the regular-graph simulation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ngnn.expressivity.simulation import LEVELS, Collisions
from ngnn.files import atomic


def draw(cells: Sequence[Collisions], graphs: int, degree: int, path: Path) -> None:
    from matplotlib.figure import Figure

    sizes, depths = sorted({cell.nodes for cell in cells}), sorted({cell.hops for cell in cells})
    span = np.array([sizes[0] / 1.4, sizes[-1] * 1.4])
    bound = np.log(span) / np.log(degree - 1)
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, level in zip(panels, LEVELS, strict=True):
        _, nodes, hops, rate, _ = zip(*(c for c in cells if c.level == level), strict=True)
        dots = panel.scatter(
            nodes, hops, s=190, c=rate, cmap="Greys", vmin=0, vmax=1, edgecolors="0.6", lw=0.6
        )
        panel.plot(span, bound, "--", color="tab:blue", label="h = log n / log(r − 1)")
        panel.plot(span, bound / 2, "--", color="tab:red", label="h = ½ log n / log(r − 1)")
        panel.set(xscale="log", xlim=span, ylim=(0.4, depths[-1] + 0.6), yticks=depths)
        panel.set(title=f"Pairs of {level}s", xlabel="Nodes per graph, n")
        panel.set_xticks(sizes, map(str, sizes))
        panel.minorticks_off()
    panels[0].set_ylabel("Hops, h")
    figure.colorbar(dots, ax=panels, label="Fraction of pairs that collide")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(f"An untrained one-layer Nested GIN on {graphs} random {degree}-regular graphs")
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=130, metadata={"Software": None})
