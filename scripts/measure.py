"""Time ngnn or plain PyG on one benchmark case, and print the figures as JSON.

Times are in seconds. `step` is an epoch's training pass divided by its steps, and `epoch` includes
the norms' statistics, the evaluation and the scores.
"""

import argparse
import json
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ngnn import data, ragged
from ngnn.batch.shapes import smallest_fitting
from ngnn.data.dataset import Dataset, Split
from ngnn.engine.epochs import RecordedEpochs
from ngnn.engine.interleaving import Turns, Work, run_alone, run_together
from ngnn.launch.checks import compose
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runtime.runtime import Runtime, threads
from ngnn.training.fold_setup import FoldSetup
from ngnn.training.job import TrainingJob
from ngnn.training.trainer import Trainer, batches_of_epochs
from scripts import floor

Figures = dict[str, Any]
LEAST_RUNS, ENOUGH_SECONDS = 3, 20.0
LEAST_SECONDS = {"cpu": 5.0, "cuda": 1.0}
PADDED_EPOCHS = 10
"""The warm-up epochs when the host pads batches, so that each shape is met before the timing."""
TOGETHER, EPOCHS_TOGETHER = 4, 10


@dataclass
class Stopwatch:
    device: torch.device
    least_seconds: float

    def once(self, work: Callable[[], object]) -> float:
        self._wait()
        start = time.perf_counter()
        work()
        self._wait()
        return time.perf_counter() - start

    def median(self, work: Callable[[], object], most: int = 10_000) -> float:
        """Return the median of a few runs: more if they are short, and fewer if they are long."""
        times = [self.once(work)]
        while len(times) < most and sum(times) < (
            ENOUGH_SECONDS if len(times) < LEAST_RUNS else self.least_seconds
        ):
            times.append(self.once(work))
        return median(times)

    def _wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()  # all streams


def setup_of(overrides: list[str], limit: int | None, scratch: Path) -> FoldSetup:
    """Return a job's setup for a random part of its graphs, with nothing of them cached."""
    config = compose(overrides)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    config = config.model_copy(update={"cache_dir": scratch, "output_dir": scratch / "run"})
    job = TrainingJob(config, dataset, Runtime.start(config.device, config.precision))
    chosen = np.sort(np.random.default_rng(0).permutation(len(dataset.y))[:limit])
    return narrowed(job.setup_for(min(job.splits)), chosen)


def narrowed(setup: FoldSetup, chosen: np.ndarray) -> FoldSetup:
    """Return a setup that trains on these graphs, and scores a quarter of them as 8:1:1 would."""
    whole, ids = setup.dataset, np.arange(len(chosen))
    part = Dataset(
        whole.name, whole.graphs.take(chosen), whole.y[chosen], whole.targets, whole.metric
    )
    return replace(setup, dataset=part, splits={0: Split(ids, ids[::8], ids[1::8])}, num_folds=1)


def first_batches(setup: FoldSetup) -> list[np.ndarray]:
    return next(batches_of_epochs(setup.splits[0].train, setup.config, 0))


def epoch(trainer: Trainer) -> Turns:
    return trainer.run_epoch(lambda fraction: None)


def warm_up(trainer: Trainer) -> None:
    """Compile the kernels, and record every shape that the trainer's schedule has."""
    if isinstance(epochs := trainer.epoch_runner(), RecordedEpochs):
        schedule = batches_of_epochs(trainer.train_ids, trainer.config, trainer.fold)
        batches = [batch for each in schedule for batch in each]
        lengths = epochs.packs.totals(epochs.packs.as_matrix(batches, epochs.rows))
        firsts = np.unique(smallest_fitting(lengths, epochs.shapes), return_index=True)[1]
        for first in firsts.repeat(2):  # a function is recorded at its second call
            run_alone(epochs.run([batches[first]], 0, lambda fraction: None))
    else:
        for _ in range(PADDED_EPOCHS if trainer.fast.padder else 1):
            run_alone(epoch(trainer))


def training(trainer: Trainer, steps: int, watch: Stopwatch) -> Figures:
    warm_up(trainer)
    untimed = trainer.epoch
    # The recorded shapes hold the batches of the configured epochs only.
    whole = watch.median(lambda: run_alone(epoch(trainer)), trainer.settings.epochs - untimed)
    return {"step": median(trainer.curves.epoch_seconds[untimed:]) / steps, "epoch": whole}


