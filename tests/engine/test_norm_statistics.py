"""Evaluating with re-estimated statistics equals one training pass over the whole sample."""

from copy import deepcopy

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn import bags, nn
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement
from ngnn.engine.norm_statistics import for_evaluation, sample_of
from ngnn.runs import checkpoints
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime
from ngnn.settings.training import TrainSettings
from tests.helpers import FLOAT64, assert_agree, assorted, batcher, flat, make
from tests.training import toy

GRAPHS, ALL, POLICY = flat(assorted()), np.arange(7), bags.EgoPlus(2)
RUNTIME = Runtime(FLOAT64.device, "float64", Distributed())


class WithTorchsNorm(nn.Conv):
    def __init__(self, in_channels, out_channels, edges):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)
        self.norm = torch.nn.BatchNorm1d(out_channels)

    def forward(self, x, block):
        return self.norm(self.linear(x + block.neighbours.sum(x)))


@pytest.mark.parametrize(
    ("scheme", "gnn", "settings"),
    [
        (nn.Nested, {"dropout": 0.5}, {}),
        (nn.Nested, {}, {"sample": 0.5}),
        (nn.Nested, {"conv": WithTorchsNorm}, {}),
        (nn.DSS, {}, {}),
        (nn.SUN, {}, {}),
        (nn.Nested, {"conv": WithTorchsNorm}, {"memory_gb": 3e-5}),
        (nn.Nested, {"virtual_node": True}, {"memory_gb": 8e-5, "share": False}),
        (nn.DSS, {}, {"memory_gb": 1e-4, "share": False}),
    ],
)
def test_it_equals_one_training_pass_without_dropout(scheme, gnn, settings):
    model = make(scheme, GRAPHS, POLICY, gnn)
    whole, sample = deepcopy(model), settings.get("sample", 1)
    for module in whole.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    expected = whole(batcher(whole, GRAPHS, POLICY, sample=sample, share=False).batch(ALL, True))

    before, batches = deepcopy(model.state_dict()), batcher(model, GRAPHS, POLICY, **settings)
    with for_evaluation(model, sample_of(batches, ALL, TrainSettings(), 0), RUNTIME):
        bag = batches.batch(ALL, training=False)
        assert isinstance(bag, Pieces) == ("memory_gb" in settings)
        assert_agree(model(bag).prediction, expected.prediction)
    assert_agree(model.state_dict(), before)


@pytest.mark.parametrize(
    ("policy", "gnn", "precision", "memory_gb", "tolerance"),
    [
        pytest.param(bags.NodeDeleted(), {}, "float32", None, 0.005, id="fused"),
        pytest.param(bags.EdgeDeleted(), {}, "float64", None, 1e-7, id="fused in float64"),
        pytest.param(
            bags.NodeDeleted(), {"width": 160, "layers": 3}, "float32", None, 0.05, id="wide"
        ),
        pytest.param(bags.NodeDeleted(), {"layers": 2}, "float32", 0.01, 0.005, id="in pieces"),
    ],
)
def test_rounding_is_not_magnified_on_csl(policy, gnn, precision, memory_gb, tolerance):
    """All nodes look alike, so the norms of DSS-GNN's shared branch see almost no variance."""
    skips = 2, 3, 4, 5, 6, 9, 11, 12, 13, 16
    graphs, ids = flat([nx.circulant_graph(41, [1, skip]) for skip in skips]), np.arange(10)
    exact = make(nn.DSS, graphs, policy, {"width": 32, "layers": 4, **gnn}).requires_grad_(False)
    place = Placement(FLOAT64.device, getattr(torch, precision))
    model = deepcopy(exact).to(place.dtype)
    expected = exact(batcher(exact, graphs, policy).batch(ids, True)).prediction

    batches = batcher(model, graphs, policy, place=place, memory_gb=memory_gb, share=not memory_gb)
    assert isinstance(batches.batch(ids, training=False), Pieces) == bool(memory_gb)
    runtime = Runtime(place.device, precision, Distributed())
    with for_evaluation(model, sample_of(batches, ids, TrainSettings(), 0), runtime):
        found = [model(batches.batch(ids[[i]], training=False)).prediction for i in ids]
    torch.testing.assert_close(torch.cat(found).double(), expected, rtol=0, atol=tolerance)


class WithANormCalledTwice(WithTorchsNorm):
    def __init__(self, in_channels, out_channels, edges):
        super().__init__(in_channels, out_channels, edges)
        self.last = torch.nn.BatchNorm1d(out_channels, affine=False)

    def forward(self, x, block):
        own, others = self.linear(x), self.linear(block.neighbours.sum(x))
        return self.last(self.norm(own) * self.norm(others))


def test_a_norm_after_one_that_is_called_twice_fits_what_evaluation_gives_it():
    model = make(nn.Nested, GRAPHS, POLICY, {"conv": WithANormCalledTwice, "layers": 1})
    batches, outputs = batcher(model, GRAPHS, POLICY), []
    with for_evaluation(model, sample_of(batches, ALL, TrainSettings(), 0), RUNTIME):
        model.stack.convs[0].last.register_forward_hook(lambda *call: outputs.append(call[2]))
        model(batches.batch(ALL, training=False))
    assert outputs[0].mean(dim=0).abs().max() < 1e-9


def test_training_is_the_same_under_both_and_checkpoints_hold_what_was_evaluated(graphs, tmp_path):
    runs, means = {}, {}
    for kind in ("running", "reestimated"):
        changes = "split.only=0", "train.select=last", f"train.norm_statistics={kind}"
        (runs[kind],) = toy.train(graphs, tmp_path / kind, *changes).runs
        weights = checkpoints.load(tmp_path / kind / "fold-0/selected.pt")["model"]
        means[kind] = weights["stack.afters.0.steps.0.running_mean"]
    assert runs["running"].train_loss == runs["reestimated"].train_loss
    assert runs["running"].valid_loss != runs["reestimated"].valid_loss
    assert not torch.allclose(*means.values())
