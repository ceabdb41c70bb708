"""Estimates a fold's time and memory, to choose its threads and how many folds run at once."""

import math
import multiprocessing
import threading
from dataclasses import dataclass

import numpy as np
import psutil
import torch

from ngnn.batch.batcher import Batcher
from ngnn.batch.memory import GB, budget
from ngnn.engine import norm_statistics
from ngnn.engine.evaluation import KEPT_BYTES, eval_batch_size
from ngnn.runs import sources
from ngnn.runtime import allocations, devices, pool
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config

# A step's size is the number of values that it keeps for its backward pass.
VALUES_PER_THREAD = 2e6
VALUES_PER_THREAD_AMONG_FOLDS = 32e6
"""The limit is higher with several folds, since a spare core is better spent on another fold."""

SECONDS_PER_LAYER = 1.5e-3
SECONDS_PER_VALUE = {"cpu": 4e-9, "cuda": 1e-10}
SECONDS_TO_START = {"fork": 1.0, "spawn": 6.0}

HEADROOM = 1.5
CUDA_CONTEXT_BYTES = GB


def cores() -> int:
    """Return the number of usable cores, within `OMP_NUM_THREADS` and a container's quota."""
    import joblib

    return min(torch.get_num_threads(), joblib.cpu_count())


def may_start_workers(config: Config, runtime: Runtime) -> bool:
    alone = allocations.held.get() is None and runtime.processes.size == 1
    able = threading.current_thread() is threading.main_thread()
    able &= not multiprocessing.current_process().daemon
    named = sources.targets(config) | sources.scoring_targets(config)
    named |= sources.update_targets(config)
    able &= not any(map(sources.is_in_script, named))  # workers cannot import it
    return alone and able and config.train.at_a_time != 1 and torch.get_num_threads() > 1


@dataclass
class Workload:
    """Estimates what one fold of a job costs, from the batches that its batcher would build."""

    config: Config
    batcher: Batcher
    num_folds: int
    """The number of folds in the whole split, including those that this job does not run."""
    _values: float | None = None

    def threads(self) -> int:
        """Return a fold's thread count.

        It changes the order of sums, so it must not depend on the seed or on what else is running.
        """
        if self._device.type != "cpu" or torch.get_num_threads() == 1:
            return torch.get_num_threads()
        unit = VALUES_PER_THREAD_AMONG_FOLDS if self.num_folds > 1 else VALUES_PER_THREAD
        return int(np.clip(self._step_values() // unit, 1, torch.get_num_threads()))

    def plan_workers(self, tasks: int, folds: int, graphs: int) -> list[Allocation]:
        """Return each worker's threads, memory and GPU, or no worker to run in this process.

        Each GPU gets one worker, which trains its models together.

        Args:
            tasks: The number of folds or jobs that can be handed out.
            folds: The number of folds that these tasks train in all.
            graphs: The number of training examples in a fold.
        """
        on_cpu = self._device.type == "cpu"
        gpus = [] if on_cpu else devices.gpus_like(self._device)
        if len(gpus) == 1:
            return []
        most = cores() // self.threads() if on_cpu else min(cores(), len(gpus))
        seconds, batch_bytes = folds * self._fold_seconds(graphs), 0.0
        for count in range(min(most, tasks, self.config.train.at_a_time or tasks), 1, -1):
            threads = self.threads() if on_cpu else max(cores() // count, 1)
            start = SECONDS_TO_START[pool.start_method(threads)]
            if seconds * (1 - math.ceil(tasks / count) / tasks) < start:
                break
            batch_bytes = batch_bytes or self._largest_batch_bytes()
            if gb := self._worker_budget(count, batch_bytes) / GB:
                return [Allocation(threads, gb, gpus[i] if gpus else None) for i in range(count)]
        return []

    def _worker_budget(self, workers: int, batch_bytes: float) -> float:
        """Return each worker's memory budget in bytes, or 0 if it is too small.

        A budget that cuts a batch into pieces is too small, since that would change the results.
        """
        process = psutil.Process().memory_info().rss + min(batch_bytes, 2 * KEPT_BYTES)
        if (host := budget(None, torch.device("cpu")) - workers * process) <= 0:
            return 0
        if self._device.type != "cpu":  # a worker's own CUDA context comes out of its GPU
            given = self.config.engine.memory_gb
            return given * GB if given else budget(None, self._device) - 2 * CUDA_CONTEXT_BYTES
        room = min(host, (self.config.engine.memory_gb or math.inf) * GB) / workers
        return room if room >= HEADROOM * batch_bytes else 0

    def _fold_seconds(self, graphs: int) -> float:
        train = self.config.train
        in_a_step = self.batcher.examples_in(train.batch_size)
        steps = train.epochs * (train.batches_per_epoch or math.ceil(graphs / in_a_step))
        arithmetic = self._step_values() * SECONDS_PER_VALUE[self._device.type]
        return steps * (SECONDS_PER_LAYER * self.batcher.needs.depth + arithmetic / self.threads())

    def _items(self) -> np.ndarray:
        """Return the graphs that the run uses or, for a single network, its nodes."""
        store, count = self.batcher.store, len(self.batcher.item_sizes)
        return store.used if count == len(store.graphs) else np.arange(count)

    def _step_values(self) -> float:
        """Return the size of a typical step. It is measured once, so all folds get one value."""
        if self._values is None:
            ids = np.random.default_rng(0).permutation(self._items())
            ids = self.batcher.examples_of(ids[: self.config.train.batch_size])
            self._values = self.batcher.size(ids, True)[0] * self.batcher.needs.footprint.values
        return self._values

    def _largest_batch_bytes(self) -> float:
        """Return the bytes that a training or evaluation batch of the largest graphs needs."""
        train, batcher, items = self.config.train, self.batcher, self._items()
        largest = items[np.argsort(batcher.item_sizes[items])[::-1]]
        evaluated = eval_batch_size(train)
        if train.norm_statistics == "reestimated":
            evaluated = max(evaluated, norm_statistics.SAMPLE_SIZE)
        return max(
            batcher.size(batcher.examples_of(largest[:size]), training)[1]
            for size, training in ((train.batch_size, True), (evaluated, False))
        )

    @property
    def _device(self) -> torch.device:
        return self.batcher.place.device
