"""Hashes the code of a user's policy, to key the cache of its subgraphs."""

import copyreg
import hashlib
import inspect
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ngnn.config.live_code import LiveCode
from ngnn.config.loaded_source import INSTALLED, OURS, reachable, versions

log = logging.getLogger(__name__)


def digest(*objects: object) -> str | None:
    """Hash these objects together with all of the user's code and values that they refer to.

    Return None if one of those values cannot be inspected. The caller must then cache nothing.
    """
    state = _FullState({_package(getattr(each, "__module__", "")) for each in objects})
    try:
        texts = [repr(state.describe(objects)), *sorted(reachable(state.imports))]
    except Exception as error:  # a user's object may raise anything when it is inspected
        log.debug(f"The policy's subgraphs are not cached, since it cannot be hashed: {error!r}")
        return None
    texts += [versions(package) for package in sorted(set(map(_package, state.imports)))]
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:32]


class _FullState(LiveCode):
    """A `LiveCode` that follows references into all user modules, and into objects' pickled state.

    Hashing the source is not enough, because a script can assign to a module's globals, and a
    `repr` may omit state. The given packages count as the user's even if they are installed.
    """

    def __init__(self, packages: set[str]) -> None:
        super().__init__("__main__")
        self._packages = packages - {OURS} | {"__main__"}

    def describe(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and self._is_users(value.__name__):
            self.imports.add(value.__name__)
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                return self._each(item for item in vars(value).items() if item[0][:2] != "__")
        return super().describe(value)

    def _described(self, value: Any) -> Any:
        if inspect.ismethod(value):
            return self._each([value.__func__, value.__self__])
        return super()._described(value)

    def _definition(self, value: Any) -> Any:
        if self._is_users(module := getattr(value, "__module__", None) or ""):
            self.imports.add(module)
            self.module = module
        return super()._definition(value)

    def _instance(self, value: Any) -> Any:
        reduce = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(parts, str):  # the name of a global
            return parts
        return self._each(list(part) if isinstance(part, Iterator) else part for part in parts)

    def _is_users(self, module: str) -> bool:
        if (package := _package(module)) in self._packages:
            return True
        file = getattr(sys.modules.get(module), "__file__", None)
        if not file or package in {OURS, *sys.stdlib_module_names}:
            return False
        return set(Path(file).parts).isdisjoint(INSTALLED)


def _package(module: str) -> str:
    return module.partition(".")[0]
