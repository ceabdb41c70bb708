"""On a user's network, no example has an end without another edge."""

import networkx as nx
import numpy as np
import pytest

from ngnn.data.dataset import ListedPairs, Split
from ngnn.data.links.examples import LinkExamples
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, SplitSettings
from tests.data.links.test_enclosing import SPLIT, as_set
from tests.data.links.test_pairs import network_of

SPARSE = nx.convert_node_labels_to_integers(nx.Graph(nx.gnm_random_graph(300, 300, 0).edges))
EDGES = np.array(SPARSE.edges)
ALL_PAIRS = SplitSettings(lone_ends=True)


def parts(network, settings=SPLIT):
    return [ids.tolist() for ids in vars(network.split(settings, 0)).values()]


@pytest.mark.parametrize("given", [None, Split(*np.split(np.arange(300), [200, 240]))])
def test_each_end_keeps_another_edge_and_the_classes_stay_balanced(given):
    listed = given and ListedPairs(EDGES, np.ones(300, bool), given)
    network = network_of(SPARSE, own=True, listed_pairs=listed)
    found = LinkExamples.of(network, DatasetSettings(hops=1), SPLIT, 0)
    observed = nx.Graph(found.observed.edge_index.T.tolist())
    for ids in parts(network):
        assert 0.5 <= network.y[ids].mean() < 0.55
        assert all(set(observed[v]) - set(pair) for pair in found.pairs[ids] for v in pair)
    tested = found.pairs[given.test if given else parts(network)[2]]
    assert as_set(observed.edges) == as_set(EDGES) - as_set(tested)


def test_benchmarks_use_all_pairs_and_are_other_data():
    own, benchmark = network_of(SPARSE, own=True), network_of(SPARSE)
    assert parts(own, ALL_PAIRS) == parts(benchmark) != parts(own)
    assert parts(benchmark, SplitSettings(lone_ends=False)) == parts(own)
    assert own.fingerprint != benchmark.fingerprint


def test_listed_non_edges_are_all_used_with_a_split_or_a_node_without_edges():
    def used(graph, split=None):
        ends = np.array([*EDGES, *list(nx.non_edges(graph))[::-150]])
        order = np.random.RandomState(0).permutation(len(ends))
        listed = ListedPairs(ends, np.arange(len(ends)) < 300, split and split(order))
        return sum(map(len, parts(network_of(graph, own=True, listed_pairs=listed)))) / len(ends)

    assert used(SPARSE) < 0.9
    assert used(SPARSE, lambda ids: Split(*np.array_split(ids, 3))) == 1
    assert used(nx.disjoint_union(SPARSE, nx.empty_graph(30))) == 1


def test_a_network_of_separate_edges_stops_unless_all_pairs_are_asked_for():
    graph = nx.disjoint_union_all([nx.path_graph(2)] * 200 + [nx.complete_graph(4)])
    network = network_of(graph, own=True)
    with pytest.raises(UserError, match=r"Only 6 of its 206 edges.*split\.lone_ends=true"):
        network.splits(SPLIT)
    assert len(network.splits(ALL_PAIRS)) == 10


def test_a_small_network_with_leaves_still_gets_all_its_folds():
    network = network_of(nx.Graph([*nx.path_graph(9).edges, (3, 9), (5, 10)]), own=True)
    assert all(network.y[split.test].tolist() == [[1], [0]] for split in network.splits(SPLIT))
