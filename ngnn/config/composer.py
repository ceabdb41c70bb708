"""Hydra's composition of the YAML files over the defaults of the schemas."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.conf import HydraConf
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ngnn.config.root import Config, sections
from ngnn.errors import UserError

CONFIG_PATH = "pkg://ngnn.conf"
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
    version.setbase(HYDRA_VERSION_BASE)
    setup_globals()
    OmegaConf.register_new_resolver("case", case, replace=True)
    OmegaConf.register_new_resolver("plus", plus, replace=True)
    ConfigStore.instance().store(name=SCHEMA, node=defaults())


@functools.cache
def parse(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]


def quoted(text: str) -> str:
    """Text as the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


class Composer:
    """The shipped config files, and those in a user's `--config-dir`."""

    def __init__(self, config_dir: str | None = None, config_name: str = CONFIG_NAME) -> None:
        register()
        search_path = create_config_search_path(CONFIG_PATH)
        if config_dir:
            if not Path(config_dir).is_dir():
                raise UserError(f"--config-dir: there is no folder {config_dir}")
            before_schemas = SearchPathQuery(provider="schema")
            search_path.prepend("user", f"file://{Path(config_dir).resolve()}", before_schemas)
        self.config_name = config_name
        self.loader = ConfigLoaderImpl(search_path)
        self._files = CachingConfigRepository(self.loader.repository)
        self._content = functools.cache(self._read)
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

        A table plans hundreds of jobs, and OmegaConf is slow. So the files are merged as plain
        dictionaries, and the defaults that nothing mentions are left for pydantic to fill in.
        """
        tree, choices = self._merged_files(tuple(filter(self._is_choice, overrides)))
        words = set(re.findall(r"\w+", f"{tree} {overrides}"))
        config = OmegaConf.create(_merged(_named(self._content(SCHEMA, ""), words), tree))
        OmegaConf.set_struct(config, True)
        values = [parse(override) for override in overrides if not self._is_choice(override)]
        ConfigLoaderImpl._apply_overrides_to_config(values, config)
        return config, choices

    @functools.cached_property
    def groups(self) -> list[str]:
        return [group for group in self.loader.list_groups("") if group != "hydra"]

    def options(self, group: str) -> list[str]:
        """With those in subfolders, such as `ngnn/tu`."""
        options = self._files.get_group_options(group)
        for folder in self._files.get_group_options(group, ObjectType.GROUP):
            options += [f"{folder}/{option}" for option in self.options(f"{group}/{folder}")]
        return options

    def _is_choice(self, override: str) -> bool:
        return parse(override).key_or_group in self.groups

    def _merge_files(self, options: tuple[str, ...]) -> tuple[dict[str, Any], Choices]:
        parsed = [parse(option) for option in options]
        chosen = create_defaults_list(
            self._files, self.config_name, parsed, prepend_hydra=True, skip_missing=False
        )
        tree: dict[str, Any] = {}
        for default in chosen.defaults:
            if default.config_path != SCHEMA:
                tree = _merged(tree, self._content(default.config_path, default.package))
        del tree["hydra"]
        return tree, chosen.overrides.known_choices

    def _read(self, path: str, package: str) -> Any:
        file = self._files.load_config(path)
        assert file is not None
        content = OmegaConf.to_container(file.config)
        for name in reversed(package.split(".") if package else []):
            content = {name: content}
        return content


@functools.cache
def shipped() -> Composer:
    """Reading the files takes most of a composition, and these do not change."""
    return Composer()


def _named(schema: dict[str, Any], words: set[str]) -> dict[str, Any]:
    """All sections, with only the keys that are among `words`."""
    return {
        key: _named(value, words) if isinstance(value, dict) else value
        for key, value in schema.items()
        if key in words or isinstance(value, dict)
    }


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
