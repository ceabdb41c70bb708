"""The code that runs inside a pool's worker. Its logs and errors are sent to the parent."""

import logging
import pickle
import signal
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import torch

from ngnn.runtime import allocations, workers

_parent: Connection | None = None
_sending = threading.Lock()


class Idle:
    """The message that asks the parent for an item. The answer is None when no item is left."""


@dataclass(frozen=True)
class BarText:
    text: str


def inside() -> bool:
    return _parent is not None


def post(message: object) -> None:
    assert _parent is not None
    with _sending:
        _parent.send(message)


def serve(parent: Connection, allocation: allocations.Allocation, log_level: int) -> None:
    global _parent
    _parent = parent
    workers.watch_parent()
    _log_through_parent(log_level)
    torch.set_num_threads(allocation.threads or 1)
    if allocation.gpu and not workers.use_gpu(allocation.gpu, allocation.memory_gb or 0):
        return
    with suppress(KeyboardInterrupt, EOFError, ConnectionError), allocations.holding(allocation):
        # Ctrl-C is left to the parent, which then interrupts its workers this way.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            _work_for(parent)
        except Exception as error:
            post(_portable(error))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _work_for(parent: Connection) -> None:
    post(Idle())
    work = parent.recv()
    while (item := parent.recv()) is not None:
        work(item)
        post(Idle())


def _log_through_parent(level: int) -> None:
    queue: Any = SimpleNamespace(put_nowait=post)
    logger = logging.getLogger("ngnn")
    logger.handlers, logger.propagate = [QueueHandler(queue)], False
    logger.setLevel(level)


def _portable(error: Exception) -> Exception:
    """Return a picklable copy of the error, with the traceback as a note since pickle drops it."""
    try:
        sent = pickle.loads(pickle.dumps(error))
    except Exception:
        sent = RuntimeError(f"{type(error).__name__}: {error}")
    sent.add_note(f"In a worker:\n{''.join(traceback.format_exception(error))}")
    return sent
