"""What a fold takes, and so how many threads it gets and how many folds run at a time."""

import math
import multiprocessing
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import psutil
import torch

from ngnn.batch.batcher import Batcher
from ngnn.batch.memory import GB, budget
from ngnn.engine import norm_statistics
from ngnn.engine.evaluation import KEPT_BYTES
from ngnn.runs import sources
from ngnn.runtime import allocations, devices, pool
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config

# A step's size is the number of values that it keeps for its backward pass.
VALUES_FOR_A_THREAD = 2e6
VALUES_FOR_A_THREAD_AMONG_FOLDS = 32e6
"""More, since a core does more for another fold than for a step that is this small."""

SECONDS_FOR_A_LAYER = 1.5e-3
SECONDS_FOR_A_VALUE = {"cpu": 4e-9, "cuda": 1e-10}
SECONDS_TO_START = {"fork": 1.0, "spawn": 6.0}

HEADROOM = 1.5
CUDA_CONTEXT_BYTES = GB


def cores() -> int:
    """Return the usable cores. Torch heeds `OMP_NUM_THREADS`, and joblib a container's quota."""
    import joblib

    return min(torch.get_num_threads(), joblib.cpu_count())


def may_start_workers(config: Config, runtime: Runtime) -> bool:
    alone = allocations.held.get() is None and runtime.processes.size == 1
    able = threading.current_thread() is threading.main_thread()
    able &= not multiprocessing.current_process().daemon
    able &= not any(map(sources.is_in_script, sources.targets(config)))  # no worker can import it
    return alone and able and config.train.at_a_time != 1 and torch.get_num_threads() > 1


@dataclass(frozen=True)
class Workload:
    config: Config
    batcher: Batcher
    num_folds: int
    """The number of folds in the whole split, whichever of them are asked for."""

    @property
    def threads(self) -> int:
        """A fold's threads. They change its sums, so the seed and other work have no say."""
        if self._device.type != "cpu" or torch.get_num_threads() == 1:
            return torch.get_num_threads()
        unit = VALUES_FOR_A_THREAD_AMONG_FOLDS if self.num_folds > 1 else VALUES_FOR_A_THREAD
        return int(np.clip(self._step_values // unit, 1, torch.get_num_threads()))

    def shares(self, tasks: int, folds: int, graphs: int) -> list[Allocation]:
        """Return a share for each worker, or none if these tasks are best done in this process.

        A GPU gets one worker, which trains its models together. In all they train `folds`
        folds, each on `graphs` graphs.
        """
        on_cpu = self._device.type == "cpu"
        gpus = [] if on_cpu else devices.gpus_like(self._device)
        if len(gpus) == 1:
            return []
        most = cores() // self.threads if on_cpu else min(cores(), len(gpus))
        seconds = folds * self._fold_seconds(graphs)
        for count in range(min(most, tasks, self.config.train.at_a_time or tasks), 1, -1):
            threads = self.threads if on_cpu else max(cores() // count, 1)
            start = SECONDS_TO_START[pool.start_method(threads)]
            if seconds * (1 - math.ceil(tasks / count) / tasks) < start:
                break
            if room := self._room(count):
                return [
                    Allocation(threads, room / GB, gpus[i] if gpus else None) for i in range(count)
                ]
        return []

    def _room(self, workers: int) -> float:
        """Return each worker's bytes for a step; 0 if a batch might be cut, which changes sums."""
        process = psutil.Process().memory_info().rss + min(self._most_bytes, 2 * KEPT_BYTES)
        if (host := budget(None, torch.device("cpu")) - workers * process) <= 0:
            return 0
        if self._device.type != "cpu":  # a worker's own CUDA context comes out of its GPU
            given = self.config.engine.memory_gb
            return given * GB if given else budget(None, self._device) - 2 * CUDA_CONTEXT_BYTES
        room = min(host, (self.config.engine.memory_gb or math.inf) * GB) / workers
        return room if room >= HEADROOM * self._most_bytes else 0

    def _fold_seconds(self, graphs: int) -> float:
        train = self.config.train
        in_a_step = self.batcher.examples_in(train.batch_size)
        steps = train.epochs * (train.batches_per_epoch or math.ceil(graphs / in_a_step))
        arithmetic = self._step_values * SECONDS_FOR_A_VALUE[self._device.type] / self.threads
        return steps * (SECONDS_FOR_A_LAYER * self.batcher.needs.depth + arithmetic)

    @cached_property
    def _items(self) -> np.ndarray:
        """The items that the run may use. Those of a single graph are its nodes."""
        store, count = self.batcher.store, len(self.batcher.item_sizes)
        return store.used if count == len(store.graphs) else np.arange(count)

    @cached_property
    def _step_values(self) -> float:
        ids = np.random.default_rng(0).permutation(self._items)
        ids = self.batcher.examples_of(ids[: self.config.train.batch_size])
        rows, _ = self.batcher.size(ids, training=True)
        return rows * self.batcher.needs.footprint.values

    @cached_property
    def _most_bytes(self) -> float:
        """The bytes of a training or an evaluation batch of the largest graphs."""
        train, batcher = self.config.train, self.batcher
        largest = self._items[np.argsort(batcher.item_sizes[self._items])[::-1]]
        evaluated = train.eval_batch_size or 4 * train.batch_size
        if train.norm_statistics == "reestimated":
            evaluated = max(evaluated, norm_statistics.SAMPLE_SIZE)
        return max(
            batcher.size(batcher.examples_of(largest[:size]), training)[1]
            for size, training in ((train.batch_size, True), (evaluated, False))
        )

    @property
    def _device(self) -> torch.device:
        return self.batcher.place.device
