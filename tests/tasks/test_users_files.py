"""No command replaces or deletes a file that ngnn did not write."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ngnn.data import splits
from ngnn.runs import records

STORED = Path(__file__).parents[1] / "formats" / "2"
TRAIN = (
    *("dataset=graph6", "dataset.path=graphs.g6", "split.kind=random", "split.folds=3"),
    *("policy=none", "gnn.width=4", "gnn.layers=1", "train.epochs=2", "train.ensemble_every=1"),
    "train.at_a_time=1",
)
PREDICT = ("task=predict", "checkpoint=run", "dataset.path=graphs.g6", "output_dir=out")
MINE = "These are my own notes.\n"


@pytest.fixture(autouse=True)
def files(ngnn):
    shutil.copy(STORED / "graphs.g6", ".")
    shutil.copytree(STORED / "run", "run")


def mine(name):
    (path := Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(MINE)
    return path


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            ((*TRAIN, "output_dir=out"), name)
            for name in ("held_out.csv", "report.html", "result.json", "run.json", "failed.log")
        ),
        ((*TRAIN, "output_dir=out"), "fold-1/selected.pt"),
        (PREDICT, "predictions.csv"),
        ((*PREDICT, "predict.embeddings=[graph]"), "embeddings.npz"),
        (("task=report", "report.folders=[run]", "report.output=out"), "report.tex"),
        (("task=simulate", "output_dir=out"), "figure3.png"),
        (("task=simulate", "output_dir=out"), "result.json"),
    ],
)
def test_a_file_in_the_way_stops_the_command_before_any_work(ngnn, command, name):
    path = mine(name)
    code, output = ngnn(*command)
    assert code == 1 and f"would replace {path}" in output, output
    assert path.read_text() == MINE
    assert [file for file in Path("out").rglob("*") if file.is_file()] == [path]


def test_predicting_again_removes_only_its_own_stale_files(ngnn):
    scores = mine("scores.json")
    assert ngnn(*PREDICT, "predict.embeddings=[graph]")[0] == 0
    assert ngnn(*PREDICT)[0] == 0
    assert scores.read_text() == MINE and not Path("out/embeddings.npz").exists()
    edited = mine("predictions.csv")
    assert ngnn(*PREDICT)[0] == 1 and edited.read_text() == MINE


def test_a_runs_edited_table_is_kept_when_it_is_written_again(ngnn):
    assert ngnn(*TRAIN, "output_dir=out")[0] == 0
    table = Path("out/held_out.csv").read_text()
    mine("held_out.csv"), mine("failed.log"), mine("ensemble.json")
    assert ngnn(*TRAIN, "output_dir=out")[0] == 0
    assert ngnn("task=ensemble", "checkpoint=out")[0] == 1
    assert Path("out/held_out.csv").read_text() == table
    for name in ("held_out.csv.changed-1", "failed.log", "ensemble.json"):
        assert Path("out", name).read_text() == MINE


@pytest.mark.parametrize("name", ["1", "1/status", "1/job.log", "worker-0.lock", "1/h/config.yaml"])
def test_a_sweep_stops_before_any_job_at_a_file_in_its_way(ngnn, name):
    path, folder = mine(name), ("hydra.sweep.dir=out", "hydra.output_subdir=h")
    code, output = ngnn("--multirun", *TRAIN, "split.only=0,1", *folder)
    assert code == 1 and str(path) in output and "another hydra.sweep.dir" in output
    assert path.read_text() == MINE and not Path("out/0").exists()


def test_a_sweep_can_use_its_own_folder_again(ngnn):
    notes, command = mine("0/notes.txt"), (*TRAIN, "split.only=0", "hydra.sweep.dir=out")
    assert ngnn("--multirun", *command)[0] == ngnn("--multirun", *command)[0] == 0
    assert notes.read_text() == MINE


def test_a_table_keeps_other_files_in_its_folder(ngnn, probe):
    command = (*probe, "task=table", "table=probes", "table.quick=true", "output_dir=out")
    notes = mine("tables/probes/notes.txt")
    assert ngnn(*command)[0] == ngnn(*command)[0]
    assert notes.read_text() == MINE
    (report,) = Path("out/tables/probes").glob("*/report.md")
    shutil.rmtree(report.parent / "records")
    report.write_text(MINE)
    assert "would replace" in ngnn(*command)[1] and report.read_text() == MINE


@pytest.mark.parametrize("lost", [[], ["folds.npz"]])
def test_later_tasks_use_the_stored_folds_whatever_a_library_does(ngnn, monkeypatch, lost):
    assert ngnn(*TRAIN, "output_dir=whole")[0] == 0
    assert ngnn(*TRAIN, "output_dir=out", "split.only=[0,1,2]" if lost else "split.only=0")[0] == 0
    for name in lost:
        Path("out", name).unlink()
    usual = splits.every_fold
    monkeypatch.setattr(splits, "every_fold", lambda *given: usual(*given)[::-1])
    assert ngnn(*TRAIN, "output_dir=out")[0] == 0
    assert ngnn("task=ensemble", "checkpoint=out")[0] == 0
    whole, resumed = (records.read(Path(run, "result.json")).runs for run in ("whole", "out"))
    assert [run.train_loss for run in resumed] == [run.train_loss for run in whole]
    ensemble = records.load(records.Ensemble, Path("out/ensemble.json"))
    np.testing.assert_allclose([run.test for run in ensemble.runs], [run.test for run in whole])
    assert Path("out/held_out.csv").read_text() == Path("whole/held_out.csv").read_text()
