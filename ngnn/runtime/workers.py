"""Watches worker processes, whether `pool` or Hydra's joblib launcher started them.

A worker ends when its parent does, and sees one GPU. The work of a killed worker is tried again.
Joblib divides the cores itself, by setting the thread limits of OpenMP, BLAS and Numba.

Torch is imported only inside functions, so that commands such as `--help` start quickly.
"""

import functools
import itertools
import logging
import multiprocessing
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

LOCK_FILE = "worker-{}.lock"

log = logging.getLogger(__name__)


def watch_parent() -> bool:
    """End this process when its parent ends. Return False if it is not a worker.

    The workers of a killed command would otherwise train on, and block its next attempt.
    """
    if parent := multiprocessing.parent_process():
        _exit_with(parent.pid)
    return parent is not None


@functools.cache
def _exit_with(parent: int) -> None:
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # on Windows an orphan keeps its parent's id
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def use_gpu(gpu: str, memory_gb: float | None = None) -> bool:
    """Hide all GPUs but this one, before CUDA starts. Return whether it has `memory_gb` free."""
    import torch

    from ngnn.batch.memory import GB, budget

    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    try:
        return memory_gb is None or budget(None, torch.device("cuda", 0)) >= memory_gb * GB
    except RuntimeError:  # the GPU is full, or admits only one process
        return False


@functools.cache
def claim_gpu(sweep_dir: Path) -> BaseFileLock | None:
    """Assign the visible GPUs in turn to joblib's workers, which do not know their own numbers.

    A worker takes the lowest number whose lock file is free. The cache keeps that lock until the
    process ends.
    """
    from ngnn.runtime.devices import visible_gpus

    for slot in itertools.count() if len(gpus := visible_gpus()) > 1 else ():
        with suppress(Timeout):
            lock = FileLock(sweep_dir / LOCK_FILE.format(slot), fallback_to_soft=False)
            lock.acquire(blocking=False)
            use_gpu(gpus[slot % len(gpus)])
            return lock
    return None


def warn_killed() -> None:
    log.warning("A worker was killed. Its unfinished work will be tried again, on its own.")


def retry_groups(interrupted: list[int], waiting: list[int]) -> list[list[int]]:
    """Return the groups in which to launch jobs again, after a killed worker broke their pool.

    Each interrupted job runs alone, so that one that exhausts the memory fails no other job.
    """
    warn_killed()
    return [[job] for job in interrupted] + [waiting] * bool(waiting)
