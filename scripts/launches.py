"""Count the kernels that a recorded training step launches on a GPU, and the bytes that they move.

It needs no GPU. A step includes its collation, its loss and its update. The bytes are those of all
the tensors that each kernel is given, so they count passes over the rows and know of no cache.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
from torch.utils._python_dispatch import _disable_current_modes

from ngnn.batch import collation
from ngnn.cli import compose
from ngnn.engine import epochs
from ngnn.engine.fast_paths import FastPaths
from ngnn.ops import forms, triton
from ngnn.training.workbench import Workbench
from scripts.benchmark import CASES, table
from scripts.launch_counter import LaunchCounter
from scripts.measure import bench_of


def count(bench: Workbench) -> LaunchCounter:
    """Count a recorded step on a batch of all the bench's training graphs."""
    counter, collate, ids = LaunchCounter(), collation.collate, bench.splits[0].train

    def collate_twice(*arguments: Any) -> None:
        collate(*arguments)
        with _disable_current_modes(), patch.object(forms, "KERNELS", {}):
            collate(*arguments)  # torch's operators need true indices

    with (
        patch.object(forms, "KERNELS", {"cpu": triton}),
        patch.object(collation, "collate", collate_twice),
        patch.multiple(epochs, Recorder=MagicMock(), Recorded=lambda function, *others: function),
        counter.skipping_triton(),
    ):
        fast = FastPaths(bench._batcher.packed(np.sort(ids), None), bench.config.engine)
        fast.records = True
        trainer = bench._trainer(0, bench._new_model(0), fast, bench.runtime)
        steps = epochs.RecordedEpochs(trainer, [[ids, ids]]).run([ids, ids], 0, lambda share: None)
        next(steps)  # the first step also sets up the optimiser
        counter.launches.clear()
        counter.bytes.clear()
        with counter:
            next(steps)
    return counter


def count_case(overrides: list[str]) -> LaunchCounter:
    """Count a step on one batch of random graphs."""
    overrides = [*overrides, "device=cpu", "engine.resident=true"]
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return count(bench_of(overrides, compose(overrides).train.batch_size, Path(scratch)))


def cells(launches: int, moved: int) -> dict[str, str]:
    return {"Launches": f"{launches:,}", "MB": f"{moved / 1e6:,.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for every case, such as gnn.width=128")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--kernels", action="store_true", help="also list each case's kernels")
    arguments = parser.parse_args()
    totals = {}
    for case in (CASES[name] for name in arguments.cases):
        counter = count_case([*case.overrides.split(), *arguments.overrides])
        totals[case.title] = cells(counter.launches.total(), counter.bytes.total())
        if arguments.kernels:
            kernels = counter.launches.most_common()
            rows = {name: cells(launches, counter.bytes[name]) for name, launches in kernels}
            print(table(case.title, rows), flush=True)
    print(table("Training step", totals))


if __name__ == "__main__":
    main()
