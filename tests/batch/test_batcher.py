"""Sampling, nesting, dropout and pieces: the ways in which a batch is not simply the whole bag."""

from copy import deepcopy

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn import bags, nn
from ngnn.batch.pieces import Pieces
from ngnn.errors import UserError
from tests.helpers import assert_agree, assorted, batcher, flat, make, trace

GRAPHS, ALL = flat(assorted()), np.arange(7)
WITHOUT_NORM = {"conv": nn.SAGE, "after": ["elu"]}


def step(model, policy, aligned=False, seed=0, **settings):
    model = deepcopy(model)
    bag = batcher(model, GRAPHS, policy, aligned, **settings).batch(ALL, model.training, seed)
    torch.manual_seed(0)
    return trace(model, model(bag).prediction), bag


@pytest.mark.parametrize(
    ("scheme", "policy"),
    [(nn.Nested, bags.Ego(2)), (nn.DSS, bags.EdgeDeleted()), (nn.GNNAK, bags.EgoPlus(1))],
)
def test_a_sampled_bag_is_shared_exactly_and_redrawn(scheme, policy):
    model, aligned = make(scheme, GRAPHS, policy), scheme is nn.DSS
    shared, _ = step(model, policy, aligned, sample=0.5)
    assert_agree(shared, step(model, policy, aligned, sample=0.5, share=False)[0])
    other, _ = step(model, policy, aligned, seed=1, sample=0.5)
    assert not torch.allclose(shared["prediction"], other["prediction"])


def test_sampling_averages_over_the_drawn_subgraphs_alone():
    model, policy = make(nn.Nested, GRAPHS, bags.Ego(2)).eval(), bags.Ego(2)
    every = model.encode(batcher(model, GRAPHS, policy).batch([6], training=False))
    bag = batcher(model, GRAPHS, policy, sample=0.3).batch([6], training=False, seed=3)
    assert len(bag.by_root.index) == 3
    assert_agree(model(bag).embedding[0], every[bag.by_root.index].mean(0))


@pytest.mark.parametrize("policy", [bags.NodeMarked(), bags.EgoPlus(1), bags.EdgeDeleted()])
def test_second_order_nesting_is_shared_exactly(policy):
    distances = ("spd", "resistance") if policy.keeps_root else ()
    model = make(nn.Nested, GRAPHS, policy, inputs={"order": 2, "distances": distances})
    expected, _ = step(model, policy, order=2, share=False)
    for cached in (True, False):
        assert_agree(step(model, policy, order=2, cached=cached)[0], expected)


def test_second_order_is_the_nested_model_run_on_each_subgraph():
    graph, policy = assorted()[5], bags.Ego(1)
    model = make(nn.Nested, GRAPHS, policy, inputs={"order": 2}).eval()
    second = model(batcher(model, flat([graph]), policy, order=2).batch([0], False)).embedding
    egos = flat([nx.convert_node_labels_to_integers(nx.ego_graph(graph, v)) for v in graph])
    bag = batcher(model, egos, policy).batch(np.arange(len(graph)), False)
    inner, outer = model.level_maps
    first = bag.by_graph.pool(inner(bag.pool(model.states(bag), "mean")), "mean")
    assert_agree(second[0], outer(first).mean(0))


@pytest.mark.parametrize("scheme", [nn.Nested, nn.GNNAK])
def test_sharing_stops_at_dropout_in_training_only(scheme):
    gnn = {"dropout": 0.4} | ({"residual": True, "jump": "all"} if scheme is nn.Nested else {})
    model, policy = make(scheme, GRAPHS, bags.Ego(2), gnn), bags.Ego(2)
    shared, bag = step(model, policy)
    assert len(bag.class_blocks) == 1
    assert_agree(shared, step(model, policy, share=False)[0])
    assert step(model.eval(), policy)[1].copy_rows is None


