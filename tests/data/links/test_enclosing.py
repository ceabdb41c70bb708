from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ngnn.data.links import examples, heuristics
from ngnn.data.links.enclosing import Enclosing
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.data.links.pairs import NonEdges
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, SplitSettings
from scripts.baseline.enclosing_subgraphs import enclosing_subgraph
from tests.helpers import flat, labelled

SPLIT = SplitSettings()
PUBLISHED = {(1, 1): 2, (1, 2): 3, (1, 3): 4, (2, 2): 5, (1, 4): 6, (2, 3): 7}


def as_set(pairs):
    return {frozenset(pair) for pair in np.array(list(pairs)).tolist()}


def fold_of(graph, fold=0, **settings):
    network = Network.of("toy", flat([graph]))
    return LinkExamples.of(network, DatasetSettings(**settings), SPLIT, fold), network


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_subgraphs_and_labels_are_those_of_pyg_and_scipy(hops):
    graph = nx.gnm_random_graph(12, 15, 1)
    graph.add_edges_from((0, leaf) for leaf in range(12, 22))
    network, pairs = flat([graph]), np.array(list(combinations(range(13), 2)))
    ours = Enclosing(hops).subgraphs(network, pairs)
    for i, pair in enumerate(pairs.tolist()):
        labels, edges = enclosing_subgraph(torch.from_numpy(network.edge_index), 22, pair, hops)
        assert ours.take([i]).nodes.codes[:, 0].tolist() == labels.tolist()
        assert ours.take([i]).edge_index.tolist() == edges.tolist()


@pytest.mark.parametrize(("distances", "label"), PUBLISHED.items())
def test_labels_are_numbered_as_published(distances, label):
    length = sum(distances)
    path = Enclosing(4).subgraphs(flat([nx.path_graph(length + 1)]), np.array([[0, length]]))
    assert path.nodes.codes[[0, distances[0], length], 0].tolist() == [1, label, 1]


def test_features_follow_their_nodes_and_edges_past_a_hub():
    graph = labelled(nx.wheel_graph(200), 0)
    found = Enclosing(1).subgraphs(flat([graph]), np.array([[7, 8]]))
    nodes = [0, 6, 7, 8, 9]
    assert found.nodes.codes[:, 1].tolist() == [graph.nodes[v]["label"] for v in nodes]
    edges = np.take(nodes, found.edge_index.T)
    assert as_set(edges) == as_set(graph.subgraph(nodes).edges) - {frozenset((7, 8))}
    assert found.edges.codes[:, 0].tolist() == [graph.edges[edge]["label"] for edge in edges]


@pytest.mark.parametrize("nodes_per_hop", [None, 3])
def test_a_subgraph_shows_neither_the_pair_s_own_edge_nor_its_order(nodes_per_hop):
    graph, enclosing = nx.gnm_random_graph(40, 120, 0), Enclosing(2, nodes_per_hop)
    for x, y in list(graph.edges)[::10]:
        present = enclosing.subgraphs(flat([graph]), np.array([[x, y]]))
        graph.remove_edge(x, y)
        absent = enclosing.subgraphs(flat([graph]), np.array([[y, x]]))
        assert present.fingerprint == absent.fingerprint
        assert (present.num_nodes[0] == 8) == bool(nodes_per_hop)


def test_a_split_follows_the_protocol():
    graph = nx.gnm_random_graph(60, 205, 0)
    found, network = fold_of(graph, hops=1)
    split, is_edge = network.split(SPLIT, 0), found.y[:, 0] == 1
    assert [[len(ids), is_edge[ids].sum()] for ids in vars(split).values()] == [
        [334, 167],
        [36, 18],
        [40, 20],
    ]
    assert len(as_set(found.pairs)) == 410
    assert as_set(found.pairs) & as_set(graph.edges) == as_set(found.pairs[is_edge])
    observed = as_set(graph.edges) - as_set(found.pairs[split.test])
    assert as_set(found.observed.edge_index.T) == observed
    assert set(network.split(SPLIT, 1).test) != set(split.test)


def test_other_test_edges_change_nothing_that_a_model_is_built_or_trained_from(monkeypatch):
    graph = nx.gnm_random_graph(150, 200, 0)
    before, network = fold_of(graph)
    split, pairs = network.split(SPLIT, 0), before.pairs.copy()
    moved = split.test[: len(split.test) // 2]
    graph.remove_edges_from(pairs[moved].tolist())
    hub = max(graph, key=graph.degree)
    free = [(hub, v) for v in graph if v != hub and {hub, v} not in as_set(pairs)]
    pairs[moved] = free[: len(moved)]
    graph.add_edges_from(pairs[moved].tolist())
    monkeypatch.setattr(Network, "pairs", lambda *_: pairs)
    after, _ = fold_of(graph)
    assert after.sizing == before.sizing
    assert after.graphs.fingerprint != before.graphs.fingerprint
    for ids in (split.train, split.valid):
        assert after.graphs.take(ids).fingerprint == before.graphs.take(ids).fingerprint
    assert after.sizing.summary == after.graphs.take(split.train).summary


@pytest.mark.parametrize("count", [3, 16])
def test_pairs_without_an_edge_are_uniform_and_stay_in_their_graph(count):
    parts = [nx.path_graph(4), nx.empty_graph(1), nx.gnm_random_graph(7, 8, 0)]
    union, graphs = nx.disjoint_union_all(map(nx.complement, parts)), flat(parts)
    drawn = [NonEdges(graphs).draw(count, np.random.RandomState(seed)) for seed in range(400)]
    pairs, times = np.unique(np.concatenate(drawn), axis=0, return_counts=True)
    assert as_set(pairs) == as_set(union.edges)
    np.testing.assert_allclose(times, 400 * count / 16, atol=30)


def test_the_heuristics_are_those_of_networkx():
    graph = nx.gnm_random_graph(20, 45, 0)
    graph.add_node(20)
    pairs = list(combinations(graph, 2))
    found = heuristics.scores(flat([graph]), np.array(pairs))
    assert found["Common neighbours"].tolist() == [
        len(nx.common_neighbors(graph, *pair)) for pair in pairs
    ]
    expected = [score for *_, score in nx.adamic_adar_index(graph, pairs)]
    np.testing.assert_allclose(found["Adamic-Adar"], expected, atol=1e-9)


def test_two_hops_are_taken_where_adamic_adar_is_no_worse(monkeypatch):
    scored, scores, chosen = [], heuristics.scores, set()
    monkeypatch.setattr(heuristics, "scores", lambda *a: scored.append(scores(*a)) or scored[-1])
    for fold in range(6):
        hops = fold_of(nx.gnm_random_graph(60, 300, 0), fold)[0].sizing.enclosing.hops
        high, low = scored[-2:]
        common, weighted = (roc_auc_score([1] * 27 + [0] * 27, [*high[n], *low[n]]) for n in high)
        assert hops == 1 + (weighted >= common - 0.001)
        chosen.add(hops)
    assert chosen == {1, 2}


def test_subgraphs_too_large_for_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(examples, "COPIES_HELD", 2**40)
    with pytest.raises(UserError, match=r"dataset\.nodes_per_hop=50"):
        fold_of(nx.cycle_graph(30))


@pytest.mark.parametrize("graph", [nx.complete_graph(5), nx.empty_graph(5)])
def test_a_network_needs_both_classes(graph):
    with pytest.raises(UserError, match="at least 3 of each"):
        Network.of("toy", flat([graph]))
