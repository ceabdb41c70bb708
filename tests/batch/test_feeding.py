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
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.dataset import Target
from ngnn.engine.objective import Objective
from ngnn.launch.checks import compose
from ngnn.ops import forms
from ngnn.settings.training import TrainSettings
from ngnn.wl.terms import TERMS
from tests.helpers import assert_agree, assorted, batcher, flat, make, trace

GRAPHS, IDS = flat(assorted() + assorted(seed=9)), np.array([5, 0, 12, 3])
META = Placement(torch.device("meta"), torch.float32)
NORMED_HEAD = {"head": ["linear", "norm", "relu"]}
SPD = {"distances": ("spd", "resistance"), "degrees": True}
DGCNN = {"conv": nn.MeanGCN, "after": ["tanh"], "jump": "layers"}
REIGN_TERMS = [{"term": term, "norm": True} for term in TERMS] + [
    {"term": "HL", "steps": ["linear", "norm"], "norm": True, "target": "off_diagonal"},
    {"term": "VG", "steps": ["linear", "norm"], "target": "diagonal"},
]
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
    "k1": (nn.Nested, {"conv": nn.EdgeConditioned}, {}, {"outer_layers": 1}),
    "k123": (nn.Nested, {"conv": nn.EdgeConditioned, "sets": [2, 3]}, {}, {}),
    "ppgn": (nn.Nested, {"conv": nn.PPGN, "layers": 1}, {}, {"outer_layers": 1}),
    "drop_gnn": (nn.DropGNN, {}, {}, {"head_dropout": 0}),
    "dgcnn": (nn.SortPool, DGCNN, {}, NORMED_HEAD),
    "sorted subgraphs": (nn.SortPool, DGCNN, {}, NORMED_HEAD),
    "reign": (nn.ReIGN, {"layers": 2}, {}, {"terms": REIGN_TERMS}),
}
POLICIES = {"i2": bags.EgoPair(2), "drop_gnn": bags.NodeDeleted(), "dgcnn": bags.Whole()}


def model_and_batcher(name, **options):
    scheme, gnn, inputs, settings = MODELS[name]
    policy = POLICIES.get(name, bags.EgoPlus(2))
    model = make(scheme, GRAPHS, policy, gnn, inputs | {"plain": policy.plain}, **settings)
    aligned = scheme.layouts[0] == "aligned"
    return model, batcher(model, GRAPHS, policy, aligned, inputs.get("order", 1), **options)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("share", "form"), [(True, "tuned"), (False, "tuned"), (True, "plain")])
def test_padding_changes_no_number(name, share, form, monkeypatch):
    if form == "plain":
        monkeypatch.setattr(forms, "KERNELS", {})
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    model, batches = model_and_batcher(name, share=share)
    assert model.pads and MODELS[name][1].get("conv", nn.GIN).pads
    copy = deepcopy(model)
    expected = trace(copy, copy(batches.batch(IDS, True)).prediction)
    for source in (batches, batches.packed(np.arange(len(GRAPHS)), None)):
        *_, bag = Padder(source, 8).batches([(IDS + 1, 0), (IDS, 0)], workers=2)
        assert bag.graph_size.tolist()[:5] == [1, 1, 1, 1, 0]
        copy = deepcopy(model)
        assert_agree(trace(copy, copy(bag).prediction[:4]), expected)


@pytest.mark.parametrize("name", ["k123", "ppgn", "drop_gnn", "dgcnn", "reign"])
def test_a_padded_step_reads_nothing_back(name, monkeypatch):
    """Meta tensors hold no values, so reading one raises."""
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    model, batches = model_and_batcher(name, place=META, memory_gb=1)
    (bag,) = Padder(batches, 8).batches([(IDS, 0)], workers=0)
    model.to(META.device, META.dtype)
    with Transfers() as transfers:
        model(bag).prediction.sum().backward()
    assert bag.graph_size is not None and transfers.count == 0


def test_the_side_loss_of_drop_gnn_ignores_padding():
    policy = bags.NodeDropped(copies=8)
    model = make(nn.DropGNN, GRAPHS, policy, head_dropout=0)
    batches, y = batcher(model, GRAPHS, policy, True, cached=False), np.arange(8.0).reshape(4, 2)
    objective = Objective.fit((Target("a"), Target("b")), TrainSettings(), y)
    traces = []
    for bag in (batches.batch(IDS, True, 3), *Padder(batches, 8).batches([(IDS, 3)], workers=0)):
        copy, labels = deepcopy(model), torch.full((bag.by_graph.num_groups, 2), torch.nan).double()
        labels[:4] = objective.labels(y)
        traces.append(trace(copy, objective.training_loss(copy(bag), labels)))
    assert bag.graph_size is not None
    assert_agree(*traces)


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
    model = make(nn.SUN, GRAPHS, bags.EgoPlus(2))
    batches = batcher(model, GRAPHS, bags.EgoPlus(2), place=META, memory_gb=1)
    padder = Padder(batches, 4)
    with Transfers() as transfers:
        bag = next(padder.batches([(IDS, 0)], 0)) if padded else batches.batch(IDS, True)
    assert transfers.count == 1 and all(tensor.is_meta for tensor in trees.tensors(bag))


@pytest.mark.data
@pytest.mark.parametrize("recipe", ["nested", "ds", "dss", "sun", "sswl"])
def test_a_zinc_epoch_has_few_shapes_and_little_padding(recipe, data_dir, tmp_path_factory):
    config, cache = compose([f"experiment=zinc500k/{recipe}"]), tmp_path_factory.getbasetemp()
    graphs, builder = data.load(config.dataset, data_dir, cache).graphs, ModelBuilder(config)
    graphs, size = graphs.take(np.arange(3000)), config.train.batch_size
    model, place = builder.model(graphs.summary, 1), Placement(torch.device("cpu"), torch.float32)
    batches = builder.batcher(graphs, graphs.summary, model, place)
    batches.prepare(None)
    steps = [(ids, 0) for ids in ragged.batched(np.random.default_rng(1).permutation(3000), size)]
    shapes, rows, real = set(), 0, 0
    for bag in Padder(batches, size).batches(steps, workers=0):
        shapes.add(tuple(tensor.shape for tensor in trees.tensors(bag)))
        sizes = [bag.rows(depth + 1).size for depth in range(model.depth)]
        rows, real = rows + sum(map(len, sizes)), real + sum(map(torch.count_nonzero, sizes))
    assert len(shapes) <= 4 and rows <= 1.15 * real
