import json
import logging
import sys

import numpy as np
import pytest
import torch

from ngnn import data
from ngnn.data.splits import folds
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.runs import checkpoints
from ngnn.scoring.held_out import training_ids
from tests.training import toy

ONE_FOLD = "split.only=0"


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    return toy.write_graphs(tmp_path_factory.mktemp("toy") / "toy.g6")


def test_a_classifier_learns_and_leaves_a_full_record(graphs, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ngnn"):
        toy.train(graphs, tmp_path, "train.epochs=12")
    result = json.loads((tmp_path / "result.json").read_text())
    scores = [run["test"] for run in result["runs"]]
    assert result["test"] == pytest.approx(
        {"mean": np.mean(scores), "std": np.std(scores, ddof=1), "n": 3}
    )
    assert result["test"]["mean"] > 0.8
    assert result["config"]["train"]["epochs"] == 12
    for run in result["runs"]:
        assert len(run["epoch_seconds"]) == 12
        assert run["best_epoch"] == np.argmax(run["valid_score"]) + 1
        assert run["test"] == run["test_score"][run["best_epoch"] - 1]
    assert "Fold 2, epoch 1/12" in caplog.text
    assert "\r" not in caplog.text


def test_a_terminal_gets_a_bar_instead_of_lines(graphs, tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with caplog.at_level(logging.INFO, "ngnn"):
        toy.train(graphs, tmp_path, ONE_FOLD)
    assert "/4 epochs" in capsys.readouterr().err
    assert "epoch 1/4" not in caplog.text


def test_the_seed_alone_decides_a_folds_numbers(graphs, tmp_path):
    every = toy.train(graphs, tmp_path / "a", "gnn.dropout=0.3")
    alone = toy.train(graphs, tmp_path / "b", "gnn.dropout=0.3", "split.only=2")
    other = toy.train(graphs, tmp_path / "c", "gnn.dropout=0.3", "split.only=2", "seed=1")
    assert toy.numbers(alone) == toy.numbers(every)[2:]
    assert other.runs[0].train_loss != alone.runs[0].train_loss
    assert alone.test.std is None


@pytest.mark.parametrize("rule", ["valid_loss", "last"])
def test_the_saved_model_is_that_of_the_selected_epoch(graphs, tmp_path, rule):
    changes = (ONE_FOLD, f"train.select={rule}", "train.ensemble_every=1", "train.lr=0.3")
    [run] = toy.train(graphs, tmp_path, *changes).runs
    epoch = 4 if rule == "last" else np.argmin(run.valid_loss) + 1
    assert run.best_epoch == epoch
    saved, expected = (
        checkpoints.load(tmp_path / "fold-0" / name)["model"]
        for name in ("selected.pt", f"epoch-{epoch:04d}.pt")
    )
    torch.testing.assert_close(saved, expected, rtol=0, atol=0)


def test_the_held_out_mean_is_chosen_anew_as_folds_arrive(graphs, tmp_path):
    rule = ("train.select=held_out_mean", "split.validation=held_out")
    toy.train(graphs, tmp_path, *rule, "split.only=1")
    record = toy.train(graphs, tmp_path, *rule)
    curve = np.mean([run.test_score for run in record.runs], axis=0)
    assert record.test.mean == pytest.approx(curve.max())
    assert len({run.best_epoch for run in record.runs}) == 1


def test_values_are_standardised_on_the_limited_training_split_but_scored_in_their_units(tmp_path):
    path = toy.write_graphs(tmp_path / "edges.g6", toy.edge_count)
    changes = (ONE_FOLD, "train.limit=10")
    [run] = toy.train(path, tmp_path / "run", *changes).runs
    config = compose(toy.command(path, tmp_path / "run", *changes))
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    seen = dataset.y[training_ids(dataset, folds(dataset, config.split)[0], config.train)]
    assert len(seen) == 10
    scale = checkpoints.load(tmp_path / "run/fold-0/selected.pt")["scale"]
    assert scale["centre"] == pytest.approx([seen.mean()])
    assert run.valid_score == pytest.approx(np.multiply(run.valid_loss, seen.std(ddof=1)))
    assert run.valid == min(run.valid_score)


def test_training_stops_under_the_floor(graphs, tmp_path):
    plateau = ("schedule=plateau", "schedule.patience=0", "schedule.threshold=1e9")
    floor = ("schedule.floor=0.004", "schedule.stop_under_floor=true", "train.select=last")
    [run] = toy.train(graphs, tmp_path, ONE_FOLD, *plateau, *floor, "train.epochs=50").runs
    assert run.best_epoch == len(run.train_loss) == 3
    assert checkpoints.load(tmp_path / "fold-0/selected.pt")["epoch"] == 3


def test_the_loss_chooses_the_epoch_where_rocauc_is_undefined(tmp_path, caplog):
    path = toy.write_graphs(tmp_path / "rare.g6", lambda i, graph: int(i == 0))
    changes = ("dataset.metric=rocauc", "split.kind=ordered", "split.folds=1")
    [run] = toy.train(path, tmp_path / "run", *changes).runs
    assert np.isnan(run.valid)
    assert run.best_epoch == np.argmin(run.valid_loss) + 1
    assert "all of one class" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        ("optimizer=asam", "train.lr=0.1", "train.skip_single_graph_batch=true"),
        ("optimizer=adamw", "schedule=cosine", "precision=bfloat16", "train.binary_logits=2"),
        (
            "policy=node_dropped",
            "policy.hops=",
            "aggregation=drop_gnn",
            "train.batches_per_epoch=4",
        ),
    ],
    ids=lambda changes: changes[0],
)
def test_the_loss_falls(graphs, tmp_path, changes):
    [run] = toy.train(graphs, tmp_path, ONE_FOLD, "train.epochs=12", *changes).runs
    assert np.mean(run.train_loss[-3:]) < 0.9 * run.train_loss[0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_explained(graphs, tmp_path):
    with pytest.raises(UserError, match="device=cpu"):
        toy.train(graphs, tmp_path, "device=cuda")
