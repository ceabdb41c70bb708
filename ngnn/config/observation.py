"""Finds which settings a user's scheme or layer reads, by running it on a few tiny graphs."""

import dis
import inspect
import logging
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ngnn.data.graphs import Features, Graphs
from ngnn.nn import BaseGNN, Inputs, Scheme
from ngnn.settings.model import EncoderSettings
from ngnn.settings.parts import Part, StackSettings

POOLS = {"subgraph_pool", "graph_pool"}
"""`Scheme` copies these settings to attributes, so reads of those attributes are watched
instead."""
KEY_OF_INPUT = {
    **{key: f"encoder.{key}" for key in EncoderSettings.model_fields if key != "init"},
    "xavier": "encoder.init",
    "distances": "policy.distances",
}
COMMON_KEYS = {*KEY_OF_INPUT.values(), *(f"gnn.{key}" for key in StackSettings.model_fields)}
"""The keys that reach a scheme through its arguments `inputs` and `gnn`."""


class Observation:
    """Makes subclasses of a model's classes that record in `read` which config keys are read."""

    def __init__(self) -> None:
        self.read: set[str] = set()

    def inputs(self, inputs: Inputs) -> Inputs:
        return self._watched(Inputs, KEY_OF_INPUT)(**vars(inputs))

    def gnn(self, gnn: BaseGNN) -> BaseGNN:
        def conv(*arguments: Any, **named: Any) -> Any:
            self.read.add("gnn._target_")
            return gnn.conv(*arguments, **named)

        watched = self._settings(BaseGNN, "gnn", StackSettings.model_fields)
        return watched(**vars(gnn) | {"conv": conv})

    def part(self, cls: Any, axis: str) -> Any:
        """Return a subclass of a layer or scheme whose `settings` are watched."""
        settings = self._settings(cls.Settings, axis, cls.Settings.model_fields)
        return self._watched(cls, {key: f"{axis}.{key}" for key in POOLS}, Settings=settings)

    def _watched(self, cls: Any, keys: dict[str, str], **members: Any) -> Any:
        """Return a subclass of `cls` that records `keys[name]` when the attribute `name` is
        read."""

        def attribute(instance: Any, name: str) -> Any:
            if name in keys:
                self.read.add(keys[name])
            elif name == "__dict__" and not isinstance(instance, Part):  # `vars()` reads all keys
                self.read.update(keys.values())
            return cls.__getattribute__(instance, name)

        members |= {"__getattribute__": attribute, "__module__": cls.__module__}
        return type(cls)(cls.__name__, (cls,), members)

    def _settings(self, cls: Any, axis: str, names: Collection[str]) -> Any:
        """Return a watched settings class that ignores pydantic's own reads of all fields."""

        def build(instance: Any, **values: Any) -> None:
            with self._paused():
                cls.__init__(instance, **values)

        def copy(instance: Any, *, update: Any = None, deep: bool = False) -> Any:
            kept = [name for name in names if name not in (update or {})]
            with self._paused():
                return self._settings(cls, axis, kept)(**vars(instance) | (update or {}))

        def dump(instance: Any, **options: Any) -> dict[str, Any]:
            with self._paused():
                values = cls.model_dump(instance, **options)
            if options.get("include") != POOLS:
                self.read.update(f"{axis}.{name}" for name in names if name in values)
            return values

        keys = {name: f"{axis}.{name}" for name in names}
        return self._watched(cls, keys, __init__=build, model_copy=copy, model_dump=dump)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        before = set(self.read)
        yield
        self.read = before


def keys_read(run: Callable[[Observation, Graphs], Scheme]) -> set[str] | None:
    """Return the dotted keys that `run` reads, or None if it fails on all sample graphs.

    The keys may depend on the data, so it runs on graphs both with and without features.
    """
    observation, worked = Observation(), False
    for graphs in _samples():
        with _quietly():
            try:
                model = run(observation, graphs)
            except Exception:  # it may need other data; a real bug will show in the real run
                continue
        worked = True
        # A constructor may also take a key from its `**settings`, which cannot be watched.
        named = set().union(*map(_names_in_constructors, {type(each) for each in model.modules()}))
        own = {"aggregation": named, "gnn": named - StackSettings.model_fields.keys()}
        observation.read |= {f"{axis}.{name}" for axis, names in own.items() for name in names}
    return observation.read if worked else None


def dropped_arguments(cls: Any, keys: Collection[str]) -> set[str]:
    """Return the keys that the class's constructor accepts but never uses."""
    constructor = inspect.unwrap(cls.__init__)
    if not inspect.isfunction(constructor):
        return set()
    used = _operands(constructor)
    if used & {"locals", "vars"}:
        return set()
    spec = inspect.getfullargspec(constructor)
    named = {*spec.args, *spec.kwonlyargs}
    return {key for key in keys if (key if key in named else spec.varkw or key) not in used}


def _names_in_constructors(cls: type) -> set[str]:
    """Return the argument names and string constants in a layer's or scheme's constructors."""
    names: set[str] = set()
    for each in cls.__mro__:
        outside = not each.__module__.startswith(("ngnn.", "torch"))
        constructor = inspect.unwrap(vars(each).get("__init__", object.__init__))
        given_settings = outside or (issubclass(each, Part) and each is not Scheme)
        if given_settings and inspect.isfunction(constructor):
            spec = inspect.getfullargspec(constructor)
            names |= {*spec.args, *spec.kwonlyargs, *_operands(constructor, "LOAD_CONST")}
    return names


def _operands(function: Callable[..., Any], operation: str = "") -> set[str]:
    found = [each.argval for each in dis.get_instructions(function) if operation in each.opname]
    flat = [item for each in found for item in (each if isinstance(each, tuple) else [each])]
    return {item for item in flat if isinstance(item, str)}


def _samples() -> list[Graphs]:
    """Return two small graphs twice: without features, and with every kind of feature."""
    sizes = np.array([4, 5])
    ends = np.array([[0, 1, 2, 2, 4, 5, 6, 7, 8], [1, 2, 0, 3, 5, 6, 7, 8, 4]])
    number = np.arange(9)[:, None]
    kinds = Features.of(9), Features.of(9, number % 2, number / 9)
    return [Graphs.from_edges(sizes, ends, each, each) for each in kinds]


@contextmanager
def _quietly() -> Iterator[None]:
    """Suppress logs and warnings in the block, and restore torch's random state after it."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
