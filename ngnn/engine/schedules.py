"""The learning rate from epoch to epoch."""

import math
from typing import Any

from ngnn.engine.optimizers import Optimizer
from ngnn.settings.training import ScheduleSettings


class Schedule:
    def __init__(
        self, optimizer: Optimizer, settings: ScheduleSettings, epochs: int, rising: bool
    ) -> None:
        """`rising` says that higher values of the monitored curve are better."""
        self.optimizer, self.settings, self.epochs = optimizer, settings, epochs
        self.full_lr, self.rising = optimizer.lr, rising
        self.done, self.best, self.bad_epochs = 0, -math.inf if rising else math.inf, 0
        if settings.name != "plateau":
            optimizer.lr = self.full_lr * self._multiplier()

    @property
    def lr(self) -> float:
        return self.optimizer.lr

    @property
    def stopped(self) -> bool:
        settings = self.settings
        return settings.name == "plateau" and settings.stop_under_floor and self.lr < settings.floor

    def step(self, monitored: float) -> None:
        """Set the rate of the next epoch."""
        self.done += 1
        if self.settings.name == "plateau":
            self._cut_on_plateau(monitored)
        else:
            self.optimizer.lr = self.full_lr * self._multiplier()

    def state_dict(self) -> dict[str, Any]:
        """Under the names that torch's schedulers use. The rate is in the optimiser's state."""
        return {"last_epoch": self.done, "best": self.best, "num_bad_epochs": self.bad_epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done = state["last_epoch"]
        if self.settings.name == "plateau":
            self.best, self.bad_epochs = state["best"], state["num_bad_epochs"]

    def _cut_on_plateau(self, monitored: float) -> None:
        settings = self.settings
        if self.rising:
            improved = monitored > self.best * (1 + settings.threshold)
        else:
            improved = monitored < self.best * (1 - settings.threshold)
        self.best, self.bad_epochs = (
            (monitored, 0) if improved else (self.best, self.bad_epochs + 1)
        )
        if self.bad_epochs > settings.patience:
            lowest = 0.0 if settings.stop_under_floor else min(settings.floor, self.lr)
            self.optimizer.lr, self.bad_epochs = max(self.lr * settings.factor, lowest), 0

    def _multiplier(self) -> float:
        settings, done = self.settings, self.done
        if settings.name == "constant":
            return 1.0
        if settings.name == "step":
            return settings.factor ** (done // settings.every)
        if done < settings.warmup:
            if settings.warmup_from:
                return max(settings.warmup_from, done / settings.warmup)
            return (done + 1) / settings.warmup
        progress = (done - settings.warmup) / max(self.epochs - settings.warmup, 1)
        end = settings.floor / self.full_lr
        return end + (1 - end) * (1 + math.cos(math.pi * progress)) / 2
