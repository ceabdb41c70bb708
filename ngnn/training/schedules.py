"""The learning rate from epoch to epoch."""

import math

from torch.optim import Optimizer, lr_scheduler

from ngnn.settings.training import ScheduleSettings


class Schedule:
    def __init__(
        self, optimizer: Optimizer, settings: ScheduleSettings, epochs: int, rising: bool
    ) -> None:
        """`rising` says that higher values of the monitored curve are better."""
        self.optimizer, self.settings = optimizer, settings
        self.scheduler: lr_scheduler.LRScheduler
        if settings.name == "plateau":
            self.scheduler = lr_scheduler.ReduceLROnPlateau(
                optimizer,
                mode="max" if rising else "min",
                factor=settings.factor,
                patience=settings.patience,
                threshold=settings.threshold,
                min_lr=0.0 if settings.stop_under_floor else settings.floor,
                eps=0.0,
            )
        else:
            end = settings.floor / self.lr
            self.scheduler = lr_scheduler.LambdaLR(
                optimizer, lambda done: _multiplier(settings, epochs, end, done)
            )

    @property
    def lr(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    @property
    def stopped(self) -> bool:
        settings = self.settings
        return settings.name == "plateau" and settings.stop_under_floor and self.lr < settings.floor

    def step(self, monitored: float) -> None:
        """Set the rate of the next epoch."""
        if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
            self.scheduler.step(monitored)
        else:
            self.scheduler.step()


def _multiplier(settings: ScheduleSettings, epochs: int, end: float, done: int) -> float:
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
