"""`task=simulate`: measure how often an untrained Nested GIN confuses random regular graphs."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

from ngnn.expressivity import plot
from ngnn.expressivity.simulation import LEVELS, Collisions, simulate
from ngnn.reporting.formats import markdown_grid
from ngnn.runs.lab import LabResult, ResultFile
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config

PLOT = "figure3.png"

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    settings, file, start = config.simulate, ResultFile(config, beside=[PLOT]), time.process_time()
    runtime = Runtime.start("cpu", "float64")
    cells: list[Collisions] = []
    for nodes in sorted(set(settings.sizes)):
        log.info(f"{settings.graphs} graphs of {nodes} nodes")
        cells += simulate(settings, nodes, config.seed)
    differing = [cell for cell in cells if cell.network != cell.oracle]
    plot.draw(cells, settings.graphs, settings.degree, file.folder / PLOT)
    file.write(
        {
            "environment": runtime.describe(),
            "cpu_seconds": round(time.process_time() - start, 1),
            "peak_memory_mb": round(runtime.peak_memory_mb()),
            "num_cells": len(cells),
            "num_equal_to_oracle": len(cells) - len(differing),
            "cells": [cell._asdict() for cell in cells],
        }
    )
    for cell in differing:
        log.warning(f"The network differs from the oracle: {cell}")
    log.info(f"{len(cells) - len(differing)} of {len(cells)} collision rates equal the oracle's.")
    log.info(f"Wrote {PLOT} and {file.path.name} to {file.folder}")


def summarise(results: Mapping[Path, LabResult], folder: Path) -> str:
    """Redraw each result's plot, and return Markdown with the plots and their numbers."""
    sections = []
    for place, result in results.items():
        cells, settings = [Collisions(**cell) for cell in result["cells"]], result["settings"]
        plot.draw(cells, settings["simulate.graphs"], settings["simulate.degree"], place / PLOT)
        sections.append(f"![Collisions]({(place / PLOT).relative_to(folder).as_posix()})")
        depths = [f"h = {hops}" for hops in range(1, settings["simulate.max_hops"] + 1)]
        for level in LEVELS:
            rows: dict[int, list[str]] = {}
            for cell in cells:
                if cell.level == level:
                    rows.setdefault(cell.nodes, [str(cell.nodes)]).append(f"{cell.network:.3f}")
            sections.append(f"The fraction of pairs of {level}s that collide:")
            sections.append(markdown_grid(["n", *depths], list(rows.values())))
    return "\n\n".join(sections)