def together(setup: FoldSetup, steps: int, watch: Stopwatch) -> Figures:
    """Time several models that train at once, and return the wall-clock time per model."""
    trainers = [setup.new_trainer(0) for _ in range(TOGETHER)]
    epochs = min(EPOCHS_TOGETHER, setup.config.train.epochs)

    def repeated(trainer: Trainer, turns: int | None, finished: list[Trainer]) -> Turns:
        for _ in range(epochs):
            yield from islice(epoch(trainer), turns)
        finished.append(trainer)

    def run(turns: int | None) -> None:
        finished: list[Trainer] = []
        run_together(Work(repeated(each, turns, finished), 0) for each in trainers)
        if len(finished) < TOGETHER:
            raise MemoryError(f"{TOGETHER} models do not fit on the device together.")

    for trainer in trainers:
        warm_up(trainer)
    # A recorded epoch yields after each step, so stopping there leaves out its evaluation.
    passes = watch.median(partial(run, steps))
    whole = watch.median(partial(run, None), setup.config.train.epochs // epochs)
    count = TOGETHER * epochs
    return {"step_together": passes / count / steps, "epoch_together": whole / count}


def only_steps(setup: FoldSetup, watch: Stopwatch) -> Figures:
    keep_freed_memory(setup.config.engine.release_mb)
    figures = training(setup.new_trainer(0), len(first_batches(setup)), watch)
    return figures | setup.choose_paths().describe()


def ours(setup: FoldSetup, watch: Stopwatch) -> Figures:
    keep_freed_memory(setup.config.engine.release_mb)
    runtime, batches = setup.runtime, first_batches(setup)

    @torch.no_grad()
    def predict() -> Tensor:
        model, batcher = trainer.model.eval(), trainer.batcher
        order = ragged.batched(trainer.train_ids, trainer.settings.batch_size)
        with runtime.autocast():
            return torch.cat([model(batcher.batch(ids, False)).prediction for ids in order])

    with closing(setup.new_trainer(0)) as trainer:
        if runtime.device.type == "cuda":  # the checks of the first batch ran plain torch
            torch.cuda.reset_peak_memory_stats()
        figures: Figures = {"untrained": predict().flatten().tolist()}
        figures |= training(trainer, len(batches), watch)
        figures |= {"extraction": setup.preprocess_seconds, "inference": watch.median(predict)}
        figures["peak_gb"] = runtime.peak_memory_mb() / 1024
    fast = setup.choose_paths()
    if runtime.device.type == "cpu":
        seeded = [(ids, 0) for ids in batches]
        batching = watch.median(lambda: deque(fast.batches(seeded), 0), LEAST_RUNS)
        operations, peak = floor.operations(trainer, batches) / len(batches), floor.peak(runtime)
        figures |= {"batching": batching / len(batches), "floor": operations / peak}
        figures |= {"operations": operations, "peak_flops": peak}
    if fast.records and TOGETHER * fast.memory_fraction <= 1:
        figures |= together(setup, len(batches), watch)
    return figures | fast.describe()


def pyg(setup: FoldSetup, watch: Stopwatch) -> Figures:
    from scripts.baseline.training import PlainTrainer, extract  # PyG would add to our memory

    bags: list[Any] = []
    figures: Figures = {"extraction": watch.once(lambda: bags.extend(extract(setup)))}
    trainer, steps = PlainTrainer(setup, bags), len(first_batches(setup))

    def timed_epochs(suffix: str) -> Figures:
        passes: list[float] = []

        def whole_epoch() -> None:
            passes.append(watch.once(trainer.train))
            trainer.review()

        whole_epoch()
        whole = watch.median(whole_epoch)
        return {f"step{suffix}": median(passes[1:]) / steps, f"epoch{suffix}": whole}

    figures["untrained"] = trainer.predict().flatten().tolist()
    figures |= timed_epochs("") | {"inference": watch.median(trainer.predict)}
    figures["peak_gb"] = setup.runtime.peak_memory_mb() / 1024
    trainer.kept = {}
    return figures | timed_epochs("_kept")


SIDES = {"ours": ours, "pyg": pyg, "steps": only_steps}


def measure(side: str, overrides: list[str], limit: int | None, seconds: float | None) -> Figures:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        setup = setup_of(overrides, limit, Path(scratch))
        device = setup.runtime.device
        watch = Stopwatch(device, LEAST_SECONDS[device.type] if seconds is None else seconds)
        if side != "pyg":  # loading the compiled kernels is no part of the extraction's time
            narrowed(setup, np.arange(2)).new_trainer(0)
        # A job gives a small step fewer threads than there are.
        with threads(torch.get_num_threads() if side == "pyg" else setup.extract().threads()):
            figures = SIDES[side](setup, watch)
    return figures | {"graphs": len(setup.dataset.y), "environment": setup.runtime.describe()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=list(SIDES), help="`steps` times only our training")
    parser.add_argument("overrides", nargs="+")
    parser.add_argument("--graphs", type=int, help="use this many graphs, drawn at random")
    parser.add_argument("--seconds", type=float, help="repeat each timing for this long")
    given = parser.parse_args()
    print(json.dumps(measure(given.side, given.overrides, given.graphs, given.seconds)))
