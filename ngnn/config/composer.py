"""Hydra's composition of the YAML files over the defaults of the schemas."""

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

# Private, since Hydra's public ways read every file again for each job, at four times the cost.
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

CONFIG_MODULE = "ngnn.conf"
CONFIG_NAME = "config"
SCHEMA = "schema"
HYDRA_VERSION_BASE = "1.3"
SET_BY_THE_LAUNCH = ("experiment", "sweep_job")

Choices = Mapping[str, str | None]


def case(value: Any, results: Mapping[Any, Any], default: Any) -> Any:
    """`${case:VALUE,{key: result, ...},DEFAULT}` lets a recipe depend on another setting."""
    result = {str(key): item for key, item in results.items()}.get(str(value), default)
    if OmegaConf.is_config(result):
        result = OmegaConf.to_container(result, resolve=True)
    # `--resolve` writes the result back into the config, which takes no plain list that way.
    return OmegaConf.create(result) if isinstance(result, list | dict) else result


def plus(value: Any, amount: int) -> Any:
    """`${plus:VALUE,1}`. What is not a number is left for its own key's check to report."""
    return value + amount if isinstance(value, int | float) else value


def defaults(schema: type[BaseModel] = Config) -> dict[str, Any]:
    """Every key that can be typed, with its default."""
    inner = sections() if schema is Config else {}
    return {
        field.alias or name: defaults(inner[name])
        if name in inner
        else to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in schema.model_fields.items()
        if not (schema is Config and name in SET_BY_THE_LAUNCH)
    }


def register() -> None:
    OmegaConf.register_new_resolver("case", case, replace=True)
    OmegaConf.register_new_resolver("plus", plus, replace=True)
    ConfigStore.instance().store(name=SCHEMA, node=pickle.loads(_schema()))


def _schema() -> bytes:
    """As a pickle, from which a config is copied quickest. Some defaults follow the environment."""
    return _pickled(json.dumps(defaults()))


@functools.cache
def _pickled(defaults_as_json: str) -> bytes:
    # The keys and defaults of these sections depend on the class that is chosen.
    schema = OmegaConf.create(json.loads(defaults_as_json) | {axis: {} for axis in AXES})
    for name in AXES:
        OmegaConf.set_struct(schema[name], False)  # holds when Hydra closes the root
    return pickle.dumps(schema)


@functools.cache
def parse(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]


def without_hydra(composed: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])


def resolved(composed: DictConfig, part_keys: Callable[[str, str], Mapping[str, Any]]) -> Any:
    """As plain values. `${...}` may name a key that was left at its default.

    `part_keys` gives the defaults of a group and a `_target_`, and is asked only if need be.
    """
    given: Any = OmegaConf.to_container(composed)
    named = re.findall(r"\$\{\.*(?:(\w+)\.)?(\w+)\}", str(given))
    borrowed = []
    for axis in AXES:
        keys = {key for section, key in named if section == axis or not section} - {
            *given,
            *given[axis],
        }
        fallback = defaults(sections()[axis]) if keys else {}
        if keys - fallback.keys():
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
    """Text as the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


class Composer:
    """The shipped config files, and those in a user's `--config-dir`."""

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
        """The composer that made a running job."""
        folders = [s.path for s in hydra.runtime.config_sources if s.provider == "user"]
        return cls(next(iter(folders), None), hydra.job.config_name or CONFIG_NAME)

    def load(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with Hydra's own settings, as needed to start a job."""
        return self.loader.load_configuration(self.config_name, list(overrides), mode)

    def preview(self, overrides: Sequence[str]) -> tuple[DictConfig, Choices]:
        """`load` without Hydra's settings, and the option chosen in each group.

        A table plans hundreds of jobs, and Hydra is slow. So each set of options is merged once.
        """
        options = tuple(line for line in overrides if parse(line).key_or_group in self.groups)
        values = [parse(line) for line in overrides if line not in options]
        if all(map(_sets_a_value, values)):
            config, choices = pickle.loads(self._merged_files(_schema(), options))
            with suppress(OmegaConfBaseException):  # Hydra's refusal, below, names the override
                for override in values:
                    OmegaConf.update(config, override.key_or_group, override.value())
                return config, choices
        composed = self.load(overrides)
        return without_hydra(composed), composed.hydra.runtime.choices

    @functools.cached_property
    def groups(self) -> list[str]:
        return [group for group in self.loader.list_groups("") if group != "hydra"]

    def options(self, group: str) -> list[str]:
        """With those in subfolders, such as `ngnn/tu`."""
        options = self._files.get_group_options(group)
        for folder in self._files.get_group_options(group, ObjectType.GROUP):
            options += [f"{folder}/{option}" for option in self.options(f"{group}/{folder}")]
        return options

    def _merge_files(self, schema: bytes, options: tuple[str, ...]) -> bytes:
        """The config and the choices, pickled like the schema."""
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
    """Reading the files takes most of a composition, and these do not change."""
    return Composer()


class _UsersFolder(SearchPathPlugin):
    """Adds `--config-dir` behind the shipped files. Hydra makes a plug-in without arguments."""

    path: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.path:
            search_path.append("user", f"file://{self.path}")


def _loader(config_dir: Path | None) -> Any:
    """Leaves Hydra's global state as it was, since the caller may be a Hydra application too."""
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
    """Whether it is `key=value`, with no prefix, package or sweep."""
    special = override.package or override.is_sweep_override()
    return override.type == OverrideType.CHANGE and not special
