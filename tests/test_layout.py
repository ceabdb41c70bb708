"""Imports run one way, and a name has one meaning."""

import ast
import difflib
from collections import defaultdict
from pathlib import Path

import pytest

from ngnn.config import choices
from ngnn.launch.checks import NEAR
from ngnn.settings.model import AXES

PACKAGE = Path(__file__).parents[1] / "ngnn"
SOURCES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}
FROM_THE_TOP = [
    "cli", "api", "loop", "tasks", "tables", "tuning", "training", "launch", "prediction",
    "expressivity", "scoring", "reporting", "engine", "runtime", "identity", "runs", "config", "nn",
    "wl", "batch", "ops", "bags", "data", "settings", "output_folder", "files", "jit", "ragged",
    "errors",
]  # fmt: skip


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(package):
    trees = [tree for path, tree in SOURCES.items() if Path(path.parts[0]).stem == package]
    return {name for tree in trees for name in imported(tree)}


def packages_used_by(package):
    ours = {name.split(".")[1] for name in imports_of(package) if name.startswith("ngnn.")}
    return ours - {package, "__version__"}


def test_every_package_has_its_place():
    assert {Path(path.parts[0]).stem for path in SOURCES} == {*FROM_THE_TOP, "__init__"}


@pytest.mark.parametrize("package", FROM_THE_TOP)
def test_a_package_imports_only_those_below_it(package):
    assert packages_used_by(package) <= set(FROM_THE_TOP[FROM_THE_TOP.index(package) :])


@pytest.mark.parametrize("package", ["prediction", "expressivity", "launch"])
def test_these_do_not_import_training(package):
    reached, pending = set(), {package}
    while pending:
        reached |= pending
        pending = set().union(*map(packages_used_by, pending)) - reached
    assert "training" not in reached


def test_operators_know_only_tensors():
    assert packages_used_by("ops") == {"jit"}


@pytest.mark.parametrize("package", ["reporting", "settings", "bags", "wl"])
def test_these_import_no_torch(package):
    assert not [name for name in imports_of(package) if name.split(".")[0] == "torch"]


def test_models_import_no_numpy_but_for_nest_which_builds_its_own_batch():
    users = [
        p.name for p, tree in SOURCES.items() if p.parts[0] == "nn" and "numpy" in imported(tree)
    ]
    assert users == ["nest.py"]


def type_names(tree):
    """Yield a module's classes, and its type aliases: the top-level variables in CamelCase."""
    for node in tree.body:
        match node:
            case ast.ClassDef(name):
                yield name
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                if name.lstrip("_")[:1].isupper() and not name.isupper():
                    yield name


def test_aliases_count_as_type_names_but_constants_do_not():
    source = "class A: ...\nRows = list[int]\nStep: TypeAlias = str\nLIMIT = 3\nlog = None"
    assert list(type_names(ast.parse(source))) == ["A", "Rows", "Step"]


def test_no_two_classes_or_type_aliases_have_one_name():
    files = defaultdict(list)
    for path, tree in SOURCES.items():
        for name in type_names(tree):
            files[name].append(str(path))
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("axis", AXES)
def test_no_key_of_a_part_would_be_taken_for_a_mistyped_common_key(axis):
    common = choices.common_keys(axis)
    assert not [
        k for k in choices.shipped_keys(axis) if difflib.get_close_matches(k, common, 1, NEAR)
    ]
