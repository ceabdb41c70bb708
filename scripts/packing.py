"""Measure the time and memory to pack a data set for a GPU, and the padding of its batches.

It needs no GPU. The padding is that of the first fold's seeded batches over all their epochs, as a
fraction of the real rows that the layers compute.
"""

import argparse
import time

import joblib
import numpy as np
import torch

from ngnn import data
from ngnn.batch.packs import Packs
from ngnn.batch.shapes import smallest_fitting
from ngnn.batch.writer import Placement
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import splits
from ngnn.engine.epochs import shapes_of
from ngnn.engine.objective import count_outputs
from ngnn.engine.preparation import prepare
from ngnn.launch.checks import compose
from ngnn.ops import forms, plain
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runtime.runtime import threads
from ngnn.scoring.held_out import training_ids
from ngnn.training.trainer import batches_of_epochs

LARGE = ("nested", "ds", "dss", "sun", "sswl", "sswl_plus", "hymn", "i2", "n2")
RECIPES = ["zinc100k/ds", "zinc100k/dss", *(f"zinc500k/{name}" for name in LARGE), "ngnn/molhiv"]
HEADER = """\
| Recipe | Graphs | One core, ms a graph | All cores, ms a graph | KB a graph | MB in all \
| Shapes | Padding |
|---|--:|--:|--:|--:|--:|--:|--:|"""


def padding(packs: Packs, epochs: list[list[np.ndarray]], depth: int) -> tuple[int, float]:
    """Return the number of shapes, and the padding of the layers' rows."""
    shapes, places, _ = shapes_of(packs, epochs)
    real = np.concatenate([packs.totals(packs.as_matrix(batches, places)) for batches in epochs])
    padded, layers = shapes[smallest_fitting(real, shapes)], packs.layout.layer_rows(depth)
    return len(shapes), padded[:, layers].sum() / real[:, layers].sum() - 1


def measure(recipe: str, limit: int | None) -> str:
    overrides = [f"experiment={recipe}", "engine.memory_gb=80"]
    config = compose([*overrides, *([f"train.limit={limit}"] if limit else [])])
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    graphs, num_outputs = dataset.graphs, count_outputs(dataset.targets, config.train)
    builder = ModelBuilder(config).fitted(graphs.summary, num_outputs)
    place = Placement(torch.device("meta"), torch.float32)
    _, batcher = prepare(builder, num_outputs, graphs, graphs.summary, place, config.cache_dir)
    fold, split = next(iter(splits.folds(dataset, config.split).items()))
    trained = training_ids(dataset, split, config.train)
    ids = trained if limit else np.arange(len(graphs))

    batcher.packed(ids[:32], None)  # loads the compiled kernels
    cells = [f"`{recipe}`", f"{len(ids):,}"]
    for cores in (1, joblib.cpu_count()):
        with threads(cores):
            start = time.perf_counter()
            packs = batcher.packed(ids, None).packs
            cells.append(f"{1e3 * (time.perf_counter() - start) / len(ids):.2f}")
    assert packs is not None
    epochs = list(batches_of_epochs(trained, config, fold))
    size, (shapes, padded) = packs.data.nbytes, padding(packs, epochs, batcher.needs.depth)
    cells += [f"{size / len(ids) / 1e3:.1f}", f"{size / 1e6:,.0f}", str(shapes), f"{padded:.1%}"]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--graphs", type=int, help="pack only this many of the training graphs")
    arguments = parser.parse_args()
    keep_freed_memory()
    forms.KERNELS["meta"] = plain  # so that its packs have inverses, as a GPU's do
    print(HEADER)
    for each in arguments.recipes:
        print(measure(each, arguments.graphs), flush=True)
