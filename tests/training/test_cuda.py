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
        "engine.share=true",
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
    assert_same_run(on_gpu, toy.train(graphs, tmp_path / "cpu", *RECIPE, change, "engine.compile="))


@pytest.mark.parametrize("compiled", ["false", "true"])
def test_a_run_on_a_gpu_repeats_digit_for_digit(graphs, tmp_path, compiled):
    recipe = "split.only=0", "device=cuda", "aggregation=sun", f"engine.compile={compiled}"
    first, second = (toy.train(graphs, tmp_path / name, *recipe) for name in ("one", "two"))
    assert toy.numbers(first) == toy.numbers(second)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_the_other_device(graphs, tmp_path, monkeypatch, first, then):
    recipe = *RECIPE, "train.checkpoint_seconds=0"
    run_epoch = Trainer.run_epoch

    def two_epochs(self, advance):
        if self.epoch == 2:
            raise KeyboardInterrupt
        run_epoch(self, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_epoch", two_epochs)
        toy.train(graphs, tmp_path / "moved", *recipe, f"device={first}")
    assert list(tmp_path.glob("moved/*/resume.pt"))
    moved = toy.train(graphs, tmp_path / "moved", *recipe, f"device={then}")
    assert_same_run(moved, toy.train(graphs, tmp_path / "unbroken", *recipe))
