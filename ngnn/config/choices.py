"""Finds the classes of a config's policy, base GNN and scheme, and the keys that each takes.

These three are the model's *parts*, and their config groups are its *axes*. A class is imported
only when it is needed, so that reports can run without torch.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from hydra.utils import get_class
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from ngnn.errors import UserError
from ngnn.settings import Settings
from ngnn.settings.model import AXES
from ngnn.settings.parts import Part
from ngnn.settings.root import Config, sections

BASES = {"policy": "ngnn.bags.Policy", "gnn": "torch.nn.Module", "aggregation": "ngnn.nn.Scheme"}
POSITIONAL = {"policy": 0, "gnn": 3, "aggregation": 3}
"""The number of positional arguments that each kind of constructor gets before its settings."""


@cache
def shipped_targets(axis: str) -> tuple[str, ...]:
    """Return the class paths that the YAML files of this axis in conf/ name."""
    options = sorted(files("ngnn.conf").joinpath(axis).iterdir(), key=str)
    trees = [yaml.safe_load(file.read_bytes()) for file in options if file.name.endswith(".yaml")]
    return tuple(dict.fromkeys(tree.get(axis, tree)["_target_"] for tree in trees))


def foreign_targets(config: Config) -> list[str]:
    """Return the paths of the config's parts that are not built in, without importing them."""
    targets = {axis: getattr(config, axis).target for axis in AXES}
    return [name for axis, name in targets.items() if name and name not in shipped_targets(axis)]


@cache
def shipped_classes(axis: str) -> list[type[Part]]:
    return [get_class(target) for target in shipped_targets(axis)]


@cache
def shipped_keys(axis: str) -> dict[str, Any]:
    """Return the keys that any built-in part takes, each with its most common default."""
    defaults = [cls.Settings().model_dump(mode="json") for cls in shipped_classes(axis)]
    keys = dict.fromkeys(key for each in defaults for key in each)
    values = {key: [each[key] for each in defaults if key in each] for key in keys}
    return {key: max(found, key=found.count) for key, found in values.items()}


def common_keys(axis: str) -> dict[str, Any]:
    """Return the keys that every part of this axis takes, with their defaults."""
    return sections()[axis]().model_dump(mode="json", by_alias=True)


@dataclass(frozen=True)
class Choice:
    """Holds the class chosen for one axis, and the config keys that it takes.

    The keys come from the class's `Settings` or, failing that, from its constructor's signature.
    """

    axis: str
    cls: Any
    keys: frozenset[str]
    defaults: dict[str, Any]
    declared: bool
    """True if the keys come from `Settings`."""
    takes_any: bool = False
    """True if the keys come from a constructor that has `**kwargs`."""

    @property
    def ours(self) -> bool:
        return self.cls in shipped_classes(self.axis)

    def own(self, name: str, otherwise: Any) -> Any:
        """Return a class attribute, or `otherwise` if a user's class only inherits it.

        An inherited declaration may no longer be true of the subclass.
        """
        return getattr(self.cls, name) if self.ours else vars(self.cls).get(name, otherwise)

    def defaults_at(self, level: str, policy: str) -> dict[str, Any]:
        return self.cls.defaults_at(level, policy) if self.ours and self.declared else {}

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Validate a config section, add the class's defaults, and drop the keys of other parts."""
        common, others = common_keys(self.axis), shipped_keys(self.axis)
        shared = {key: value for key, value in given.items() if key in common}
        own = {k: v for k, v in given.items() if k in self.keys or not (k in others or k in common)}
        if self.declared:
            return shared | _validated(self.axis, self.cls.Settings, own)
        if not self.takes_any:
            _validated(self.axis, Settings, {k: v for k, v in own.items() if k not in self.keys})
        return self.defaults | shared | own


def choice(axis: str, target: str | None) -> Choice:
    """Import the class at the dotted path `target`, and check that it suits the axis."""
    try:
        cls, base = get_class(target or ""), get_class(BASES[axis])
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise UserError(
            f"{axis}._target_={target} cannot be imported as a class: {cause}"
        ) from None
    if not issubclass(cls, base):
        raise UserError(f"{axis}._target_={target} must be a subclass of {base.__name__}.")
    return _choice(axis, cls)  # type: ignore[arg-type]


@cache
def _choice(axis: str, cls: Any) -> Choice:
    constructor = next(each for each in cls.__mro__ if "__init__" in vars(each))
    inherited = any(issubclass(ours, constructor) for ours in shipped_classes(axis))
    if issubclass(cls, Part) and (inherited or "Settings" in vars(cls)):
        fields = cls.Settings.model_fields
        defaults = {
            k: f.get_default(call_default_factory=True)
            for k, f in fields.items()
            if not f.is_required()
        }
        return Choice(axis, cls, frozenset(fields), to_jsonable_python(defaults), declared=True)
    return _from_constructor(axis, cls)


def _from_constructor(axis: str, cls: Any) -> Choice:
    """Read the keys of a class without `Settings` from its constructor's signature.

    A PyG layer is given none of the axis's common keys, even if it has an argument of that name.
    """
    is_part, usual = issubclass(cls, Part), common_keys(axis) | shipped_keys(axis)
    parameters = list(inspect.signature(cls).parameters.values())[POSITIONAL[axis] * is_part :]
    named = {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if not is_part:
        return Choice(axis, cls, frozenset(named.keys() - common_keys(axis)), {}, False, takes_any)
    # Only scalar defaults are copied, because a config cannot hold arbitrary objects.
    defaults = {k: v for k, v in named.items() if isinstance(v, bool | int | float | str)}
    defaults |= {
        k: usual[k] for k, v in named.items() if v is inspect.Parameter.empty and k in usual
    }
    keys = {*named, *(cls.Settings.model_fields if takes_any else ())} - {"name"}
    return Choice(axis, cls, frozenset(keys), defaults, False, takes_any)


@cache
def _adapter(schema: Any) -> TypeAdapter:
    return TypeAdapter(dict[str, schema])


def _validated(axis: str, schema: type[Settings], values: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the values nested under `axis`, so that errors name the full dotted key."""
    return _adapter(schema).validate_python({axis: values})[axis].model_dump(mode="json")


def completed(config: Config, axes: Sequence[str] = AXES) -> Config:
    """Return the config with each part's own keys validated and filled in. This imports torch."""
    filled = {}
    for axis in axes:
        section = getattr(config, axis)
        given = section.model_dump(by_alias=True, exclude_unset=True)
        chosen = choice(axis, section.target)
        usual = chosen.defaults_at(config.dataset.level, config.policy.name)
        values = chosen.complete(usual | given)
        filled[axis] = _adapter(type(section)).validate_python({axis: values})[axis]  # type: ignore[arg-type]
    return config.model_copy(update=filled)


def defaults_of(axis: str, target: str | None) -> dict[str, Any]:
    """Return a default for every key of any part of the axis, preferring the chosen class's."""
    return shipped_keys(axis) | choice(axis, target).defaults
