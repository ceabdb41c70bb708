"""Options that no recipe sets. Each goes from the command line to an independent reference."""

import json
import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
from torch.func import functional_call, grad
from torch.nn import functional as F
from torch_geometric.nn import GATConv

from ngnn import data
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import Target, splits
from ngnn.engine.objective import Objective
from ngnn.engine.optimizers import build_optimizer
from ngnn.launch.checks import compose
from ngnn.reporting import wandb_run
from tests.helpers import FLOAT64, assert_agree, assorted, flat, labelled, shaken
from tests.nn.test_sort_pool import GRAPHS, published


def model_and_bag(line, graphs, training=False):
    """Build a model with two outputs from overrides, and one unshared batch of all the graphs."""
    builder, graphs = ModelBuilder(compose([*line.split(), "engine.share=false"])), flat(graphs)
    torch.manual_seed(0)
    model = shaken(builder.model(graphs.summary, 2)).train(training)
    batcher = builder.batcher(graphs, graphs.summary, model, FLOAT64)
    return model, batcher.batch(np.arange(len(graphs)), training)


@pytest.mark.parametrize("heads", [1, 3])
def test_attention_heads_gives_pygs_layer_with_that_many_heads(heads):
    graph = labelled(nx.gnm_random_graph(8, 12, seed=0), 0)
    line = f"policy=none gnn=attention gnn.width=6 gnn.attention_heads={heads}"
    model, bag = model_and_bag(f"{line} gnn.edge_features=false", [graph])
    ours, theirs = model.stack.convs[1], GATConv(6, 6 // heads, heads).double()
    weights = {"lin.weight": ours.linear.weight, "bias": ours.bias}
    weights["att_src"], weights["att_dst"] = ours.scores.view(2, 1, heads, -1)
    x, edge_index = torch.randn(8, 6).double(), torch.tensor(list(graph.to_directed().edges)).T
    expected = functional_call(theirs, weights, (x, edge_index), strict=True)
    assert_agree(ours(x, bag.block(1)), expected)


@pytest.mark.parametrize("weight", [0, 0.6])
def test_side_weight_mixes_the_losses_of_graphs_and_of_single_subgraphs(weight):
    line = f"aggregation=drop_gnn gnn.width=6 aggregation.side_weight={weight}"
    model, bag = model_and_bag(line, assorted(), training=True)
    y, seen = torch.tensor([0, 1, 1, 0, 1, 0, 0]), []
    if weight:
        model.side_head.register_forward_hook(lambda *call: seen.append(call[-1]))
    output = model(bag)
    expected = (1 - weight) * F.cross_entropy(output.prediction, y)
    for logits in seen:  # every graph has the same number of subgraphs
        expected += weight * F.cross_entropy(logits, y.repeat_interleave(len(logits) // len(y)))

    labels, settings = y[:, None].double(), compose(["train.binary_logits=2"]).train
    objective = Objective.fit((Target("label", ("a", "b")),), settings, labels.numpy())
    assert_agree(objective.training_loss(output, labels), expected)


def test_last_width_widens_dgcnns_last_layer_and_keeps_its_formula():
    line = "policy=none gnn=dgcnn gnn.width=6 aggregation=sort_pool aggregation.k=13"
    model, bag = model_and_bag(f"{line} aggregation.last_width=3", GRAPHS)
    assert [len(conv.linear.weight) for conv in model.stack.convs] == [6, 6, 6, 3]
    assert_agree(model(bag).prediction, torch.cat([published(model, graph) for graph in GRAPHS]))


@pytest.mark.parametrize(
    ("rule", "is_closed"),
    [
        ("triangle", lambda graph, triple: graph.subgraph(triple).size() == 3),
        ("index", lambda graph, triple: graph.has_edge(min(triple), max(triple))),
    ],
)
def test_triple_type_chooses_the_rule_for_the_types_of_triples(rule, is_closed):
    graph = labelled(nx.gnm_random_graph(8, 13, seed=1), 1)
    model, bag = model_and_bag(f"policy=none gnn=k13 gnn.triple_type={rule}", [graph])
    expected = [
        2 * sum(graph.nodes[v]["label"] for v in triple) + is_closed(graph, triple)
        for triple in combinations(graph, 3)
        if nx.is_connected(graph.subgraph(triple))
    ]
    (branch,) = model.set_branches
    assert sorted(bag.views[branch.sets].types.flatten().tolist()) == sorted(expected)


def test_eta_is_added_to_each_weights_size_in_asam():
    torch.manual_seed(0)
    model, x = torch.nn.Linear(3, 2, bias=False).double(), torch.randn(5, 3).double()
    gradient, w = grad(lambda w: (x @ w.T).tanh().square().mean()), model.weight.detach().clone()
    tau = w.abs() + 0.7
    uphill = w + 0.5 * tau**2 * gradient(w) / (tau * gradient(w)).norm()

    def closure():
        model.zero_grad()
        model(x).tanh().square().mean().backward()

    settings = compose(["optimizer=asam", "optimizer.eta=0.7"]).optimizer
    closure()
    build_optimizer(model, settings, lr=0.1).update(closure)
    assert_agree(model.weight.detach(), w - 0.1 * gradient(uphill))


ZONES = [10, 30, 20, 30, 10] * 8


@pytest.fixture
def ring(tmp_path):
    """Return a function that loads a ring of 40 nodes with overrides, as (data set, config)."""
    edges = "".join(f"n{v:02},n{(v + 1) % 40:02}\n" for v in range(40))
    nodes = "".join(f"n{v:02},{zone},{'ab'[v % 2]}\n" for v, zone in enumerate(ZONES))
    (tmp_path / "edges.csv").write_text(f"source,target\n{edges}")
    (tmp_path / "nodes.csv").write_text(f"id,zone,team\n{nodes}")

    def load(*overrides):
        files = f"dataset.path={tmp_path / 'edges.csv'}", f"dataset.nodes={tmp_path / 'nodes.csv'}"
        config = compose(["dataset=edges", *files, *overrides])
        return data.load(config.dataset, tmp_path, tmp_path / "cache"), config

    return load


def test_categorical_reads_a_column_of_numbers_as_categories(ring):
    line = "dataset.level=node", "dataset.targets=[team]"
    numbers = ring(*line)[0].graphs.nodes
    assert (numbers.vocabulary, numbers.values.shape) == ((), (40, 1))
    categories = ring(*line, "dataset.categorical=[zone]")[0].graphs.nodes
    assert categories.values.shape == (40, 0)
    (codes,) = categories.codes.T
    assert np.array_equal(np.equal.outer(codes, codes), np.equal.outer(ZONES, ZONES))


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("dataset.level=node dataset.targets=[team]", [24, 10, 6]),
        # There are 40 edges and 40 non-edges. The fraction is of the 68 left after the test set.
        ("dataset.level=link dataset.features=[] split.lone_ends=true", [52, 16, 12]),
    ],
)
def test_valid_fraction_sets_the_size_of_the_validation_set(ring, line, sizes):
    fractions = "split.folds=1 split.valid_fraction=0.24 split.test_fraction=0.15"
    dataset, config = ring(*line.split(), *fractions.split())
    (split,) = splits.folds(dataset, config.split).values()
    parts = split.train, split.valid, split.test
    assert list(map(len, parts)) == sizes
    assert len(np.unique(np.concatenate(parts))) == sum(sizes)


def test_entity_is_stored_in_the_offline_wandb_run(tmp_path):
    settings = compose(["wandb.mode=offline", "wandb.entity=some-team"]).wandb
    wandb_run.start(settings, tmp_path).finish()
    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", path]
    events = map(json.loads, subprocess.check_output(command).splitlines())
    assert {event["run"]["entity"] for event in events if event["type"] == "run"} == {"some-team"}
