"""Sets the learning rate with one of torch's schedulers."""

import math
from typing import Any

from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from ngnn.config.torch_classes import class_of, keywords_of
from ngnn.engine.optimizers import Optimizer, plain
from ngnn.errors import UserError
from ngnn.settings.training import ScheduleSettings


class Schedule:
    """Steps a scheduler from `torch.optim.lr_scheduler` after each epoch, or each update.

    Args:
        optimizer: The optimiser whose learning rate is set.
        settings: The kind of schedule, and its settings.
        epochs: The number of epochs that the schedule spans.
        rising: Whether higher values of the monitored curve are better.
        updates: The number of updates in an epoch, or None for a trial before that is known.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        settings: ScheduleSettings,
        epochs: int,
        rising: bool,
        updates: int | None = 1,
    ) -> None:
        self.optimizer, self.settings = optimizer, settings
        self.each_update = _steps_each_update(settings)
        if settings.target:
            steps = updates and epochs * (updates if self.each_update else 1)
            self.scheduler = _named_scheduler(optimizer, settings, steps, rising)
        else:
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
        elif not self.each_update:
            self.scheduler.step()

    def after_update(self) -> None:
        """Set the rate of the next update, if the scheduler steps after each one."""
        if self.each_update:
            self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the scheduler's state, without any code."""
        return plain(self.scheduler.state_dict())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from a scheduler's state. Earlier releases stored only some of torch's keys."""
        self.scheduler.load_state_dict(self.scheduler.state_dict() | state)


def why_unrecordable(settings: ScheduleSettings) -> str | None:
    """Return why a recorded update, which reads only the rate anew, cannot follow this schedule."""
    if not settings.target:
        return None
    cls = class_of("schedule", settings.target)
    if not cls.__module__.startswith("torch.optim."):
        return f"{cls.__name__} may change more than the learning rate"
    if cls in (OneCycleLR, CyclicLR) and settings.arguments().get("cycle_momentum", True):
        return f"{cls.__name__} also changes the momentum unless schedule.cycle_momentum=false"
    return None


def _steps_each_update(settings: ScheduleSettings) -> bool:
    if not settings.target:
        return False
    cls = class_of("schedule", settings.target)
    if settings.interval == "update" and issubclass(cls, ReduceLROnPlateau):
        raise UserError(f"{cls.__name__} steps on each epoch's score; leave schedule.interval out.")
    usual = "update" if issubclass(cls, OneCycleLR | CyclicLR) else "epoch"
    return (settings.interval or usual) == "update"


def _named_scheduler(
    optimizer: Optimizer, settings: ScheduleSettings, steps: int | None, rising: bool
) -> LRScheduler:
    """Build the class that `_target_` names. It will be stepped `steps` times, if that is known."""
    cls, arguments = class_of("schedule", settings.target), settings.arguments()
    length = steps or 1000  # any length serves for a trial
    usual: dict[str, Any] = {"T_max": length, "max_lr": optimizer.lr}
    if "steps_per_epoch" not in arguments:
        usual["total_steps"] = length
    if issubclass(cls, ReduceLROnPlateau):
        usual["mode"] = mode = "max" if rising else "min"
        if arguments.get("mode", mode) != mode:
            raise UserError(
                f"schedule.mode={arguments['mode']} is the wrong direction for "
                f"schedule.monitor={settings.monitor} on this data. Leave it out."
            )
    usual = {key: usual[key] for key in usual.keys() & keywords_of(cls)}
    try:
        scheduler = cls(optimizer.inner, **usual | arguments)
    except ZeroDivisionError:  # as OneCycleLR raises if its rise is exactly one step long
        raise UserError(
            f"{cls.__name__} divides by zero with these settings and {length} steps, as when a "
            "phase has no length. Change the schedule's settings or train.epochs."
        ) from None
    if steps and isinstance(scheduler, OneCycleLR) and scheduler.total_steps < steps:
        raise UserError(
            f"The schedule ends after {scheduler.total_steps} steps, but the training takes "
            f"{steps}. Leave out schedule.total_steps, epochs and steps_per_epoch."
        )
    return scheduler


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
