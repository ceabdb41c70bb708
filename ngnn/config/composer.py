"""Composes a config with Hydra from the default settings, the YAML files and the overrides."""

import copy
import functools
import json
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from hydra import initialize_config_module

# Hydra's public API reads every file again for each job, which takes four times as long.
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.conf import HydraConf
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ngnn.errors import UserError
from ngnn.settings.model import AXES
from ngnn.settings.root import Config, sections
from ngnn.settings.training import UPDATE_SECTIONS

CONFIG_MODULE = "ngnn.conf"
CONFIG_NAME = "config"
SCHEMA = "schema"
HYDRA_VERSION_BASE = "1.3"
SET_BY_LAUNCHER = ("experiment", "sweep_job")

Choices = Mapping[str, str | None]
"""The option that is chosen in each config group."""


def case(value: Any, results: Mapping[Any, Any], default: Any) -> Any:
    """Resolve `${case:VALUE,{key: result, ...},DEFAULT}`, which selects a result by value."""
    result = {str(key): item for key, item in results.items()}.get(str(value), default)
    if OmegaConf.is_config(result):
        result = OmegaConf.to_container(result, resolve=True)
    # `--resolve` writes the result back into the config, and that fails for a plain list or dict.
    return OmegaConf.create(result) if isinstance(result, list | dict) else result


def plus(value: Any, amount: int) -> Any:
    """Resolve `${plus:VALUE,1}`. A non-number is passed through, for validation to report."""
    return value + amount if isinstance(value, int | float) else value


def defaults(schema: type[BaseModel] = Config) -> dict[str, Any]:
    """Return every key that an override can set, with its default, as nested dictionaries."""
    inner = sections() if schema is Config else {}
    return {
        field.alias or name: defaults(inner[name])
        if name in inner
        else to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in schema.model_fields.items()
        if not (schema is Config and name in SET_BY_LAUNCHER)
    }


def register() -> None:
    """Register the resolvers with OmegaConf, and the default settings with Hydra."""
    OmegaConf.register_new_resolver("case", case, replace=True)
    OmegaConf.register_new_resolver("plus", plus, replace=True)
    ConfigStore.instance().store(name=SCHEMA, node=pickle.loads(_schema()))


def _schema() -> bytes:
    """Return the default config as a pickle, since unpickling is the fastest way to copy a config.

    The defaults are read on every call, because some depend on environment variables.
    """
    return _pickled(json.dumps(defaults()))


@functools.cache
def _pickled(defaults_as_json: str) -> bytes:
    # The keys and defaults of these sections depend on the class that is chosen.
    schema = OmegaConf.create(json.loads(defaults_as_json) | {axis: {} for axis in AXES})
    for name in UPDATE_SECTIONS:  # a class that they name must get only the keys that were set
        schema[name] = {}
    for name in (*AXES, *UPDATE_SECTIONS):
        OmegaConf.set_struct(schema[name], False)  # stays open when Hydra makes the root a struct
    return pickle.dumps(schema)


@functools.cache
def parse(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]


