"""Saves each fold's progress when the process is told to stop."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar

from ngnn.runs import checkpoints

_NAMES = "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK"
ENDING_SIGNALS = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]
"""The signals from job schedulers and closing terminals. By default they end a process at once."""
STOPPING_SIGNALS = [signal.SIGINT, *ENDING_SIGNALS]
MOST_UNWRITTEN = 4


@contextmanager
def before_signals(numbers: Sequence[int], action: Callable[[], None]) -> Iterator[None]:
    """Within the block, run `action` on each of these signals, and then its previous handler."""

    def handle(previous: Any, number: int, frame: FrameType | None) -> None:
        action()
        if callable(previous):  # such as submitit's, which puts the job back in the queue
            previous(number, frame)
            return
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # PID 1 in a container ignores the signal

    with _handling(numbers, handle):
        yield


@contextmanager
def signals_put_off() -> Iterator[None]:
    """Delay the signals that would stop the process until the block ends, even if it fails."""
    arrived: list[int] = []
    try:
        with _handling(STOPPING_SIGNALS, lambda previous, number, frame: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextmanager
def _handling(numbers: Sequence[int], handle: Callable[..., None]) -> Iterator[None]:
    """Install `handle` for the block. It takes the previous handler, the signal and the frame."""
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if (previous := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                restore.callback(signal.signal, number, previous)
                signal.signal(number, partial(handle, previous))
        yield


class ResumePoint:
    """Writes a fold's checkpoints, and keeps its latest state to write if the process stops.

    Args:
        path: The file that the fold resumes from.
        seconds_between_writes: The least time between two regular writes of that file.
        in_background: Whether a thread writes the files, so that a GPU is not kept waiting.
    """

    _active: ClassVar[list["ResumePoint"]] = []

    def __init__(self, path: Path, seconds_between_writes: float, in_background: bool) -> None:
        self.path, self.seconds_between_writes = path, seconds_between_writes
        self._unwritten: Callable[[], dict[str, Any]] | None = None
        self._written_at = time.monotonic()
        self._thread = ThreadPoolExecutor(1) if in_background else None
        self._writes: deque[Future[None]] = deque()

    def move_to(self, state: Callable[[], dict[str, Any]]) -> None:
        """Take a function that returns the latest state, and write that state if it is due."""
        self._unwritten = state
        if time.monotonic() - self._written_at >= self.seconds_between_writes:
            self._write()

    def save(self, checkpoint: dict[str, Any], path: Path) -> None:
        """Write a checkpoint of tensors on the host. Files are written in order."""
        if self._thread is None:
            return checkpoints.save(checkpoint, path)
        self.wait(unwritten=MOST_UNWRITTEN - 1)
        self._writes.append(self._thread.submit(checkpoints.save, checkpoint, path))

    def wait(self, unwritten: int = 0) -> None:
        """Wait until at most `unwritten` files are left to write, and raise any write's error."""
        while self._writes and (len(self._writes) > unwritten or self._writes[0].done()):
            # It stays listed until it is done, so that a signal's handler waits for it too.
            (oldest := self._writes[0]).exception()
            with suppress(ValueError):  # the handler has already removed it
                self._writes.remove(oldest)
            oldest.result()

    @contextmanager
    def written_if_stopped(self) -> Iterator[None]:
        self._active.append(self)
        try:
            yield
        except BaseException:
            self._try_to_write()
            raise
        finally:
            self._active.remove(self)
            if self._thread:
                self._thread.shutdown()

    @classmethod
    def all_written_on_signals(cls) -> AbstractContextManager[None]:
        """Within the block, a stopping signal first writes the state of every fold under way."""

        def write_all() -> None:
            for point in cls._active:
                point._try_to_write()

        return before_signals(STOPPING_SIGNALS, write_all)

    def _write(self) -> None:
        if self._unwritten:
            self.save(self._unwritten(), self.path)
            self._unwritten, self._written_at = None, time.monotonic()

    def _try_to_write(self) -> None:
        """Write the latest state on this thread, since the signal may hold the executor's lock."""
        # A full disk must not hide the reason for stopping.
        with suppress(OSError, RuntimeError):
            self.wait()
            if self._unwritten:
                checkpoints.save(self._unwritten(), self.path)
                self._unwritten = None
