"""What the host does for a GPU in one ZINC epoch, in batches of 128. It needs no GPU."""

import statistics
import time

import numpy as np
import torch

from ngnn import data, ragged
from ngnn.batch.feeding import Padded, Padder
from ngnn.batch.writer import Placement
from ngnn.cli import compose
from ngnn.config.blueprint import Blueprint
from ngnn.ops import forms, plain
from ngnn.ops.cpu.process import keep_freed_memory

RECIPES = ["zinc100k/ds", "zinc100k/dss"]
RECIPES += [f"zinc500k/{name}" for name in ("nested", "ds", "dss", "sun", "sswl")]
BATCH_SIZE = 128


def measure(recipe: str) -> str:
    config = compose([f"experiment={recipe}", "engine.memory_gb=80"])
    dataset, blueprint = (
        data.load(config.dataset, config.data_dir, config.cache_dir),
        Blueprint(config),
    )
    graphs, place = dataset.graphs, Placement(torch.device("meta"), torch.float32)
    model = blueprint.model(graphs.summary, 1)
    batcher = blueprint.batcher(graphs, graphs.summary, model, place)
    batcher.prepare(config.cache_dir)
    padder = Padder(batcher, BATCH_SIZE)
    seconds, megabytes, shapes = [], [], set()
    rows = real = 0
    assert dataset.given_split is not None
    for ids in ragged.batched(
        np.random.default_rng(1).permutation(dataset.given_split.train), BATCH_SIZE
    ):
        start = time.perf_counter()
        batch = padder.pack(ids, 0)
        seconds.append(time.perf_counter() - start)
        assert isinstance(batch, Padded), "a batch fits no shape"
        shapes.add(batch.shape)
        megabytes.append(len(batch.buffer.bytes) / 1e6)
        dims = [batch.bag.block(depth).neighbours.target.num_groups for depth in range(model.depth)]
        rows, real = rows + sum(map(batch.buffer.padded, dims)), real + sum(dims)
    cells = f"{1e3 * statistics.median(seconds):.1f}", f"{statistics.median(megabytes):.1f}"
    return f"| `{recipe}` | {' | '.join(cells)} | {len(shapes)} | {rows / real - 1:.0%} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    forms.KERNELS["meta"] = plain  # so that its batches are laid out as a GPU's are
    print("| Recipe | Host, ms | Copy, MB | Shapes | Padding |\n|---|--:|--:|--:|--:|")
    for each in RECIPES:
        print(measure(each), flush=True)
