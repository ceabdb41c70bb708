"""The benchmark's two sides do the same work, and it times and counts what it says."""

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from ngnn.engine.interleaving import run_alone
from scripts import benchmark, floor, measure
from scripts.baseline.training import PlainTrainer, extract
from tests.training import toy

MODEL = "experiment=ngnn/tu", "dataset.targets=[y]", "aggregation.head=[linear:8,relu]"


@pytest.fixture
def setup_of(molecules, tmp_path):
    return lambda *changes: measure.setup_of(
        toy.command(molecules, "", *MODEL, *changes), 20, tmp_path
    )


def test_both_sides_train_and_score_alike(setup_of):
    setup = setup_of("precision=float64", "train.norm_statistics=running")
    ours, theirs = setup.new_trainer(0), PlainTrainer(setup, extract(setup))
    for _ in range(2):
        run_alone(measure.epoch(ours))
        assert theirs.train().item() == pytest.approx(ours.curves.train_loss[-1], rel=1e-5)
        theirs.review()
    assert theirs.valid_losses == pytest.approx(ours.curves.valid_loss, rel=1e-5)


def test_the_floor_counts_the_products_of_the_rows_that_are_computed(setup_of):
    setup = setup_of("engine.share=false")
    with FlopCounterMode(display=False) as plain:
        PlainTrainer(setup, extract(setup)).train()
    batches = measure.first_batches(setup)
    unshared = floor.operations(setup.new_trainer(0), batches)
    assert unshared == pytest.approx(plain.get_total_flops(), rel=0.15)
    assert floor.operations(setup_of().new_trainer(0), batches) < 0.8 * unshared


def test_nothing_is_recorded_after_the_warm_up(cuda, setup_of, monkeypatch):
    monkeypatch.setattr("ngnn.batch.shapes.LEAST_ROWS", 0)
    trainer = setup_of("train.epochs=20").new_trainer(0)
    measure.warm_up(trainer)
    assert len(trainer._epochs.steps) > 1
    recordings = len(cuda.graphs)
    for _ in range(3):
        run_alone(measure.epoch(trainer))
    assert len(cuda.graphs) == recordings and not trainer.fast.failures


def test_each_cell_of_the_tables_has_one_figure(cuda, setup_of, monkeypatch):
    monkeypatch.setattr(measure, "LEAST_RUNS", 1)
    monkeypatch.setattr(floor, "SIDE", 64)
    setup, watch = setup_of("train.epochs=2"), measure.Stopwatch(torch.device("cpu"), 0)
    figures = {side: measure.SIDES[side](setup, watch) | {"graphs": 20} for side in benchmark.SIDES}
    ours, theirs = (figures[side]["untrained"] for side in benchmark.SIDES)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    text = benchmark.markdown({"mutag": figures | {"difference": 0.0}})
    assert text.count("Each of four, ms") == 2
    assert "| yes | yes | 0 |" in text
    assert " / " not in text
