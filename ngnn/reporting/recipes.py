"""Checks whether a run followed a recipe, by composing the recipe and comparing every setting."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from ngnn.config.composer import resolved, shipped
from ngnn.reporting.records import Missing
from ngnn.reporting.rows import describe
from ngnn.runs.identity import REVISION
from ngnn.runs.records import Job
from ngnn.settings.root import Config, flatten, is_under

AXES = ("dataset", "policy", "gnn", "aggregation")
# These change which random numbers are drawn or how the work is done, not the method.
FREE = ("seed", "engine.share", "train.eval_batch_size")


def departures(job: Job | Missing, recipe: Sequence[str], free: Collection[str] = ()) -> list[str]:
    """Return the job's settings that differ from the recipe's, as `key=value`, ignoring `free`."""
    settings, expected = job.settings or {}, settings_of(tuple(recipe))
    if expected is None:
        return [" ".join(recipe)]
    # The name of a user's own option stands for its class, or for its data.
    own = [axis for axis in AXES if describe(settings, [f"{axis}.name"]) in recipe]
    implied = [axis if axis == "dataset" else f"{axis}._target_" for axis in own]
    skipped = [*FREE, *free, *implied, "code.source", "code.scoring", "code.updates"]
    return [f"{axis}={settings[f'{axis}.name']}" for axis in own] + [
        describe(settings, [key])
        for key, value in settings.items()
        if expected.get(key, job.defaults.get(key)) != value and not is_under(key, skipped)
    ]


def own_recipe(settings: dict[str, Any], experiment: str, searched: Sequence[str]) -> list[str]:
    """Return the overrides of an experiment with a run's own options and searched values.

    The YAML file of a user's own option is not available here. The recipe then keeps its own option
    for that group, under the user's name.
    """
    names = {axis: settings[f"{axis}.name"] for axis in AXES if f"{axis}.name" in settings}
    axes = [
        f"{axis}={name}" if name in _options(axis) else f"{axis}.name={name}"
        for axis, name in names.items()
    ]
    keys = [key for key in ("dataset.targets", *searched) if settings.get(key) is not None]
    return [f"experiment={experiment}", *axes, *(describe(settings, [key]) for key in keys)]


@cache
def _options(axis: str) -> list[str]:
    return shipped().options(axis)


@cache
def settings_of(recipe: tuple[str, ...]) -> dict[str, Any] | None:
    """Compose a recipe into flat settings. Return None if it needs a user's own files."""
    try:
        composed, _ = shipped().preview(recipe)
        config = Config.model_validate(resolved(composed, lambda *part: {}))
    except (HydraException, OmegaConfBaseException, ValidationError):
        return None
    return flatten(config.model_dump(mode="json", by_alias=True)) | {"code.revision": REVISION}
