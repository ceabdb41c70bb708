"""The source code that a config names outside this package, which is part of a run's identity."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

from ngnn.settings.root import Config

INSTALLED = ("site-packages", "dist-packages")
OURS = __name__.partition(".")[0]


def digest(config: Config) -> str | None:
    """A hash of the named modules and of the user's modules that they import; None if all is ours.

    Comments and layout do not count. An installed library counts by its version.
    """
    targets = [
        config.task,
        *(part.target for part in (config.policy, config.gnn, config.aggregation)),
    ]
    targets += [step.target for step in config.dataset.transforms]
    named = {str(target) for target in targets if "." in str(target)}
    if not (named := {name for name in named if name.partition(".")[0] != OURS}):
        return None
    texts = {_versions(name.partition(".")[0]) for name in named}
    texts |= {ast.unparse(tree) for tree in _reachable(named)}
    return hashlib.sha256(repr(sorted(texts)).encode()).hexdigest()[:12]


def _reachable(names: set[str]) -> Iterator[ast.Module]:
    pending, seen = [module for name in names for module in _editable_modules(name)], set()
    while pending:
        module = pending.pop()
        if module.name in seen:
            continue
        seen.add(module.name)
        yield (tree := ast.parse(Path(str(module.origin)).read_bytes()))
        for name in _imports(tree, module.parent or ""):
            pending += _editable_modules(name)


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def _editable_modules(name: str) -> Iterator[ModuleSpec]:
    """The source files along a dotted name, found without running any of them."""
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
def _versions(package: str) -> str:
    return " ".join(sorted(map(version, packages_distributions().get(package, []))))
