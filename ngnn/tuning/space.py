"""Parses a search space, written like Hydra's sweeps, from a file and the command line."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from ngnn.config.composer import Composer, parse
from ngnn.config.quoting import as_typed
from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.settings.root import is_under
from ngnn.settings.sweeper import SweeperSettings

FORMS = "choice(a,b), range(1,5), interval(0,1) or tag(log,interval(1e-4,1e-2))"
NOT_SEARCHED = {
    "seed": "the best seed is only the luckiest",
    "task": "every trial runs task=train",
    **dict.fromkeys(
        ("split", *(f"dataset.{key}" for key in ("name", "path", "nodes", "targets", "metric"))),
        "all trials must be scored alike",
    ),
}


@dataclass(frozen=True)
class Space:
    """Holds a search space: the settings that are fixed, and those that are searched."""

    fixed: list[str]
    """The overrides that all trials have."""
    searched: dict[str, BaseDistribution]
    """The distribution of each searched key. Choices are strings, as on the command line."""

    @classmethod
    def of(cls, composer: Composer, settings: SweeperSettings, typed: Sequence[str]) -> Self:
        """Build the space from the file, then `params`, then the command line. The last wins."""
        given = [*_entries(_read(settings.space)), *_entries(settings.params or {}), *typed]
        lines = list(map(as_typed, given))
        with checks.explained(composer, lines):
            latest = {parse(line).key_or_group: line for line in lines}.values()
        searched = {
            override.get_key_element(): _distribution(override, composer)
            for override in map(parse, latest)
            if override.is_sweep_override()
        }
        if not searched:
            raise UserError(
                "There is nothing to search. Name a file with hydra.sweeper.space=FILE, "
                f"or give a key one of {FORMS}."
            )
        return cls([line for line in latest if not parse(line).is_sweep_override()], searched)

    def overrides(self, values: Mapping[str, Any]) -> list[str]:
        return [f"{key}={values[key]}" for key in self.searched]

    def extremes(self) -> dict[str, Sequence[Any]]:
        """Return each key's choices, or the two ends of its range."""
        searched: dict[str, Any] = self.searched
        return {key: getattr(d, "choices", None) or (d.low, d.high) for key, d in searched.items()}


def _read(path: Path | None) -> Mapping[str, Any]:
    if path is None:
        return {}
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"hydra.sweeper.space={path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must map keys to values, as in `train.lr: interval(0.1,1)`.")
    return content


def _entries(tree: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            if value.keys() & {"low", "high", "min", "max", "choices", "values"}:
                raise UserError(f"{key}: write its values as {FORMS}.")
            yield from _entries(value, f"{key}.")
        elif isinstance(value, list) and value:
            yield f"{key}={','.join(map(_text, value))}"
        else:
            yield f"{key}={_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_text(item)}" for key, item in value.items()) + "}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _distribution(override: Override, composer: Composer) -> BaseDistribution:
    key, sweep = override.key_or_group, override.value()
    for fixed, reason in NOT_SEARCHED.items():
        if is_under(key, [fixed]) or fixed == f"{key}.name":
            raise UserError(f"{key} cannot be searched, since {reason}. Give it one value.")
    log = "log" in getattr(sweep, "tags", ())
    try:
        if isinstance(sweep, IntervalSweep):
            kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
            return kind(sweep.start, sweep.end, log=log)
        # A range of floats becomes a list of choices, which avoids 0.30000000000000004.
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and steps:
            low, high = sorted((steps[0], steps[-1]))
            return IntDistribution(low, high, log, abs(steps.step))
        values = replace(override, config_loader=composer.loader).sweep_string_iterator()
        if isinstance(sweep, RangeSweep):  # Hydra's rounding can wrongly include the end point
            values = (value for value in values if float(value) != sweep.stop)
        return CategoricalDistribution(list(dict.fromkeys(values)))
    except ValueError as error:
        raise UserError(f"{override.input_line}: {error}") from None
