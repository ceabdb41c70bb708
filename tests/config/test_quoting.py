from pathlib import Path

import pytest

from ngnn.config.composer import parse
from ngnn.config.quoting import as_typed
from ngnn.launch import checks


@pytest.mark.parametrize(
    "name",
    ["assay (1).csv", "Lösungen.csv", "run(2)", "Bob's.csv", "[2024] a=b.csv", "007", "R&D #1.csv"],
)
def test_a_path_is_taken_as_typed(name):
    assert parse(as_typed(f"dataset.path={name}")).value() == name
    assert parse(as_typed(f"checkpoint=[{name},other]")).value() == [name, "other"]


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("[IC50 (µM)]", ["IC50 (µM)"]),
        ("IC50 (µM)", ["IC50 (µM)"]),
        ("[log(Ki), Ki [nM],% left (1,2)]", ["log(Ki)", "Ki [nM]", "% left (1,2)"]),
        ("['a, b',ΔG,1.50,2024]", ["a, b", "ΔG", "1.50", "2024"]),
        ("[5'-NT,3'-NT]", ["5'-NT", "3'-NT"]),
    ],
)
def test_names_are_taken_as_typed(typed, names):
    overrides = ["dataset=smiles", "dataset.path=Lösungen (1).csv", f"dataset.targets={typed}"]
    dataset = checks.compose(overrides).dataset
    assert (dataset.path.name, dataset.targets) == ("Lösungen (1).csv", names)


def test_a_comma_sweeps_unless_it_is_in_a_files_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("May, June.csv").touch()
    assert parse(as_typed("dataset.path=May, June.csv")).value() == "May, June.csv"
    assert parse(as_typed("dataset.path=ä (1).csv,b.csv")).is_sweep_override()


@pytest.mark.parametrize(
    "override",
    [
        "dataset.path='a (1).csv'",
        r"dataset.path=a\ \(1\).csv",
        "dataset.path=null",
        "dataset.path=${oc.env:FILE,a.csv}",
        "dataset.name=choice(a,b)",
        "dataset.targets=[a, b],[c]",
        "dataset.targets=[]",
        "dataset.positive=true",
        "train.lr=(1",
        "~dataset.path",
    ],
)
def test_what_hydra_reads_rightly_or_is_no_text_stays(override):
    assert as_typed(override) == override
