"""Whole runs on a GPU, against the same runs on the CPU."""

import pytest

from ngnn.training.trainer import Trainer
from tests.training import toy

pytestmark = pytest.mark.gpu

RECIPE = ("precision=float64", "split.only=0", "train.ensemble_every=2")


def assert_same_run(actual, expected):
    (actual,), (expected,) = toy.numbers(actual), toy.numbers(expected)
    actual["scores"], expected["scores"] = actual["scores"]["test"], expected["scores"]["test"]
    for name, value in expected.items():
        assert actual[name] == (value and pytest.approx(value, rel=1e-4)), name


@pytest.mark.parametrize(
    "change",
    [
        "engine.replay=true",
        "engine.replay=false",
        "engine.resident=false",
        "optimizer=sgd",
        "optimizer=adamw",
        "schedule=cosine",
        "gnn=k123",
        "gnn=ppgn",
        "train.clip=0.1",
        "engine.compile=true",
        "engine.piece_size=60",
        "policy.sample=0.5",
        "optimizer=asam",
    ],
)
def test_a_run_on_a_gpu_follows_the_one_on_the_cpu(graphs, tmp_path, change):
    on_gpu = toy.train(graphs, tmp_path / "gpu", *RECIPE, change, "device=cuda")
    assert on_gpu.environment["device"] != "cpu"
    assert (on_gpu.environment["kernels"], on_gpu.environment["fallbacks"]) == ("tuned", [])
    eager = change in ("engine.replay=false", "engine.piece_size=60")
    assert on_gpu.environment["replayed"] != eager
    on_host = "engine.resident=false", "engine.piece_size=60", "policy.sample=0.5"
    assert on_gpu.environment["resident"] == (change not in on_host)
    assert_same_run(
        on_gpu, toy.train(graphs, tmp_path / "cpu", *RECIPE, change, "engine.compile=false")
    )


@pytest.mark.parametrize("compiled", ["false", "true"])
def test_a_run_on_a_gpu_repeats_digit_for_digit(graphs, tmp_path, compiled):
    recipe = "split.only=0", "device=cuda", "aggregation=sun", f"engine.compile={compiled}"
    first, second = (toy.train(graphs, tmp_path / name, *recipe) for name in ("one", "two"))
    assert toy.numbers(first) == toy.numbers(second)


def test_models_that_train_together_get_the_digits_that_they_get_alone(graphs, tmp_path):
    recipe = "device=cuda", "gnn.dropout=0.3", "train.clip=1"
    together = toy.train(graphs, tmp_path / "together", *recipe)
    alone = toy.train(graphs, tmp_path / "alone", *recipe, "train.at_a_time=1")
    assert together.environment["resident"] and not together.environment["fallbacks"]
    assert toy.numbers(together) == toy.numbers(alone)


def test_packs_in_pinned_memory_give_the_same_run(graphs, tmp_path, monkeypatch, caplog):
    expected = toy.train(graphs, tmp_path / "cpu", *RECIPE)
    monkeypatch.setattr("ngnn.batch.packs.ON_THE_DEVICE", 0)
    monkeypatch.setattr("ngnn.batch.packs._LOADED", {})
    with caplog.at_level("INFO", "ngnn"):
        pinned = toy.train(graphs, tmp_path / "pinned", *RECIPE, "device=cuda")
    assert "pinned host memory" in caplog.text and pinned.environment["replayed"]
    assert_same_run(pinned, expected)


def interrupt(monkeypatch, graphs, folder, *recipe):
    run_epoch = Trainer.run_epoch

    def two_epochs(self, advance):
        if self.epoch == 2:
            raise KeyboardInterrupt
        yield from run_epoch(self, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_epoch", two_epochs)
        toy.train(graphs, folder, *recipe)
    assert list(folder.glob("*/resume.pt"))


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_the_other_device(graphs, tmp_path, monkeypatch, first, then):
    recipe = *RECIPE, "train.checkpoint_seconds=0"
    interrupt(monkeypatch, graphs, tmp_path / "moved", *recipe, f"device={first}")
    moved = toy.train(graphs, tmp_path / "moved", *recipe, f"device={then}")
    assert_same_run(moved, toy.train(graphs, tmp_path / "unbroken", *recipe))


def test_a_run_with_dropout_resumes_to_the_same_digits(graphs, tmp_path, monkeypatch):
    """After the break, steps that would have been replayed run eagerly."""
    recipe = "split.only=0", "device=cuda", "gnn.dropout=0.3", "train.checkpoint_seconds=0"
    interrupt(monkeypatch, graphs, tmp_path / "broken", *recipe)
    resumed, unbroken = (
        toy.train(graphs, tmp_path / name, *recipe) for name in ("broken", "whole")
    )
    assert resumed.environment["replayed"]
    assert toy.numbers(resumed) == toy.numbers(unbroken)
