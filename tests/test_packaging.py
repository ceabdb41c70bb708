import ast
import os
import subprocess
import sys
import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ngnn.config.composer import Composer
from scripts import document_config

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REQUIREMENTS = [Requirement(line) for line in PROJECT["project"]["dependencies"]]


def test_the_wheel_gets_every_package_and_data_file():
    setup = PROJECT["tool"]["setuptools"]
    shipped = set()
    for package in setup["packages"]:
        folder = ROOT / setup["package-dir"].get(package, package.replace(".", "/"))
        for pattern in ["*.py", *setup["package-data"].get(package, [])]:
            shipped.update(folder.glob(pattern))
    files = [*(ROOT / "ngnn").rglob("*.*"), *(ROOT / "conf").rglob("*.*")]
    assert [file for file in files if file not in shipped and "__pycache__" not in file.parts] == []


def test_everything_that_the_source_imports_is_a_dependency():
    modules = set()
    for file in (ROOT / "ngnn").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.split(".")[0])
    declared = {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}
    providers = metadata.packages_distributions()
    for module in modules - sys.stdlib_module_names - {"ngnn", "pydantic_core", "triton"}:
        assert declared & set(map(canonicalize_name, providers[module])), module


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in REQUIREMENTS:
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (
            "ngnn.bags",
            "Central CustomPolicy EdgeDeleted Ego EgoPair EgoPlus Identity NodeDeleted "
            "NodeDropped "
            "NodeMarked Policy Reads Tie Whole",
        ),
        (
            "ngnn.nn",
            "Attention BaseGNN Conv DS DSS DropGNN EdgeConditioned Edges Encoder GAT GCN GGNN GIN "
            "GINE GNNAK GatedGCN GraphConv HyMN I2 IDGNN Inputs MeanGCN N2GNN Nest Nested Output "
            "PNA PPGN ReIGN Reconstruction SAGE SSWL SUN Scheme SortPool Steps Subgraphormer "
            "SumGCN",
        ),
        ("ngnn.ops", "Bag Batch BatchNorm Block Dropout Grouping Linear Relation Rows State"),
    ],
)
def test_no_public_name_comes_or_goes_by_accident(module, names):
    assert sorted(import_module(module).__all__) == names.split()


def test_the_manual_lists_the_keys_of_the_schemas():
    current = document_config.PAGE.read_text() == document_config.page()
    assert current, "run python scripts/document_config.py"


def make(*arguments):
    command = ["make", "--no-print-directory", "--old-file=.venv/installed", *arguments]
    alone = {"PATH": os.environ["PATH"]}  # without the variables of a make that runs this test
    return subprocess.check_output(command, cwd=ROOT, env=alone, text=True)


def test_make_help_describes_every_table():
    described = [line.split()[0] for line in make("help").splitlines() if len(line.split()) > 2]
    assert set(Composer().options("table")) < set(described)


@pytest.mark.parametrize(
    ("variables", "overrides"),
    [
        (["PARTS=main"], ["'table.only_parts=[main]'"]),
        (["DATASETS=dd mutag"], ["'table.datasets=[dd,mutag]'"]),
        (["SEEDS=0,1", "QUICK=0"], ["'table.seeds=[0,1]'"]),
        (["QUICK=1", "ARGS=device=cpu"], ["table.quick=true", "device=cpu"]),
        (["JOBS=2"], ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]),
        (
            ["JOBS=2", "LAUNCHER=slurm"],
            ["hydra/launcher=slurm", "hydra.launcher.array_parallelism=2"],
        ),
    ],
)
def test_make_hands_its_variables_to_the_table(variables, overrides):
    words = make("--dry-run", "table4", *variables).replace("\\\n", "").split()
    assert words[1:] == ["train.py", "task=table", "table=table4", *overrides]
