"""Shows training progress: a bar on a terminal, and an occasional log line anywhere else."""

import logging
import sys
import time
from typing import Self

from tqdm import tqdm

from ngnn.runtime import pool_worker

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10


class Bar(tqdm):
    monitor_interval = 0  # or tqdm starts a thread, after which workers cannot be forked

    @classmethod
    def line(cls) -> Self:
        """Return a bar that shows only text, in which the parent displays a worker's bar."""
        return cls(bar_format="{desc}", leave=False, disable=not sys.stderr.isatty())


class _ParentsTerminal:
    """A file that sends a worker's bar to the parent, so that bars do not overwrite each other."""

    encoding = getattr(sys.stderr, "encoding", None)

    def write(self, text: str) -> None:
        pool_worker.post(pool_worker.BarText(text.strip()))


class Progress:
    def __init__(self, label: str, done: int, epochs: int, metric: str, visible: bool) -> None:
        self.label, self.epochs, self.metric, self.visible = label, epochs, metric, visible
        self.next_line = 0.0
        self.bar = Bar(
            file=_ParentsTerminal() if pool_worker.inside() else None,
            desc=label,
            initial=done,
            total=epochs,
            leave=False,
            position=0 if pool_worker.inside() else None,  # bars of one process stack up
            disable=not (visible and sys.stderr.isatty()),
            bar_format="{l_bar}{bar}| {n:.1f}/{total} epochs [{elapsed}<{remaining}{postfix}]",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bar.close()

    def advance(self, epochs: float) -> None:
        # Rounding must not carry the bar past its end.
        self.bar.update(min(epochs, self.epochs - self.bar.n))

    def finish_epoch(self, epoch: int, values: dict[str, float]) -> None:
        state = f"loss {values['train_loss']:.4f}, valid {self.metric} {values['valid_score']:.4f}"
        if not self.bar.disable:
            self.bar.set_postfix_str(state, refresh=False)
        elif self.visible and time.monotonic() >= self.next_line:
            seconds = values["epoch_seconds"]
            log.info(f"{self.label}, epoch {epoch}/{self.epochs}: {state}, {seconds:,.2f} s")
            self.next_line = time.monotonic() + SECONDS_BETWEEN_LINES
