"""Finds the source of a user's modules as it was when Python loaded them, to hash it."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

import psutil

from ngnn.config.live_code import LiveCode, matches

INSTALLED = ("site-packages", "dist-packages")
OURS = __name__.partition(".")[0]
_LOADED: dict[str, tuple[ModuleSpec | None, str, ast.Module]] = {}
_distributions = cache(packages_distributions)


def reachable(names: set[str]) -> Iterator[str]:
    """Yield the code of each user's module that these dotted names import, directly or not."""
    pending, seen = [module for name in names for module in _editable_modules(name)], set()
    while pending:
        module = pending.pop()
        if module.name in seen:
            continue
        seen.add(module.name)
        text, tree = _as_loaded(module)
        yield text
        for name in _imports(tree, module.parent or ""):
            pending += _editable_modules(name)


def _as_loaded(spec: ModuleSpec) -> tuple[str, ast.Module]:
    """Return a module's normalised source and its syntax tree.

    If the file was edited after the import, a description of the loaded module replaces the source.
    The file is read once for each import or reload, each of which gives the module a new spec.
    """
    module = sys.modules.get(spec.name)
    if module and spec.name in _LOADED and _LOADED[spec.name][0] is module.__spec__:
        return _LOADED[spec.name][1:]
    file = Path(str(spec.origin))
    tree = ast.parse(file.read_bytes())
    text = ast.unparse(tree)
    if module:
        edited = file.stat().st_ctime > psutil.Process().create_time()
        if edited and not matches(module, tree):  # the file changed after it was imported
            members = {key: value for key, value in vars(module).items() if key[:2] != "__"}
            text = repr(LiveCode(spec.name).describe(members))
        _LOADED[spec.name] = module.__spec__, text, tree
    return text, tree


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def _editable_modules(name: str) -> Iterator[ModuleSpec]:
    """Yield the user's own modules along a dotted name, without importing any of them."""
    top, *inner = name.split(".")
    spec = None if top in {OURS, "__main__", *sys.stdlib_module_names} else find_spec(top)
    while spec:
        file = Path(spec.origin or "")
        if file.suffix == ".py" and set(file.parts).isdisjoint(INSTALLED):
            yield spec
        if not (inner and (folders := spec.submodule_search_locations)):
            return
        spec = PathFinder.find_spec(f"{spec.name}.{inner.pop(0)}", list(folders))


@cache
def versions(package: str) -> str:
    """Return the versions of the installed distributions that provide a top-level package."""
    return " ".join(sorted(map(version, _distributions().get(package, []))))
