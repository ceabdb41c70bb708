"""A node's prediction, however it is batched."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn.batch import node_batcher
from ngnn.batch.feeding import Padder
from ngnn.batch.pieces import Pieces
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Features
from ngnn.data.nodes import surroundings
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.training.trainer import draw_batches
from tests.helpers import FLOAT64, assert_agree, assorted, flat, labelled, shaken, trace

LOCAL = [
    "policy=none",
    "policy=none gnn=gcn gnn.jump=all",
    "policy=ego policy.hops=2 policy.distances=[spd]",
    "policy=ego_plus policy.hops=2 policy.max_per_hop=2",
    "policy=ego policy.hops=1 policy.order=2",
    "policy=node_marked",
    "policy=node_deleted aggregation=reconstruction",
    "policy=ego policy.hops=2 aggregation=id_gnn",
    "policy=ego policy.hops=2 aggregation=ds aggregation.set_encoder=invariant",
    "aggregation=i2 policy.hops=2 aggregation.exchange=false aggregation.root_steps=[norm]",
]
WHOLE_BAG = [
    *(f"policy=ego policy.hops=1 aggregation={name}" for name in ("ds", "dss", "sun", "gnn_ak")),
    *(f"aggregation={name}" for name in ("sswl_plus", "subgraphormer", "i2", "n2", "hymn")),
    "policy=ego policy.hops=1 aggregation.outer_layers=1",
    "policy=none gnn.virtual_node=true",
    "policy=edge_deleted aggregation=ds",
]
NETWORK = labelled(nx.connected_watts_strogatz_graph(30, 3, 0.3, seed=0), 0)
NETWORK.add_edges_from([(0, 9), (0, 14), (0, 20), (3, 9)], label=0)


def build(line, graphs, level="node"):
    config = compose(f"dataset.level={level} gnn.layers=2 gnn.width=6 {line}".split())
    builder = ModelBuilder(config)
    torch.manual_seed(0)
    model = shaken(builder.model(flat([NETWORK]).summary, 2)).eval()
    batcher = builder.batcher(graphs, graphs.summary, model, FLOAT64)
    batcher.prepare(None)
    return model, batcher


def predict(model, batcher, ids):
    return model(batcher.batch(np.array(ids), training=False)).prediction


@pytest.mark.parametrize("line", LOCAL + WHOLE_BAG)
def test_a_batch_of_roots_gives_what_a_batch_of_whole_graphs_does(line):
    model, by_roots = build(line, flat([NETWORK]))
    others = assorted(0) + assorted(1)
    _, by_graphs = build(line, flat([*others, NETWORK]))
    assert (by_roots.by_roots, by_graphs.by_roots) == (True, False)
    assert by_roots.local == (line in LOCAL)
    first = sum(map(len, others))
    expected = predict(model, by_graphs, range(first + len(NETWORK)))[first:]
    for roots in ([17], [9, 0, 25, 9]):
        assert_agree(predict(model, by_roots, roots), expected[roots])


@pytest.mark.parametrize(
    "line",
    [
        "policy=none",
        "policy=ego policy.hops=2",
        "aggregation=i2",
        *(f"policy=ego policy.hops=1 aggregation={name}" for name in ("ds", "sun", "gnn_ak")),
    ],
)
def test_the_nodes_embeddings_add_up_to_their_graphs(line):
    graphs = flat([NETWORK])
    model, of_graphs = build(f"{line} aggregation.graph_pool=sum", graphs, "graph")
    _, of_nodes = build(line, graphs)
    nodes = model(of_nodes.batch(np.arange(len(NETWORK)), training=False)).embedding
    assert_agree(nodes.sum(0), model(of_graphs.batch(np.array([0]), training=False)).embedding[0])


@pytest.mark.parametrize("line", ["policy=none", "policy=ego", "aggregation=i2", "aggregation=ds"])
@pytest.mark.parametrize("graphs", [assorted(0) + assorted(1), [NETWORK]], ids=["many", "one"])
def test_padding_changes_no_prediction_or_gradient(line, graphs):
    graphs, ids = flat(graphs), np.array([3, 9, 11, 20])
    line += " aggregation.head=[linear,norm]"
    (model, batcher), (twin, _) = build(line, graphs), build(line, graphs)
    (padded,) = Padder(batcher, 4).batches([(ids, 0)], workers=0)
    assert len(padded.example_size) > len(ids)
    expected = trace(twin, twin.train()(batcher.batch(ids, True)).prediction)
    assert_agree(trace(model, model.train()(padded).prediction[: len(ids)]), expected)


@pytest.mark.parametrize("policy", ["policy=ego policy.hops=1", "policy=node_marked"])
def test_a_batch_of_roots_does_not_depend_on_those_before_it(policy):
    line, graphs = f"{policy} policy.distances=[resistance]", flat([NETWORK])
    model, batcher = build(line, graphs)
    expected = predict(model, build(line, graphs)[1], range(30))
    for node in [*range(30)] * 3:
        assert_agree(predict(model, batcher, [node]), expected[[node]])


@pytest.mark.parametrize("line", ["policy=none", "policy=ego", "policy=ego aggregation=dss"])
def test_pieces_give_what_one_pass_does(line):
    graphs, ids = flat(assorted(0) + assorted(1)), np.arange(1, 60, 2)
    model, batcher = build(line, graphs)
    expected, batcher.piece_size = predict(model, batcher, ids), 20
    pieces = batcher.batch(ids, training=True)
    assert isinstance(pieces, Pieces)
    assert_agree(model(pieces).prediction, expected)


def test_surroundings_are_the_subgraph_that_the_balls_induce():
    part = surroundings(flat([NETWORK]), np.array([25, 4]), 2)
    expected = NETWORK.subgraph({*nx.ego_graph(NETWORK, 25, 2), *nx.ego_graph(NETWORK, 4, 2)})
    assert part.numbers.tolist() == sorted(expected)
    found = zip(*part.numbers[part.edge_index].tolist(), part.edges.codes[:, 0], strict=True)
    assert set(found) == set(expected.to_directed().edges(data="label"))


def test_a_scheme_that_needs_the_whole_bag_says_so_and_refuses_a_large_one(caplog, monkeypatch):
    build("aggregation=dss", flat([NETWORK]))
    assert "DSS-GNN (EGO) needs the whole bag" in caplog.text
    monkeypatch.setattr(node_batcher, "MOST_COPIES_IN_EVERY_STEP", 899)
    with pytest.raises(UserError, match=r"whole bag.* 900 copies.*aggregation=nested"):
        build("aggregation=dss", flat([NETWORK]))


def test_a_training_batch_holds_the_labelled_nodes_of_whole_graphs():
    graph_of, ids = np.repeat(np.arange(10), 5), np.arange(0, 50, 2)
    settings = compose(["train.batch_size=4"]).train
    batches = draw_batches(ids, settings, np.random.default_rng(0), graph_of)
    assert sorted(np.concatenate(batches)) == ids.tolist()
    assert [len(set(graph_of[batch])) for batch in batches] == [4, 4, 2]


def test_the_recipe_for_cora_is_the_gcn_of_kipf_and_welling():
    words = torch.rand(len(NETWORK), 5).double().numpy().round(2)
    graphs = replace(flat([NETWORK]), nodes=Features.of(len(words), values=words))
    builder = ModelBuilder(compose(["experiment=planetoid/gcn"]))
    model = shaken(builder.model(graphs.summary, 3)).eval()
    batcher = builder.batcher(graphs, graphs.summary, model, FLOAT64)
    a = torch.from_numpy(nx.to_numpy_array(NETWORK)) + torch.eye(len(words))
    a = a / torch.outer(a.sum(0), a.sum(0)).sqrt()
    x, (first, last) = torch.from_numpy(graphs.nodes.values).double(), model.stack.convs
    hidden = (a @ (x / x.sum(1, keepdim=True)) @ first.linear.weight.T + first.bias).relu()
    expected = a @ hidden @ last.linear.weight.T + last.bias
    assert_agree(predict(model, batcher, [17, 3]), expected[[17, 3]])
    assert model.train()(batcher.batch(np.arange(30), training=True)).prediction.all()
