"""Padding changes no number, and leaves a step that a compiler traces whole."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ngnn import bags, data, nn, ragged
from ngnn.batch import trees
from ngnn.batch.feeding import Padder, ahead
from ngnn.batch.writer import Placement
from ngnn.cli import compose
from ngnn.config.blueprint import Blueprint
from ngnn.ops import forms
from tests.helpers import assert_agree, assorted, batcher, flat, make, trace

GRAPHS, IDS = flat(assorted() + assorted(seed=9)), np.array([5, 0, 12, 3])
NORMED_HEAD = {"head": ["linear", "norm", "relu"]}
SPD = {"distances": ("spd", "resistance"), "degrees": True}
MODELS = {
    "nested": (nn.Nested, {"jump": "layers"}, SPD, NORMED_HEAD),
    "virtual node": (
        nn.Nested,
        {"virtual_node": True, "conv": nn.GCN},
        {},
        {"subgraph_pool": "centre"},
    ),
    "outer": (nn.Nested, {"conv": nn.PNA}, {}, {"outer_layers": 1, "graph_pool": "max"}),
    "second order": (nn.Nested, {"conv": nn.GAT}, {"order": 2}, {}),
    "ds": (nn.DS, {"conv": nn.SAGE}, {}, {}),
    "dss": (nn.DSS, {"conv": nn.GINE}, {}, NORMED_HEAD),
    "summed": (nn.DSS, {"conv": nn.GINE}, {}, {"adjacency": "summed", "node_pool": "max"}),
    "sun": (nn.SUN, {"conv": nn.GINE}, {"width": 4}, {}),
    "sswl": (nn.SSWL, {"conv": nn.GINE}, {}, {"root_term": True}),
    "gnn_ak": (nn.GNNAK, {}, {}, {"gate_width": 2, "parts": ["subgraph", "context"]}),
    "id_gnn": (nn.IDGNN, {}, {}, {}),
    "i2": (nn.I2, {"conv": nn.GINE}, SPD, {"subgraph_steps": ["norm"], "root_steps": ["norm"]}),
    "ggnn": (nn.Nested, {"conv": nn.GGNN}, {}, {}),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("share", "form"), [(True, "tuned"), (False, "tuned"), (True, "plain")])
def test_padding_changes_no_number(name, share, form, monkeypatch):
    scheme, gnn, inputs, settings = MODELS[name]
    policy = bags.EgoPair(2) if scheme is nn.I2 else bags.EgoPlus(2)
    if form == "plain":
        monkeypatch.setattr(forms, "KERNELS", {})
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    model = make(scheme, GRAPHS, policy, gnn, inputs, **settings)
    aligned, copy = scheme.layouts[0] == "aligned", deepcopy(model)
    batches = batcher(model, GRAPHS, policy, aligned, inputs.get("order", 1), share=share)
    expected = trace(copy, copy(batches.batch(IDS, True)).prediction)
    *_, bag = Padder(batches, 8).batches([(IDS + 1, 0), (IDS, 0)], workers=2)
    assert bag.graph_size.tolist()[:5] == [1, 1, 1, 1, 0]
    assert_agree(trace(model, model(bag).prediction[:4]), expected)


def test_a_batch_that_fits_no_shape_is_left_as_it_is():
    model = make(nn.Nested, GRAPHS, bags.Ego(2))
    (bag,) = Padder(batcher(model, GRAPHS, bags.Ego(2)), 1).batches([(np.arange(40) % 14, 0)], 0)
    assert bag.graph_size is None and bag.by_graph.num_groups == 40


def test_batches_built_ahead_come_in_order():
    steps = [(np.array([step]), step) for step in range(9)]
    assert list(ahead(lambda ids, seed: seed, steps, workers=3)) == list(range(9))


class Transfers(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        from_host = any(torch.is_tensor(each) and each.is_cpu for each in args)
        self.count += from_host and torch.is_tensor(result) and result.is_meta
        return result


@pytest.mark.parametrize("padded", [False, True])
def test_a_batch_reaches_its_device_in_one_copy(padded):
    model, place = (
        make(nn.SUN, GRAPHS, bags.EgoPlus(2)),
        Placement(torch.device("meta"), torch.float32),
    )
    batches = batcher(model, GRAPHS, bags.EgoPlus(2), place=place, memory_gb=1)
    padder = Padder(batches, 4)
    with Transfers() as transfers:
        bag = next(padder.batches([(IDS, 0)], 0)) if padded else batches.batch(IDS, True)
    assert transfers.count == 1 and all(tensor.is_meta for tensor in trees.tensors(bag))


@pytest.mark.data
@pytest.mark.parametrize("recipe", ["nested", "ds", "dss", "sun", "sswl"])
def test_a_zinc_epoch_has_few_shapes_and_little_padding(recipe, data_dir, tmp_path_factory):
    config, cache = compose([f"experiment=zinc500k/{recipe}"]), tmp_path_factory.getbasetemp()
    graphs, blueprint = data.load(config.dataset, data_dir, cache).graphs, Blueprint(config)
    graphs, size = graphs.take(np.arange(3000)), config.train.batch_size
    model, place = blueprint.model(graphs.summary, 1), Placement(torch.device("cpu"), torch.float32)
    batches = blueprint.batcher(graphs, graphs.summary, model, place)
    batches.prepare(None)
    steps = [(ids, 0) for ids in ragged.batched(np.random.default_rng(1).permutation(3000), size)]
    shapes, rows, real = set(), 0, 0
    for bag in Padder(batches, size).batches(steps, workers=0):
        shapes.add(tuple(tensor.shape for tensor in trees.tensors(bag)))
        sizes = [bag.rows(depth + 1).size for depth in range(model.depth)]
        rows, real = rows + sum(map(len, sizes)), real + sum(map(torch.count_nonzero, sizes))
    assert len(shapes) <= 4 and rows <= 1.15 * real
