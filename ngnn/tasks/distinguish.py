"""`task=distinguish`: group the graphs that a model's exact colour refinement cannot tell apart."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ngnn import data
from ngnn.config.model_builder import ModelBuilder
from ngnn.expressivity import pairs, separation
from ngnn.reporting import rows
from ngnn.reporting.formats import code_span, markdown_grid
from ngnn.runs.lab import LabResult, ResultFile, describe
from ngnn.settings.root import Config

SHOWN = 8

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    separation.check(config)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    file, graphs = ResultFile(config, dataset), dataset.graphs
    if config.dataset.reader == "sr25" and dataset.given_split:  # each split has the same graphs
        graphs = graphs.take(dataset.given_split.train)
    if config.distinguish.limit:
        graphs = graphs.take(np.arange(len(graphs))[: config.distinguish.limit])

    start = time.process_time()
    classes = separation.classify(config, graphs)
    sizes = np.bincount(classes)
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])
    result = {
        "refinement": separation.name(config),
        "method": ModelBuilder(config).method,
        "dataset": describe(dataset, len(graphs)),
        "cpu_seconds": round(time.process_time() - start, 2),
        "num_classes": len(sizes),
        "num_colliding_pairs": int((sizes * (sizes - 1) // 2).sum()),
        "collisions": [group.tolist() for group in members if len(group) > 1],
    }
    if dataset.groups is not None:
        apart = classes[:-1:2] != classes[1::2]
        result["num_pairs"] = len(apart)
        result["separated"] = pairs.tally(np.flatnonzero(apart).tolist(), config.dataset)
        result["unseparated_pairs"] = np.flatnonzero(~apart).tolist()
    file.write(result)
    _print(result)
    log.info(f"Wrote {file.path}")


def summarise(results: Mapping[Path, LabResult], folder: Path) -> str:
    """Return a Markdown table of class counts, with models as rows and data sets as columns."""
    by_method: dict[str, list[LabResult]] = {}
    for result in results.values():
        settings = result["settings"]
        ego = [key for key in ("policy.hops", "policy.distances") if settings.get(key)]
        method = f"{result['method']} {rows.describe(settings, ego)}"
        by_method.setdefault(method, []).append(result)
    classes: dict[str, dict[str, str]] = {}
    for method, same_name in by_method.items():
        models = [
            {key: value for key, value in each["settings"].items() if not key.startswith("dataset")}
            for each in same_name
        ]
        for result, variant in zip(same_name, rows.variants(models), strict=True):
            data_set = "{name}, of {num_graphs:,}".format(**result["dataset"])
            line = classes.setdefault(code_span(f"{method} {variant}"), {})
            line[code_span(data_set)] = f"{result['num_classes']:,}"
    columns = sorted({data_set for line in classes.values() for data_set in line})
    grid = [[model, *(line.get(name, "") for name in columns)] for model, line in classes.items()]
    return markdown_grid(["Classes", *columns], sorted(grid))


def _print(result: LabResult) -> None:
    dataset, collisions = result["dataset"], result["collisions"]
    log.info(
        f"{result['refinement']}, for {result['method']}, on {dataset['name']}. "
        f"Graphs: {dataset['num_graphs']:,}. Classes: {result['num_classes']:,}."
    )
    if "separated" in result:
        counts = ", ".join(f"{kind} {count}" for kind, count in result["separated"].items())
        log.info(f"Separated, of {result['num_pairs']} pairs: {counts}")
    elif collisions:
        log.info("Graphs that collide, counted from 0:")
        for group in collisions[:SHOWN]:
            log.info(f"  {', '.join(map(str, group[:SHOWN]))}{_rest(group)}")
        if rest := _rest(collisions):
            log.info(f" {rest} such classes")


def _rest(items: list) -> str:
    return f" and {len(items) - SHOWN:,} more" if len(items) > SHOWN else ""
