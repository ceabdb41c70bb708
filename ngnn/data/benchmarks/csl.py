"""Circular skip link graphs: node i is joined to i ± 1 and i ± skip, and the skip is the class."""

from pathlib import Path

import numpy as np

from ngnn.data.dataset import Dataset, Target
from ngnn.data.joining import join, relabelled
from ngnn.settings.data import DatasetSettings

NODES = 41
SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)
GRAPHS_PER_SKIP = 15


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    ring = np.arange(NODES)
    edges = [np.stack([np.tile(ring, 2), np.r_[ring + 1, ring + skip] % NODES]) for skip in SKIPS]
    classes = np.repeat(np.arange(len(SKIPS)), GRAPHS_PER_SKIP)
    originals = join([NODES] * len(SKIPS), edges).graphs()
    graphs = relabelled(originals.take(classes), np.random.RandomState(0))
    target = Target("skip", tuple(map(str, SKIPS)))
    return Dataset("csl", graphs, classes[:, None].astype(np.float64), (target,), "accuracy")
