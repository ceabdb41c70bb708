"""Sets each epoch's learning rate with one of torch's schedulers."""

import math
from typing import Any

from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from ngnn.engine.optimizers import Optimizer
from ngnn.settings.training import ScheduleSettings


class Schedule:
    """Steps a scheduler from `torch.optim.lr_scheduler` once per epoch.

    Args:
        optimizer: The optimiser whose learning rate is set.
        settings: The kind of schedule, and its settings.
        epochs: The number of epochs that the schedule spans.
        rising: Whether higher values of the monitored curve are better.
    """

    def __init__(
        self, optimizer: Optimizer, settings: ScheduleSettings, epochs: int, rising: bool
    ) -> None:
        self.optimizer, self.settings = optimizer, settings
        self.scheduler = _torch_scheduler(optimizer, settings, epochs, rising)

    @property
    def stopped(self) -> bool:
        """True if `schedule.stop_under_floor` has ended the training."""
        settings, lr = self.settings, self.optimizer.lr
        return settings.name == "plateau" and settings.stop_under_floor and lr < settings.floor

    def step(self, monitored: float) -> None:
        """Set the rate of the next epoch, given the monitored curve's latest value."""
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(monitored)
        else:
            self.scheduler.step()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from a scheduler's state. Earlier releases stored only some of torch's keys."""
        self.scheduler.load_state_dict(self.scheduler.state_dict() | state)


def _torch_scheduler(
    optimizer: Optimizer, settings: ScheduleSettings, epochs: int, rising: bool
) -> LRScheduler:
    if settings.name == "plateau":
        floor = 0.0 if settings.stop_under_floor else settings.floor
        options = settings.model_dump(include={"factor", "patience", "threshold"})
        return ReduceLROnPlateau(
            optimizer.inner, "max" if rising else "min", min_lr=floor, eps=0.0, **options
        )
    # `StepLR` and `CosineAnnealingLR` derive each rate from the last, which rounds differently
    # and would change the results of seeded runs.
    end = settings.floor / optimizer.lr
    return LambdaLR(optimizer.inner, lambda done: _multiplier(settings, done, epochs, end))


def _multiplier(settings: ScheduleSettings, done: int, epochs: int, end: float) -> float:
    """Return the fraction of the full rate after `done` epochs. The cosine falls to `end`."""
    if settings.name == "constant":
        return 1.0
    if settings.name == "step":
        return settings.factor ** (done // settings.every)
    if done < settings.warmup:
        if settings.warmup_from:
            return max(settings.warmup_from, done / settings.warmup)
        return (done + 1) / settings.warmup
    progress = (done - settings.warmup) / max(epochs - settings.warmup, 1)
    return end + (1 - end) * (1 + math.cos(math.pi * progress)) / 2
