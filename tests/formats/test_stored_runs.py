"""Runs that earlier code stored. A new format adds a folder here; none is ever made again.

Each holds graphs, a run that was killed in its last fold, and that run's predictions; a run on
molecules, whose features are stored with it; and results of the lab. Format 1 also has a TU set.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ngnn.runs import records
from ngnn.tasks import simulate

COMMAND = (
    *("dataset=graph6", "dataset.path=graphs.g6", "split.kind=random", "policy.hops=1"),
    *("gnn.width=4", "train.epochs=4", "train.batch_size=8", "train.lr=0.01", "device=cpu"),
    "output_dir=run",
)
SIZES = {
    1: ("split.folds=3", "gnn.layers=2", "train.ensemble_every=2"),
    2: ("split.folds=2", "gnn.layers=1", "train.ensemble_every=4"),
}
RUNNING = "train.norm_statistics=running"
AS_LABELLED = ("dataset.positive=sparse", "dataset.metric=accuracy")
FORMER_DEFAULTS = {1: (RUNNING, *AS_LABELLED), 2: ()}
format_1_only = pytest.mark.parametrize("version", [1], indirect=True)


@pytest.fixture(params=SIZES, autouse=True)
def version(request, ngnn):
    stored, others = Path(__file__).parent / str(request.param), shutil.ignore_patterns("released")
    shutil.copytree(stored, ".", ignore=others, dirs_exist_ok=True)
    return request.param


def within(written, read):
    if isinstance(written, dict):
        return all(within(value, read[key]) for key, value in written.items())
    if isinstance(written, list):
        return all(within(*pair) for pair in zip(written, read, strict=True))
    return written == read


@pytest.mark.parametrize("run", ["run", "molecules/run"])
def test_the_record_opens_whole(version, run):
    path = Path(run, "result.json")
    written = json.loads(path.read_bytes())
    assert written.pop("format_version") == version
    assert within(written, records.read(path).model_dump(mode="json"))


def test_the_runs_are_reported(ngnn):
    code, output = ngnn("task=report", "report.folders=[.]", "report.output=new")
    assert code == 0, output
    table = pd.read_csv("new/report.csv")
    reported = table["test_mean"][~table["method"].str.endswith("ensemble")]
    stored = [records.read(path).test.mean for path in Path().glob("**/run/result.json")]
    assert sorted(reported) == pytest.approx(sorted(stored))


@pytest.mark.parametrize(
    ("version", "folder", "graphs"),
    [
        *((version, ".", "graphs.g6") for version in SIZES),
        *((version, "molecules", "molecules.csv") for version in SIZES),
        (1, "tu", "toy"),
    ],
    indirect=["version"],
)
def test_the_checkpoints_predict_what_they_did(ngnn, monkeypatch, version, folder, graphs):
    monkeypatch.chdir(folder)
    code, output = ngnn(
        "task=predict", "checkpoint=run", f"dataset.path={graphs}", "output_dir=new"
    )
    assert code == 0, output
    new, old = map(pd.read_csv, ["new/predictions.csv", "predictions.csv"])
    pd.testing.assert_frame_equal(new[old.columns], old, atol=1e-5)
    assert ("not checked" in set(new["unseen"])) == (version == 1 and folder != ".")


@format_1_only
def test_a_model_with_ogbs_chiral_tag_gives_all_spellings_one_prediction(ngnn):
    Path("new.smi").write_text("C[C@H](N)C(=O)O\nN[C@@H](C)C(=O)O\nC[C@@H](N)C(=O)O\n")
    ngnn("task=predict", "checkpoint=molecules/run", "dataset.path=new.smi", "output_dir=new")
    one, respelled, mirrored = pd.read_csv("new/predictions.csv")["kind_p_ring"]
    assert [one, respelled] == pytest.approx([0.356215183] * 2, abs=1e-6)
    assert abs(one - mirrored) > 1e-4


@pytest.mark.parametrize(
    ("version", "folder", "runs"),
    [
        (1, ".", "run"),
        (1, "molecules", "[run,twin]"),
        (2, ".", "[run,twin]"),
        (2, "molecules", "[run,twin]"),
    ],
    indirect=["version"],
)
def test_an_ensemble_is_scored_on_the_data_as_they_were_read(ngnn, monkeypatch, folder, runs):
    monkeypatch.chdir(folder)
    shutil.copytree("run", "twin")
    code, output = ngnn("task=ensemble", f"checkpoint={runs}", "output_dir=new")
    assert code == 0, output
    record = records.read(Path("run/result.json"))
    ensemble = records.load(records.Ensemble, Path("new/ensemble.json"))
    assert (ensemble.metric, ensemble.unit) == (record.metric, record.dataset.unit)
    assert ensemble.test.model_dump() == pytest.approx(record.test.model_dump(), abs=1e-5)


def test_the_killed_run_carries_on(ngnn, version):
    before = records.read(Path("run/result.json"))
    code, output = ngnn(*COMMAND, *SIZES[version], *FORMER_DEFAULTS[version])
    assert code == 0, output
    after = records.read(Path("run/result.json"))
    assert after.complete
    assert (after.run_id, after.runs[:-1]) == (before.run_id, before.runs)
    assert "epoch 1/4" not in output


@format_1_only
@pytest.mark.parametrize(
    ("given", "difference"),
    [
        (AS_LABELLED, "(train.norm_statistics is running there and reestimated here)"),
        ((RUNNING,), "dataset.positive is sparse there"),
        ((RUNNING, AS_LABELLED[0]), "dataset.metric is accuracy there and rocauc here"),
    ],
)
def test_it_is_not_passed_off_as_a_run_of_todays_defaults(ngnn, given, difference):
    code, output = ngnn(*COMMAND, *SIZES[1], *given)
    assert code == 1
    assert difference in output


def test_a_paired_test_carries_on(ngnn, version):
    path = Path("lab/brec/result.json")
    before = json.loads(path.read_bytes())
    code, output = ngnn(
        *("experiment=brec/ds", "dataset=graph6", "dataset.path=lab/pairs.g6", "gnn.layers=2"),
        *("train.epochs=1", "device=cpu", "output_dir=lab/brec"),
        *([RUNNING] if version == 1 else []),
    )
    assert code == 0, output
    after = json.loads(path.read_bytes())
    assert after["complete"] and after["pairs"]["0"] == before["pairs"]["0"]


@format_1_only
def test_a_simulation_is_reported():
    folder = Path("lab/simulate")
    result = json.loads((folder / "result.json").read_bytes())
    assert "| 10 | 0.393 | 0.099 |" in simulate.summarise({folder: result}, folder)


@format_1_only
def test_a_qm9_run_that_dropped_the_wrong_molecules_opens_and_stays_apart():
    path, keys = Path("run/result.json"), []
    written = json.loads(path.read_bytes())
    for extra in ({}, {"dataset.exclusion": "listed"}, {"dataset.exclusion": "following"}):
        path.write_text(json.dumps(written | {"settings": written["settings"] | extra}))
        keys.append(records.read(path).key)
    assert keys[0] == keys[1] != keys[2]
