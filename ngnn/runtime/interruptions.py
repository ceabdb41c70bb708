"""Keeping a fold's work when its process is told to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from torch import Tensor

from ngnn.runs import checkpoints

ENDING_SIGNALS = [
    signal.Signals[name]
    for name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK")
    if hasattr(signal, name)
]
"""Schedulers and closing terminals send these. By default they end a process on the spot."""
STOPPING_SIGNALS = [signal.SIGINT, *ENDING_SIGNALS]


@contextmanager
def before_signals(numbers: Sequence[int], action: Callable[[], None]) -> Iterator[None]:
    """Within the block, each of these signals runs `action` and then does what it did before."""

    def handle(previous: Any, number: int, frame: FrameType | None) -> None:
        action()
        if callable(previous):  # such as submitit's, which puts the job back in the queue
            previous(number, frame)
            return
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process survives that

    with _handling(numbers, handle):
        yield


@contextmanager
def signals_put_off() -> Iterator[None]:
    """Those that would stop the process take effect after the block, even one that fails."""
    arrived: list[int] = []
    try:
        with _handling(STOPPING_SIGNALS, lambda previous, number, frame: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextmanager
def _handling(numbers: Sequence[int], handle: Callable[..., None]) -> Iterator[None]:
    """`handle` gets a signal's previous handler, and then the usual arguments."""
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if (previous := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                restore.callback(signal.signal, number, previous)
                signal.signal(number, partial(handle, previous))
        yield


class ResumePoint:
    """The state after the last finished epoch: always in memory, and now and then on disk."""

    def __init__(self, path: Path, seconds_between_writes: float) -> None:
        self.path, self.seconds_between_writes = path, seconds_between_writes
        self._unwritten: dict[str, Any] | None = None
        self._written_at = time.monotonic()

    def move_to(self, state: dict[str, Any]) -> None:
        self._unwritten = _copied(state)  # a signal may come halfway through a later step
        if time.monotonic() - self._written_at >= self.seconds_between_writes:
            self._write()

    @contextmanager
    def written_if_stopped(self) -> Iterator[None]:
        with before_signals(STOPPING_SIGNALS, self._try_to_write):
            try:
                yield
            except BaseException:
                self._try_to_write()
                raise

    def _write(self) -> None:
        if self._unwritten:
            checkpoints.save(self._unwritten, self.path)
            self._unwritten, self._written_at = None, time.monotonic()

    def _try_to_write(self) -> None:
        # A full disk or a failed device must not hide the reason for stopping.
        with suppress(OSError, RuntimeError):
            self._write()


def _copied(value: Any) -> Any:
    """Many times as fast as `deepcopy`. A state's lists grow, but their items never change."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, Tensor):
        return value.clone()
    return list(value) if isinstance(value, list) else value
