"""Trains several models at once on one GPU, by letting them take turns to launch their kernels."""

import logging
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

import torch

from ngnn.runtime.interruptions import ResumePoint

log = logging.getLogger(__name__)

T = TypeVar("T")
MOST_AT_ONCE = 10
SECONDS_BETWEEN_POLLS = 5e-5

Turns = Generator[bool, None, None]
"""A generator that yields when other work may take a turn: True if it is waiting for the device."""


class Work(NamedTuple):
    turns: Turns
    memory_fraction: float
    """The fraction of the device's free memory that this work was measured to need."""


def run_alone(turns: Generator[bool, None, T]) -> T:
    """Run one generator to its end, and return its return value."""
    results = []

    def keeping_result() -> Turns:
        results.append((yield from turns))

    run_together([Work(keeping_result(), 1)])
    return results[0]


def run_together(works: Iterable[Work], most: int | None = None) -> None:
    """Interleave as many works as fit in memory, up to `most`. The first error stops them all.

    Work that runs out of memory beside other work is dropped, and fewer run from then on. The
    caller must check afterwards what is unfinished.
    """
    waiting, most = iter(works), most or MOST_AT_ONCE
    active: list[Work] = []
    with ResumePoint.all_written_on_signals(), ExitStack() as stack:
        following = next(waiting, None)
        while following or active:
            while following and (not active or _fit([*active, following], most)):
                stack.callback(following.turns.close)
                active.append(following)
                following = next(waiting, None)
            idle = True
            for work in list(active):
                try:
                    idle &= next(work.turns)
                except StopIteration:
                    active.remove(work)
                except torch.OutOfMemoryError:
                    if len(active) == 1:
                        raise
                    active.remove(work)
                    most = len(active)
                    log.warning(f"The GPU ran out of memory, so only {most} models train at once.")
            if idle and active:
                time.sleep(SECONDS_BETWEEN_POLLS)


def _fit(works: list[Work], most: int) -> bool:
    return len(works) <= most and sum(work.memory_fraction for work in works) <= 1
