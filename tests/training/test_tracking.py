import json
import subprocess
import sys
from unittest.mock import Mock

import pytest
import wandb

from ngnn import cli
from ngnn.runs import records
from ngnn.training.trainer import Trainer
from scripts import dashboard
from tests.training import toy

OFFLINE = ("wandb.mode=offline", "split.only=[0,1]", "train.ensemble_every=2")


def read_back(folder):
    """The offline W&B run in a run's folder."""
    [path] = folder.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", path]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    events = list(map(json.loads, lines))

    def of(kind):
        return [event[kind] for event in events if event["type"] == kind]

    return {
        "group": of("run")[0]["run_group"],
        "config": of("run")[0]["config"]["update"],
        "history": [event["item"] for event in of("history")],
        "summary": {k: v for event in of("summary") for k, v in event.get("update", {}).items()},
        "exit_code": of("exit")[0].get("exit_code", 0),
    }


@pytest.fixture(scope="module")
def sweep(graphs, tmp_path_factory):
    """Three seeds, of which the middle one raises."""
    folder, run_epoch = tmp_path_factory.mktemp("sweep"), Trainer.run_epoch

    def fragile(self, advance):
        if self.seed == 1:
            raise RuntimeError("the middle one")
        yield from run_epoch(self, advance)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(Trainer, "run_epoch", fragile)
        patch.chdir(folder)
        command = toy.command(graphs, folder / "out", *OFFLINE, "seed=0,1,2")
        patch.setattr(sys, "argv", ["ngnn", "--multirun", *command])
        cli.main()
    assert stop.value.code
    folders = [next(folder.glob(f"out/*seed{seed}*")) for seed in range(3)]
    return folders, list(map(read_back, folders))


def test_each_job_is_a_run_of_its_own_and_a_failure_is_marked(sweep):
    folders, runs = sweep
    assert [run["config"]["seed"] for run in runs] == [0, 1, 2]
    assert [run["exit_code"] for run in runs] == [0, 1, 0]
    assert {run["group"] for run in runs} == {"toy"}
    assert runs[1]["summary"]["error"] == "RuntimeError: the middle one"
    assert "in fragile" in (folders[1] / "failed.log").read_text()


def test_curves_and_summary_are_those_of_the_record(sweep):
    record, run = records.read(sweep[0][2] / "result.json"), sweep[1][2]
    for fold in record.runs:
        key = f"fold_{fold.fold}/train_loss"
        logged = {row["epoch"]: row[key] for row in run["history"] if key in row}
        assert logged == pytest.approx(dict(enumerate(fold.train_loss, 1)))
    expected = {
        "test": record.test.mean,
        "test_std": record.test.std,
        "test_ensemble": sum(fold.test_ensemble for fold in record.runs) / 2,
        "throughput": record.throughput,
        "peak_memory_mb": record.peak_memory_mb,
    }
    assert {key: run["summary"][key] for key in expected} == pytest.approx(expected)


def test_jobs_of_one_fold_each_log_their_own_score_and_no_running_mean(
    graphs, tmp_path, monkeypatch
):
    runs = [Mock(summary={}) for _ in range(3)]
    monkeypatch.setattr("ngnn.reporting.wandb_run.start", Mock(side_effect=runs))
    for fold in range(3):
        changes = "wandb.mode=offline", "train.epochs=1", f"split.only={fold}"
        record = toy.train(graphs, tmp_path, *changes)
    assert [run.summary["test"] for run in runs] == [fold.test for fold in record.runs]
    losses = [run.log.call_args.args[0]["mean/train_loss"] for run in runs]
    assert losses == [fold.train_loss[-1] for fold in record.runs]


def test_the_dashboard_shows_only_what_runs_log(sweep):
    run = sweep[1][0]
    workspace = dashboard.build("someone", "ngnn", dataset="toy")
    assert '"data' in workspace._to_model().spec.model_dump_json()
    assert run["config"]["data"] == "toy"
    scores, curves, costs, _ = (section.panels for section in workspace.sections)
    for panel in scores:
        section, _, key = panel.groupby.name.partition(".")
        assert run["config"][section][key] if key else run["config"][section]
    plotted = [name for panel in curves for name in panel.y]
    plotted += [axis.name for panel in costs for axis in (panel.x, panel.y)]
    assert set(plotted) <= run["summary"].keys()


@pytest.mark.parametrize("fault", ["absent", "init", "log"])
def test_wandb_never_costs_a_run(sweep, graphs, tmp_path, monkeypatch, caplog, fault):
    def fail(*args, **kwargs):
        raise wandb.errors.CommError("down")

    if fault == "absent":
        monkeypatch.setitem(sys.modules, "wandb", None)
    else:
        monkeypatch.setattr(wandb if fault == "init" else wandb.Run, fault, fail)
    record = toy.train(graphs, tmp_path, *OFFLINE)
    assert toy.numbers(record) == toy.numbers(records.read(sweep[0][0] / "result.json"))
    assert caplog.text.count("W&B failed") == 1
