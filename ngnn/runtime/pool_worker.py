"""The inside of one of the pool's processes. All that it has to say goes through its parent."""

import logging
import multiprocessing
import os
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

from ngnn.batch.memory import GB, budget
from ngnn.runtime import allocations

_parent: Connection | None = None
_sending = threading.Lock()


class Idle:
    """Asks for an item. The answer is the item, or None."""


@dataclass(frozen=True)
class BarText:
    text: str


def inside() -> bool:
    return _parent is not None


def post(message: object) -> None:
    assert _parent is not None
    with _sending:
        _parent.send(message)


def serve(parent: Connection, share: allocations.Allocation, log_level: int) -> None:
    global _parent
    _parent = parent
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _log_through_parent(log_level)
    torch.set_num_threads(share.threads or 1)
    if share.gpu and not _take_gpu(share):
        return
    with suppress(KeyboardInterrupt, EOFError, ConnectionError), allocations.holding(share):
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


def _exit_with_parent() -> None:
    """The workers of a killed command would otherwise train on, in the way of its next attempt."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _log_through_parent(level: int) -> None:
    queue: Any = SimpleNamespace(put_nowait=post)
    logger = logging.getLogger("ngnn")
    logger.handlers, logger.propagate = [QueueHandler(queue)], False
    logger.setLevel(level)


def _take_gpu(share: allocations.Allocation) -> bool:
    """Whether it has room for the share. Another program may be using it."""
    os.environ["CUDA_VISIBLE_DEVICES"] = str(share.gpu)  # CUDA has not started yet
    try:
        return budget(None, torch.device("cuda", 0)) >= (share.memory_gb or 0) * GB
    except RuntimeError:  # it is full, or admits one process only
        return False


def _portable(error: Exception) -> Exception:
    """With its traceback as a note, since a pickle holds none."""
    try:
        sent = pickle.loads(pickle.dumps(error))
    except Exception:
        sent = RuntimeError(f"{type(error).__name__}: {error}")
    sent.add_note(f"In a worker:\n{''.join(traceback.format_exception(error))}")
    return sent