@pytest.mark.parametrize(
    ("scheme", "gnn", "training"),
    [
        (nn.Nested, WITHOUT_NORM, True),
        (nn.DS, WITHOUT_NORM, True),
        (nn.Nested, {"virtual_node": True}, False),
        (nn.DSS, {}, False),
        (nn.SUN, {}, False),
    ],
)
@pytest.mark.parametrize("share", [True, False])
def test_less_memory_gives_pieces_and_the_same_result(scheme, gnn, training, share):
    policy = bags.NodeMarked()
    model = make(scheme, GRAPHS, policy, gnn).train(training)
    expected, _ = step(model, policy)
    for memory_gb in 1e-2 * 0.7 ** np.arange(30):
        actual, bag = step(model, policy, memory_gb=memory_gb, share=share)
        if isinstance(bag, Pieces):
            break
    assert len(bag.pieces) > 1
    assert_agree(actual, expected)


def test_batch_norm_is_never_split_unasked():
    model = make(nn.Nested, GRAPHS, bags.Ego(2))
    with pytest.raises(UserError, match=r"Graph \d has \d nodes.*engine\.piece_size"):
        step(model, bags.Ego(2), memory_gb=5e-5, share=False)


def test_fixed_pieces_have_their_own_statistics_and_move_the_running_ones_once():
    policy = bags.Ego(2)
    model = make(nn.Nested, GRAPHS, policy, {"dropout": 0.3})
    actual, batch = step(model, policy, piece_size=30)
    assert len(batch.pieces) == 5  # of 132 copies

    # The same pieces with every activation kept, each starting from the same statistics.
    torch.manual_seed(0)
    start = {name: buffer.clone() for name, buffer in model.named_buffers()}
    mean, outputs = dict.fromkeys(start, 0), []
    for piece, weight in zip(batch.pieces, batch.weights, strict=True):
        outputs.append(model.encode(piece()))
        for name, buffer in model.named_buffers():
            mean[name] = mean[name] + weight * buffer
            buffer.copy_(start[name])
    assert_agree(actual, trace(model, model.predict(torch.cat(outputs), batch).prediction) | mean)


@pytest.mark.parametrize(
    ("policy", "order", "gnn"),
    [
        (bags.EdgeDeleted(), 1, {}),
        (bags.NodeMarked(), 2, {}),
        (bags.Whole(), 1, {"conv": nn.PPGN}),
    ],
)
def test_a_job_that_cannot_fit_is_refused_by_the_name_of_its_graph(policy, order, gnn):
    graphs = flat([nx.path_graph(3), nx.cycle_graph(50_000)])
    model = make(nn.Nested, graphs, policy, gnn, {"order": order})
    with pytest.raises(UserError, match=r"Graph 1 has 50,000 nodes.*policy=ego"):
        batcher(model, graphs, policy, order=order, memory_gb=4)


@pytest.mark.parametrize("policy", [bags.Ego(1), bags.EdgeDeleted(), bags.Whole()])
def test_node_embeddings_follow_the_nodes(policy):
    path = flat([nx.path_graph(5)])
    model = make(nn.Nested, path, policy).eval()
    nodes = model.embed_nodes(batcher(model, path, policy).batch([0], False, share=False))
    assert_agree(nodes, nodes.flip(0))
    assert not torch.allclose(nodes[0], nodes[1])


def test_a_late_batch_that_is_too_large_is_refused_before_the_first():
    graphs = flat([*[nx.path_graph(3)] * 30, *[nx.complete_graph(9)] * 3])
    model = make(nn.Nested, graphs, bags.Ego(1))
    batches = batcher(model, graphs, bags.Ego(1), share=False, memory_gb=2e-4)
    fitting = [np.array([graph, 1, 2]) for graph in range(33)]
    batches.require_room(fitting, batch_size=3)
    with pytest.raises(UserError, match=r"lower train\.batch_size"):
        batches.require_room([*fitting * 50, np.arange(30, 33)], batch_size=3)
