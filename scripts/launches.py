"""Count the kernels that a recorded training step launches on a GPU, and the bytes that they move.

It needs no GPU. A step includes its collation, its loss and its update. The bytes are those of all
the tensors that each kernel is given, so they count passes over the rows and ignore caches.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import MagicMock, patch

from torch.utils._python_dispatch import _disable_current_modes

from ngnn.batch import collation
from ngnn.engine import epochs
from ngnn.engine.fast_paths import FastPaths
from ngnn.ops import forms, triton
from ngnn.training.fold_setup import FoldSetup
from scripts.benchmark import CASES, Case, table
from scripts.launch_counter import LaunchCounter
from scripts.measure import first_batches, setup_of


def count(setup: FoldSetup) -> LaunchCounter:
    """Count a recorded step on the setup's first batch. All its training graphs are packed."""
    counter, collate, ids = LaunchCounter(), collation.collate, first_batches(setup)[0]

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
        packed = setup.extract().batcher.packed(setup.splits[0].train, None)
        fast = FastPaths(packed, setup.config.engine)
        assert fast.batcher.packs is not None
        fast.records, counter.ignored = True, fast.batcher.packs.data
        trainer = setup._trainer(0, setup._new_model(0), fast, setup.runtime)
        steps = epochs.RecordedEpochs(trainer, [[ids, ids]]).run(
            [ids, ids], 0, lambda fraction: None
        )
        next(steps)  # the first step also sets up the optimiser
        counter.launches.clear()
        counter.bytes.clear()
        with counter:
            next(steps)
    return counter


def count_case(case: Case, overrides: list[str]) -> LaunchCounter:
    """Count a step on the graphs that the benchmark takes on a GPU."""
    overrides = [*case.overrides.split(), *overrides, "device=cpu", "engine.resident=true"]
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return count(setup_of(overrides, case.gpu_graphs or case.graphs, Path(scratch)))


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
        counter = count_case(case, arguments.overrides)
        totals[case.title] = cells(counter.launches.total(), counter.bytes.total())
        if arguments.kernels:
            kernels = counter.launches.most_common()
            rows = {name: cells(launches, counter.bytes[name]) for name, launches in kernels}
            print(table(case.title, rows), flush=True)
    print(table("Training step", totals))


if __name__ == "__main__":
    main()
