"""Finds the classes that `optimizer._target_` and `schedule._target_` name, and their arguments."""

import difflib
import inspect
from typing import Any

from hydra.utils import get_class

from ngnn.errors import UserError
from ngnn.settings.root import Config
from ngnn.settings.training import OptimizerSettings, ScheduleSettings

BASES = {"optimizer": "torch.optim.Optimizer", "schedule": "torch.optim.lr_scheduler.LRScheduler"}


def class_of(section: str, target: str | None) -> Any:
    """Import the class at the dotted path `target`, and check that it suits the section."""
    try:
        cls = get_class(target or "")
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{section}._target_={target} cannot be imported as a class: {error.__cause__ or error}"
        ) from None
    if not issubclass(cls, get_class(BASES[section])):
        raise UserError(f"{section}._target_={target} must be a subclass of {BASES[section]}.")
    return cls


def keywords_of(cls: Any) -> set[str]:
    """Return a constructor's arguments after the first, following `**kwargs` to its bases."""
    names: set[str] = set()
    for base in (each for each in cls.__mro__ if "__init__" in vars(each)):
        parameters = list(inspect.signature(base.__init__).parameters.values())[2:]
        names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return names


def is_plateau(cls: Any) -> bool:
    """Return whether a scheduler's `step` takes the value of a monitored curve."""
    return issubclass(cls, get_class("torch.optim.lr_scheduler.ReduceLROnPlateau"))


def completed(config: Config) -> Config:
    """Return the config without the keys that its optimiser's or scheduler's class does not take.

    A recipe may have set such keys for the built-in option that the class replaces.
    """
    named = {key: each for key in BASES if (each := getattr(config, key)).target}
    if "lr" in (config.optimizer.model_extra or ()):
        raise UserError("Set the learning rate with train.lr, not with optimizer.lr.")
    return config.model_copy(update={key: _completed(key, each) for key, each in named.items()})


def _completed(section: str, settings: OptimizerSettings | ScheduleSettings) -> Any:
    cls = class_of(section, settings.target)
    keywords = keywords_of(cls)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in inspect.signature(cls).parameters.values())
    for key in settings.model_extra or ():
        if key not in keywords and not takes_any:
            close = difflib.get_close_matches(key, keywords, 1)
            hint = f"Did you mean {section}.{close[0]}? " if close else ""
            raise UserError(
                f"There is no setting {section}.{key}. {hint}"
                f"{cls.__name__} takes {', '.join(sorted(keywords)) or 'no arguments'}."
            )
    kept = {"_target_", "interval", *keywords, *(settings.model_extra or ())}
    kept |= {"monitor"} if is_plateau(cls) else set()
    given = settings.model_dump(by_alias=True)
    if is_plateau(cls):
        given.setdefault("monitor", ScheduleSettings().monitor)
    return type(settings).model_validate({k: v for k, v in given.items() if k in kept})
