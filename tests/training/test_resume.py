import errno
import signal
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
from submitit.core.job_environment import SignalHandler

from ngnn.errors import UserError
from ngnn.reporting.records import gather
from ngnn.runs import checkpoints, records
from ngnn.training.trainer import Trainer
from tests.training import toy

# Everything that has state or draws random numbers.
RECIPE = (
    *("train.epochs=8", "train.ensemble_every=3", "gnn.dropout=0.2"),
    *("policy.sample=0.5", "policy.votes=2", "schedule=plateau", "schedule.patience=1"),
)
EVERY_EPOCH = "train.checkpoint_seconds=0"


@pytest.fixture(scope="module")
def unbroken(graphs, tmp_path_factory):
    return toy.train(graphs, tmp_path_factory.mktemp("unbroken"), *RECIPE)


@pytest.fixture
def epochs_run(monkeypatch):
    seen, run_epoch = [], Trainer.run_epoch

    def spy(self, advance):
        seen.append((self.fold, self.epoch + 1))
        yield from run_epoch(self, advance)

    monkeypatch.setattr(Trainer, "run_epoch", spy)
    return seen


def test_a_run_carries_on_after_each_kind_of_signal(graphs, tmp_path, unbroken, epochs_run):
    for fold, number in enumerate([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]):
        prepare = partial(toy.signal_during, fold, 5, number)
        unwarned = [EVERY_EPOCH] if number == signal.SIGKILL else []
        process = toy.start(toy.command(graphs, tmp_path, *RECIPE, *unwarned), prepare)
        assert toy.exit_codes([process]) == [130 if number == signal.SIGINT else -number]
        state = checkpoints.load(tmp_path / f"fold-{fold}/resume.pt")
        assert len(state["curves"]["train_loss"]) == 4
    assert not records.read(tmp_path / "result.json").complete
    assert not (tmp_path / "failed.json").exists()

    resumed = toy.train(graphs, tmp_path, *RECIPE)
    assert toy.numbers(resumed) == toy.numbers(unbroken)
    assert resumed.complete
    assert epochs_run == [(2, 5), (2, 6), (2, 7), (2, 8)]
    assert not [*tmp_path.glob("*/*.partial"), *tmp_path.glob("*/resume.pt")]


def test_slurms_preemption_in_a_numba_call_saves_and_then_requeues(
    graphs, tmp_path, unbroken, epochs_run, monkeypatch
):
    """With submitit's own handler, and the wrapping that Python gives a kernel's stray error."""
    at_requeue, run_epoch = [], Trainer.run_epoch
    slurm = Mock(global_rank=0, _requeue=lambda _: at_requeue.extend(tmp_path.glob("*/resume.pt")))
    handler = SignalHandler(
        slurm, Mock(), Mock(function=None, _timeout_min=60, _timeout_countdown=3)
    )

    def kernel(_):
        try:
            signal.raise_signal(signal.SIGUSR2)
        except SystemExit as stop:
            raise SystemError("returned a result with an exception set") from stop

    def preempted(self, advance):
        return run_epoch(self, kernel if self.epoch == 4 else advance)

    before = signal.signal(signal.SIGUSR2, handler.checkpoint_and_try_requeue)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "run_epoch", preempted)
        toy.train(graphs, tmp_path, *RECIPE)
    assert signal.signal(signal.SIGUSR2, before) == handler.checkpoint_and_try_requeue
    assert at_requeue == [tmp_path / "fold-0/resume.pt"]
    assert not (tmp_path / "failed.json").exists()

    epochs_run.clear()
    resumed = toy.train(graphs, tmp_path, *RECIPE, "split.only=0")
    assert toy.numbers(resumed) == toy.numbers(unbroken)[:1]
    assert epochs_run[0] == (0, 5)


def test_a_full_disk_loses_only_the_epoch_in_hand(
    graphs, tmp_path, unbroken, epochs_run, monkeypatch
):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if epochs_run[-1:] != [(1, 6)]:
            return write_bytes(path, content)
        write_bytes(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="Free some space"):
        patch.setattr(Path, "write_bytes", fill_up)
        toy.train(graphs, tmp_path, *RECIPE, EVERY_EPOCH)
    assert "fold 1" in gather([tmp_path]).failures[0].error

    epochs_run.clear()
    assert toy.numbers(toy.train(graphs, tmp_path, *RECIPE)) == toy.numbers(unbroken)
    assert epochs_run[0] == (1, 6)
    assert not list(tmp_path.glob("failed.*"))


def test_jobs_for_the_same_and_for_different_folds_share_a_folder(graphs, tmp_path, unbroken):
    commands = [
        toy.command(graphs, tmp_path, *RECIPE, f"split.only={only}")
        for only in ("[0,1]", "[0,1]", 2)
    ]
    assert toy.exit_codes([toy.start(command) for command in commands]) == [0, 0, 0]
    merged = records.read(tmp_path / "result.json")
    assert toy.numbers(merged) == toy.numbers(unbroken)
    assert merged.complete


def test_a_finished_run_is_left_as_it_is(graphs, tmp_path, epochs_run):
    first = toy.train(graphs, tmp_path, "split.only=1")
    epochs_run.clear()
    assert toy.train(graphs, tmp_path, "split.only=1") == first
    assert not epochs_run


def test_a_folder_with_another_run_is_refused_and_untouched(graphs, tmp_path):
    toy.train(graphs, tmp_path, "split.only=0")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(UserError, match=r"train\.lr is 0\.01 there and 0\.5 here"):
        toy.train(graphs, tmp_path, "train.lr=0.5")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_loss_that_is_not_finite_fails_the_run_and_leaves_a_hole(graphs, tmp_path):
    with pytest.raises(UserError, match=r"fold 0, epoch 1: .* not finite"):
        toy.train(graphs, tmp_path, "optimizer=sgd", "train.lr=1e30")
    found = gather([tmp_path])
    assert not found.records
    assert "not finite" in found.failures[0].error
    assert "Traceback" in (tmp_path / "failed.log").read_text()
