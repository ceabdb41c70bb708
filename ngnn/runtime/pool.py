"""A pool of worker processes, each with its own threads, memory and GPU."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import numba
import torch

from ngnn.runtime import pool_worker
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.interruptions import ENDING_SIGNALS, before_signals
from ngnn.runtime.progress import Bar
from ngnn.runtime.workers import warn_killed

Item = TypeVar("Item")
SECONDS_TO_STOP = 10

log = logging.getLogger(__name__)


def start_method(threads: int) -> str:
    """Return "fork" where it is safe, since it saves importing torch, and otherwise "spawn".

    Threads do not survive a fork. Torch's OpenMP is harmless in a child with one thread, as in its
    data loaders. Numba's is not, once it has started.
    """
    safe = sys.platform == "linux" and threads == 1 and threading.active_count() == 1
    return "fork" if safe and not (torch.cuda.is_initialized() or _numba_started()) else "spawn"


def _numba_started() -> bool:
    try:
        return bool(numba.threading_layer())
    except ValueError:
        return False


def groups(items: Sequence[Item], allocations: Sequence[Allocation]) -> list[list[Item]]:
    """Group the items for `run`: one group per GPU worker, or one per item for CPU workers."""
    count = len(allocations) if allocations[0].gpu else len(items)
    return [list(items[first::count]) for first in range(count)]


def run(
    work: Callable[[Item], None],
    items: Sequence[Item],
    allocations: Sequence[Allocation],
    heading: Callable[[Item], str] = lambda item: "",
    listen: Callable[[Any], None] = lambda message: None,
) -> None:
    """Call a copy of `work` on each item, in a worker. The first error stops all workers.

    A killed worker is not replaced, so the caller must check afterwards what is unfinished.

    Args:
        work: A picklable function of one item.
        items: The items, which are handed out in order.
        allocations: The resources of each worker.
        heading: Returns the prefix for an item's lines of output.
        listen: Is called with each message that `work` sends through `pool_worker.post`.
    """
    waiting, said = deque(items), set()
    with _started(allocations) as workers:
        while workers:
            for pipe in wait(list(workers)):
                worker = workers[pipe]
                match message := worker.receive():
                    case None:
                        workers.pop(pipe).leave()
                    case pool_worker.Idle():
                        item = waiting.popleft() if waiting else None
                        worker.give(work, item, "" if item is None else heading(item))
                    case pool_worker.BarText(text):
                        worker.bar.set_description_str(text and worker.heading + text)
                    case logging.LogRecord():
                        message.msg = worker.heading + message.msg
                        if message.msg not in said:  # every worker logs the same checks
                            said.add(message.msg)
                            _show(message)
                    case Exception():
                        raise message
                    case _:
                        listen(message)


def _show(record: logging.LogRecord) -> None:
    with Bar.external_write_mode():
        logging.getLogger(record.name).handle(record)


@dataclass
class _Worker:
    pipe: Connection
    allocation: Allocation
    bar: Bar
    heading: str = ""
    began: bool = False
    dismissed: bool = False

    def receive(self) -> object:
        """Return the worker's next message, or None if its process has ended."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            return None

    def give(self, work: object, item: object, heading: str) -> None:
        messages = [item] if self.began else [work, item]
        self.heading, self.began, self.dismissed = heading, True, item is None
        with suppress(ConnectionError):  # the next `receive` finds that it has ended
            for message in messages:
                self.pipe.send(message)

    def leave(self) -> None:
        self.bar.set_description_str("")
        if self.dismissed:
            return
        with Bar.external_write_mode():
            if self.allocation.gpu and not self.began:
                log.warning(f"GPU {self.allocation.gpu} has no room for a worker, so fewer run.")
            else:
                warn_killed()


@contextmanager
def _started(allocations: Sequence[Allocation]) -> Iterator[dict[Any, _Worker]]:
    """Start the workers, yield them keyed by their pipes, and stop them afterwards."""
    context: Any = multiprocessing.get_context(start_method(allocations[0].threads or 1))
    level, pipes = log.getEffectiveLevel(), []
    processes: list[BaseProcess] = []
    with ExitStack() as stack:
        stack.callback(_stop, processes)
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # which the workers inherit
        try:
            for allocation in allocations:
                ours, theirs = context.Pipe()
                pipes.append(ours)
                with theirs:
                    arguments = theirs, allocation, level
                    process = context.Process(target=pool_worker.serve, args=arguments)
                    process.start()
                processes.append(process)
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
        # Stop the workers first, since an orphaned worker exits without saving a checkpoint.
        stack.enter_context(before_signals(ENDING_SIGNALS, lambda: _stop(processes)))
        yield {
            pipe: _Worker(pipe, allocation, stack.enter_context(Bar.line()))
            for pipe, allocation in zip(pipes, allocations, strict=True)
        }


def _stop(processes: Sequence[BaseProcess]) -> None:
    deadline = time.monotonic() + SECONDS_TO_STOP
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.kill()
            process.join()