def without_hydra(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


def resolved(composed: DictConfig, part_keys: Callable[[str, str], Mapping[str, Any]]) -> Any:
    """Return the config as plain dictionaries, with every `${...}` resolved.

    An interpolation may refer to a part's key that no file sets. That key's default is added while
    resolving, and removed afterwards. `part_keys(axis, target)` returns such defaults. It imports
    torch, so it is called only when needed.
    """
    given: Any = OmegaConf.to_container(composed)
    named = re.findall(r"\$\{\.*(?:(\w+)\.)?(\w+)\}", str(given))
    borrowed = []
    for axis in (*AXES, *UPDATE_SECTIONS):
        keys = {key for section, key in named if section == axis or not section} - {
            *given,
            *given[axis],
        }
        fallback = defaults(sections()[axis]) if keys else {}
        if axis in AXES and keys - fallback.keys():
            fallback |= part_keys(axis, composed[axis]._target_)
        for key in keys & fallback.keys():
            OmegaConf.update(composed, f"{axis}.{key}", fallback[key], force_add=True)
            borrowed.append((axis, key))
    try:
        tree: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    finally:
        for axis, key in borrowed:
            with open_dict(composed[axis]):
                del composed[axis][key]
    for axis, key in borrowed:
        del tree[axis][key]
    return tree


def quoted(text: str) -> str:
    """Quote text so that Hydra reads it literally as the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


class Composer:
    """Composes configs from the files in conf/ and in the user's `--config-dir`."""

    def __init__(self, config_dir: str | None = None, config_name: str = CONFIG_NAME) -> None:
        register()
        if config_dir and not Path(config_dir).is_dir():
            raise UserError(f"--config-dir: there is no folder {config_dir}")
        self.config_name = config_name
        self.loader = _loader(Path(config_dir).resolve() if config_dir else None)
        self._files = CachingConfigRepository(self.loader.repository)
        self._merged_files = functools.cache(self._merge_files)

    @classmethod
    def of(cls, hydra: HydraConf) -> Self:
        """Return a composer with the same config files as a running Hydra job."""
        folders = [s.path for s in hydra.runtime.config_sources if s.provider == "user"]
        return cls(next(iter(folders), None), hydra.job.config_name or CONFIG_NAME)

    def load(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Compose the whole config with Hydra, including the `hydra` section that a job needs."""
        return self.loader.load_configuration(self.config_name, list(overrides), mode)

    def preview(self, overrides: Sequence[str]) -> tuple[DictConfig, Choices]:
        """Return what `load` does without the `hydra` section, and the option of each group.

        This is much faster than `load`, because it merges each combination of files only once. That
        matters to a table, which plans hundreds of jobs.
        """
        options = tuple(line for line in overrides if parse(line).key_or_group in self.groups)
        values = [parse(line) for line in overrides if line not in options]
        if all(map(_sets_a_value, values)):
            config, choices = pickle.loads(self._merged_files(_schema(), options))
            with suppress(OmegaConfBaseException):  # `load` below then gives a clearer error
                for override in values:
                    OmegaConf.update(config, override.key_or_group, override.value())
                return config, choices
        composed = self.load(overrides)
        return without_hydra(composed), composed.hydra.runtime.choices

    @functools.cached_property
    def groups(self) -> list[str]:
        return [group for group in self.loader.list_groups("") if group != "hydra"]

    def options(self, group: str) -> list[str]:
        """Return a group's options, including those in subfolders, such as `ngnn/tu`."""
        options = self._files.get_group_options(group)
        for folder in self._files.get_group_options(group, ObjectType.GROUP):
            options += [f"{folder}/{option}" for option in self.options(f"{group}/{folder}")]
        return options

    def _merge_files(self, schema: bytes, options: tuple[str, ...]) -> bytes:
        """Merge the files that these options select. Return the config and choices, pickled."""
        parsed = [parse(option) for option in options]
        chosen = create_defaults_list(
            self._files, self.config_name, parsed, prepend_hydra=True, skip_missing=False
        )
        config = pickle.loads(schema)
        for default in chosen.defaults:
            path, package = str(default.config_path), default.package
            if path == SCHEMA or path.startswith("hydra/"):
                continue
            file = self._files.load_config(path)
            assert file is not None
            if package:
                OmegaConf.update(config, package, file.config)
            else:
                config.merge_with(file.config)
        config.pop("hydra", None)
        OmegaConf.set_struct(config, True)
        return pickle.dumps((config, chosen.overrides.known_choices))


@functools.cache
def shipped() -> Composer:
    """Return a cached composer for conf/ alone, so that its files are read only once."""
    return Composer()


class _UsersFolder(SearchPathPlugin):
    """Appends `--config-dir` to Hydra's search path.

    The path is a class attribute, because Hydra constructs plug-ins without arguments.
    """

    path: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.path:
            search_path.append("user", f"file://{self.path}")


def _loader(config_dir: Path | None) -> Any:
    """Create a Hydra config loader. Restore Hydra's global state, which the caller may be using."""
    Plugins.instance().register(_UsersFolder)
    callers = copy.copy(GlobalHydra.instance())
    GlobalHydra.instance().clear()
    _UsersFolder.path = config_dir
    try:
        initialize_config_module(CONFIG_MODULE, "ngnn", HYDRA_VERSION_BASE)
        return GlobalHydra.instance().config_loader()
    finally:
        _UsersFolder.path = None
        GlobalHydra.set_instance(callers)


def _sets_a_value(override: Override) -> bool:
    """Return whether an override is a plain `key=value`, with no prefix, package or sweep."""
    special = override.package or override.is_sweep_override()
    return override.type == OverrideType.CHANGE and not special
