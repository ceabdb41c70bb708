"""Whole commands, with real workers."""

import re
import signal
import time
from functools import partial

import psutil
import pytest

from ngnn.runs import records
from tests.training import toy, two_cores
from tests.training.test_tracking import read_back

RECIPE = ("gnn.dropout=0.2", "train.checkpoint_seconds=0")


def command(graphs, folder, *changes, flags=(), during_fold_1=None):
    """Its exit code and its output."""
    arguments = [*flags, *toy.command(graphs, folder / "run", *RECIPE, *changes)]
    [code] = toy.exit_codes(
        [toy.start(arguments, partial(two_cores.prepare, folder, during_fold_1))]
    )
    return code, (folder / "output.txt").read_text()


def numbers(run):
    return toy.numbers(records.read(run / "result.json"))


def workers(folder):
    return [int(path.stem) for path in folder.glob("*.worker")]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def in_turn(graphs, tmp_path_factory):
    """In this process, with however many threads it has."""
    folder = tmp_path_factory.mktemp("in_turn")
    return toy.numbers(toy.train(graphs, folder, *RECIPE, "train.at_a_time=1"))


def test_folds_side_by_side_have_the_digits_of_folds_in_turn(graphs, tmp_path, in_turn):
    code, output = command(graphs, tmp_path)
    assert (code, len(workers(tmp_path))) == (0, 2), output
    assert numbers(tmp_path / "run") == in_turn
    assert records.read(tmp_path / "run/result.json").complete
    assert [output.count(f"Fold {fold}, epoch 1/4") for fold in range(3)] == [1, 1, 1]


def test_a_fold_alone_has_them_too(graphs, tmp_path, in_turn):
    assert command(graphs, tmp_path, "split.only=2")[0] == 0
    assert numbers(tmp_path / "run") == in_turn[2:]
    assert records.read(tmp_path / "run/result.json").environment["threads"] == 1
    assert not workers(tmp_path)


def test_fresh_workers_have_them_too_and_share_one_wandb_run(
    graphs, tmp_path, in_turn, monkeypatch
):
    """W&B's threads rule out a fork."""
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        code, output = command(graphs, tmp_path, "wandb.mode=offline")
    imported = set(re.findall(r"\| +(torch|pandas)$", output, re.MULTILINE))
    assert imported == {"torch"}, "pandas takes up to seconds"
    assert code == 0 and "2 at a time" in output and "killed" not in output, output
    assert not workers(tmp_path), "only a forked worker inherits the watch"
    assert numbers(tmp_path / "run") == in_turn
    history = read_back(tmp_path / "run")["history"]
    for fold in in_turn:
        key = f"fold_{fold['fold']}/train_loss"
        assert [row[key] for row in history if key in row] == pytest.approx(fold["train_loss"])


def test_seeds_run_side_by_side_and_outlive_a_killed_worker(graphs, tmp_path, in_turn):
    jobs = "seed=0,1", "split.only=0,1"
    code, output = command(
        graphs, tmp_path, *jobs, flags=["-m"], during_fold_1=two_cores.kill_worker
    )
    assert code == 0 and "4 jobs, 2 at a time" in output, output
    assert "A worker was killed" in output and "[0] Fold 0" in output
    first, second = (numbers(next(tmp_path.glob(f"run/*seed{seed}*"))) for seed in (0, 1))
    assert first == in_turn[:2] != second
    assert (
        "Fold 1 resumes after epoch 2" in next(tmp_path.glob("run/sweeps/*/1/job.log")).read_text()
    )


def test_a_workers_error_is_one_message(graphs, tmp_path):
    code, output = command(graphs, tmp_path, "optimizer=sgd", "train.lr=1e30")
    assert (code, output.count("error: Training diverged")) == (1, 1), output
    assert "Traceback" not in output and "killed" not in output
    assert "not finite" in (tmp_path / "run/failed.json").read_text()


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        (two_cores.ctrl_c, 130),
        (two_cores.terminate_command, -signal.SIGTERM),
        (two_cores.kill_command, -signal.SIGKILL),
    ],
)
def test_workers_end_with_their_command_which_then_carries_on(
    graphs, tmp_path, in_turn, stop, expected
):
    seconds = f"train.checkpoint_seconds={0 if stop is two_cores.kill_command else 60}"
    code, output = command(graphs, tmp_path, seconds, during_fold_1=stop)
    assert code == expected and "Traceback" not in output, output
    deadline = time.monotonic() + 10
    while any(map(is_running, workers(tmp_path))):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert (tmp_path / "run/fold-1/resume.pt").exists()
    assert not (tmp_path / "run/failed.json").exists()
    assert toy.numbers(toy.train(graphs, tmp_path / "run", *RECIPE, "train.at_a_time=1")) == in_turn
