"""Imports run one way, and a name has one meaning."""

import ast
import difflib
from collections import Counter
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
    "api", "loop", "cli", "tasks", "tables", "tuning", "training", "launch", "prediction",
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


def test_no_two_classes_have_one_name():
    classes = [n for tree in SOURCES.values() for n in tree.body if isinstance(n, ast.ClassDef)]
    assert [name for name, count in Counter(n.name for n in classes).items() if count > 1] == []


@pytest.mark.parametrize("axis", AXES)
def test_no_key_of_a_part_would_be_taken_for_a_mistyped_common_key(axis):
    common = choices.common_keys(axis)
    assert not [
        k for k in choices.shipped_keys(axis) if difflib.get_close_matches(k, common, 1, NEAR)
    ]
