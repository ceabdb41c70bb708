"""Batches that are collated from packs give the run that the host's batches give."""

import pytest

from ngnn.batch.builder import BagBuilder
from ngnn.training.trainer import Trainer
from tests.training import toy

RECIPE = "dataset.targets=[y,z]", "train.epochs=2", "split.only=0", "precision=float64"
SCHEMES = [
    *("ds", "dss", "sun", "gnn_ak", "gnn_ak_ctx", "gnn_ak_plus", "id_gnn", "reign", "sort_pool"),
    *(f"{name} policy.hops=" for name in ("sswl", "sswl_plus", "n2", "hymn", "reconstruction")),
    *("i2", "subgraphormer policy.hops=", "drop_gnn policy=ego"),
]
LAYERS = ["gcn", "gat", "gated_gcn", "ggnn", "pna", "k1", "k123", "ppgn", "attention"]
MODELS = [
    "gnn.dropout=0.3 gnn.virtual_node=true encoder.width=8",
    "policy=none policy.hops=",
    "policy=ego_plus policy.order=2 policy.distances=[spd,resistance] encoder.degrees=true",
    "aggregation=dss policy=edge_deleted policy.hops= aggregation.adjacency=summed",
    "aggregation.outer_layers=1 engine.share=false dataset.descriptors=[rdkit]",
    "gnn._target_=torch_geometric.nn.TransformerConv",
    "train.limit=12 train.eval_limit=5 train.batches_per_epoch=3",
    *(f"aggregation={line}" for line in SCHEMES),
    *(f"gnn={name}" for name in LAYERS),
]


def assert_same_numbers(found, expected, tolerance=1e-7):
    for ours, theirs in zip(found.runs, expected.runs, strict=True):
        for curve in ("train_loss", "valid_loss", "valid_score", "test_score"):
            assert getattr(ours, curve) == pytest.approx(getattr(theirs, curve), rel=tolerance)
        assert ours.scores.test == pytest.approx(theirs.scores.test, rel=tolerance, nan_ok=True)


@pytest.mark.parametrize("model", MODELS)
def test_the_losses_and_scores_are_those_of_host_batches(molecules, tmp_path, model):
    host, resident = (
        toy.train(molecules, tmp_path / on, *RECIPE, *model.split(), f"engine.resident={on}")
        for on in ("false", "true")
    )
    assert (host.environment["resident"], resident.environment["resident"]) == (False, True)
    assert resident.run_id == host.run_id
    assert_same_numbers(resident, host)


@pytest.mark.parametrize(
    ("change", "reason"),
    [("policy.sample=0.5", "drawn anew"), ("engine.piece_size=30", "into pieces")],
)
def test_a_run_that_stays_on_the_host_says_why(ngnn, graphs, change, reason):
    command = toy.command(graphs, "run", "engine.resident=true", "split.only=0", change)
    code, output = ngnn(*command)
    assert code == 0 and "built on the host" in output and reason in output


def test_packs_are_cached_and_rebuilt_when_damaged(graphs, tmp_path, monkeypatch):
    recipe = "engine.resident=true", "split.only=0", f"cache_dir={tmp_path}"
    built, bag = [], BagBuilder.bag
    monkeypatch.setattr(BagBuilder, "bag", lambda self: built.append(self.graphs) or bag(self))
    monkeypatch.setattr("ngnn.batch.packs._LOADED", forgetful := {})

    def train(name):
        built.clear(), forgetful.clear()
        return toy.numbers(toy.train(graphs, tmp_path / name, *recipe)), max(built)

    expected, at_once = train("cold")
    assert at_once == 51 and train("warm") == (expected, 4)  # only the example is built
    (data,) = tmp_path.glob("packs/*/data.npy")
    data.write_bytes(data.read_bytes()[:-8] + b"\xff" * 8)
    assert train("damaged") == (expected, 51)


def test_a_sample_over_the_budget_is_collated_in_parts(graphs, tmp_path, monkeypatch):
    recipe, parts, review = ("split.only=0", "precision=float64"), [], Trainer.evaluate
    expected = toy.train(graphs, tmp_path / "whole", *recipe, "train.batch_size=2")

    def watched(self, loss_sum):
        parts.append(len(self.norm_sample.steps))
        return review(self, loss_sum)

    monkeypatch.setattr(Trainer, "evaluate", watched)
    small = "train.batch_size=2", "engine.resident=true", "engine.memory_gb=0.00008"
    assert_same_numbers(toy.train(graphs, tmp_path / "parts", *recipe, *small), expected)
    assert min(parts) > 1


@pytest.mark.slow
def test_torchs_compiler_takes_packed_batches_of_one_hot_atoms(molecules, tmp_path):
    recipe = *RECIPE, "gnn.layers=1", "engine.resident=true"
    compiled = toy.train(molecules, tmp_path / "compiled", *recipe, "engine.compile=true")
    assert compiled.environment["compiled"], compiled.environment["fallbacks"]
    assert_same_numbers(compiled, toy.train(molecules, tmp_path / "eager", *recipe), 1e-6)
