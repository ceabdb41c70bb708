"""Setting up the processes of the joblib launcher.

Joblib itself shares out the cores: it starts each worker with the thread limits of OpenMP (torch),
BLAS and Numba set to the number of cores over the number of workers.
"""

import functools
import multiprocessing
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

LOCK_FILE = "worker-{}.lock"


def prepare(sweep_dir: Path, use_gpu: bool) -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        _exit_with(parent.pid)
        if use_gpu:
            take_gpu(sweep_dir)


@functools.cache
def _exit_with(parent: int) -> None:
    """Workers of a killed sweep would otherwise train on, in the way of its next attempt."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # on Windows an orphan keeps its parent's id
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@functools.cache
def take_gpu(sweep_dir: Path) -> BaseFileLock | None:
    """Worker i sees only GPU i, modulo their number. The cache keeps its lock for life."""
    from ngnn.runtime.devices import visible_gpus  # imports torch

    if len(gpus := visible_gpus()) < 2:
        return None
    slot, lock = _claim_slot(sweep_dir)
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
    return lock


def _claim_slot(folder: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no living worker holds, and the lock that holds it."""
    slot = 0
    while True:
        lock = FileLock(folder / LOCK_FILE.format(slot), fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            slot += 1
        else:
            return slot, lock
