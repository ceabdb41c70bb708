"""Which pairs a network trains on and proposes: sides, listed pairs and candidates."""

from collections import Counter
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

from ngnn.data.dataset import Dataset, ListedPairs, Split
from ngnn.data.links import heuristics
from ngnn.data.links.candidates import candidates
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.data.links.pairs import NonEdges
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, SplitSettings
from tests.data.links.test_enclosing import SPLIT, as_set
from tests.helpers import flat

TWO_SIDED = nx.Graph(nx.bipartite.gnmk_random_graph(12, 9, 40, seed=0))
SIDE = np.repeat(np.int8([0, 1]), [12, 9])
RANDOM = nx.gnm_random_graph(20, 40, 0)


def network_of(graph, bipartite=None, own=False, **given):
    dataset = Dataset("toy", flat([graph]), np.empty((1, 0)), (), "rocauc", **given)
    return Network.from_dataset(dataset, bipartite, own)


def listed(non_edges, split=None):
    """Lists the 40 edges of `RANDOM`, and then some of its pairs without an edge."""
    ends = np.array([*RANDOM.edges, *sorted(nx.non_edges(RANDOM))[:non_edges]])
    return ListedPairs(ends, np.arange(len(ends)) < 40, split and Split(*map(np.int64, split)))


def weights_of_paths(graph, pair, length):
    paths = (path for path in nx.all_simple_paths(graph, *pair, length) if len(path) == length + 1)
    return [np.prod([graph.degree[v] ** -0.5 for v in path[1:-1]]) for path in paths]


def test_a_fold_has_the_same_pairs_on_every_machine():
    network = network_of(nx.cycle_graph(9))
    assert network.pairs(SPLIT, 1)[9:].tolist() == [
        [0, 7],
        [3, 8],
        [3, 6],
        [1, 8],
        [4, 6],
        [2, 7],
        [6, 8],
        [5, 7],
        [2, 6],
    ]
    assert network.split(SPLIT, 1).test.tolist() == [0, 16]


def test_drawn_pairs_join_the_sides_of_one_graph_uniformly():
    parts, side = [nx.path_graph(6), nx.path_graph(5)], np.int8([0, 1] * 3 + [1, 0, 1, 0, 1])
    free = NonEdges(flat(parts), side, excluded=np.array([[5, 0], [0, 2]]))
    drawn = [free.draw(1, np.random.RandomState(seed))[0] for seed in range(500)]
    times = Counter(tuple(pair.tolist()) for pair in drawn)
    assert set(times) == {(0, 3), (2, 5), (4, 1), (9, 6), (7, 10)} and len(free) == 5
    np.testing.assert_allclose(list(times.values()), 100, atol=30)


def test_sides_are_found_only_where_many_cycles_show_them():
    with_strays = nx.disjoint_union(TWO_SIDED, nx.empty_graph(2))
    assert network_of(with_strays).side.tolist() == [*SIDE, 1, 1]
    assert "dataset.bipartite=false" in network_of(TWO_SIDED).remarks[-1]
    assert network_of(TWO_SIDED, bipartite=False).side is None
    pieces = [nx.disjoint_union_all([piece] * 12) for piece in (nx.cycle_graph(6), TWO_SIDED)]
    for graph in (nx.cycle_graph(30), nx.balanced_tree(2, 4), RANDOM, *pieces):
        assert network_of(graph).side is None
    assert network_of(nx.cycle_graph(30), bipartite=True).side.tolist() == [0, 1] * 15
    with pytest.raises(UserError, match="cycle of odd length"):
        network_of(RANDOM, bipartite=True)


def test_the_heuristics_for_two_sides_count_paths_without_the_pair_s_own_edge():
    pairs = np.random.RandomState(0).permutation(list(product(range(12), range(12, 21))))
    found = heuristics.scores(flat([TWO_SIDED]), pairs, two_sided=True)
    expected = [weights_of_paths(TWO_SIDED, pair, 3) for pair in pairs.tolist()]
    assert found["Paths of three"].tolist() == list(map(len, expected))
    np.testing.assert_allclose(found["L3"], list(map(sum, expected)), atol=1e-9)


def test_listed_non_edges_are_the_negatives_of_every_fold():
    network = network_of(RANDOM, listed_pairs=(own := listed(25)))
    for fold in range(2):
        assert as_set(network.pairs(SPLIT, fold)[network.y[:, 0] == 0]) == as_set(own.ends[40:])
    assert len(network.splits(SPLIT)) == 10


def test_a_given_split_is_kept_and_gets_what_it_lacks():
    own = listed(5, (range(30), [], range(30, 45)))
    network = network_of(RANDOM, listed_pairs=own)
    [split] = network.splits(SPLIT)
    found = LinkExamples.of(network, DatasetSettings(hops=1), SPLIT, 0)
    assert as_set(found.pairs[split.test]) == as_set(own.ends[30:])
    assert as_set(found.observed.edge_index.T) == as_set(own.ends[:30])
    counts = [[len(ids), network.y[ids].sum()] for ids in vars(split).values()]
    assert counts == [[54, 27], [6, 3], [15, 10]] and len(as_set(found.pairs)) == 75
    assert len(network.splits(SplitSettings(folds=3))) == 3
    assert len(network.splits(SplitSettings(kind="random"))) == 10


def test_the_parts_of_a_given_split_get_alike_negatives():
    graph = nx.gnm_random_graph(400, 600, 0)
    split = Split(*np.split(np.arange(600), 3))
    own = ListedPairs(np.array(graph.edges), np.ones(600, bool), split)
    network = network_of(graph, listed_pairs=own)
    means = network.pairs(SPLIT, 0)[600:].reshape(3, -1).mean(axis=1)
    np.testing.assert_allclose(means, 200, atol=20)


def test_unlisted_edges_train_if_only_test_pairs_are_listed():
    own = ListedPairs(
        np.array(RANDOM.edges)[:8], np.ones(8, bool), Split(*np.split(np.arange(8), [0, 0]))
    )
    network = network_of(RANDOM, listed_pairs=own)
    assert [network.y[ids].sum() for ids in vars(network.split(SPLIT, 0)).values()] == [29, 3, 8]


def test_splits_that_cannot_work_are_refused():
    with pytest.raises(UserError, match="test part of the split of toy has 0 edges"):
        network_of(RANDOM, listed_pairs=listed(5, (range(40), [], range(40, 45))))
    with pytest.raises(UserError, match="40 edges and 2 pairs without one"):
        network_of(RANDOM, listed_pairs=listed(2))
    for kind, cause in (("given", "no split of their own"), ("scaffold", "does not apply")):
        with pytest.raises(UserError, match=cause):
            network_of(RANDOM).splits(SplitSettings(kind=kind))


@pytest.mark.parametrize(("graph", "lengths"), [(RANDOM, (2, 3)), (TWO_SIDED, (3,))])
def test_candidates_are_the_pairs_that_short_walks_join_best(graph, lengths):
    found = as_set(candidates(network_of(graph), 12))
    assert len(found) == 12 and found <= as_set(nx.non_edges(graph))
    for length in lengths:
        weight = {pair: sum(weights_of_paths(graph, pair, length)) for pair in nx.non_edges(graph)}
        bar = sorted(weight.values())[-12 // len(lengths)] + 1e-9
        assert as_set(pair for pair in weight if weight[pair] > bar) <= found


def test_candidates_are_unknown_pairs_that_start_on_the_first_side():
    turned = network_of(TWO_SIDED, side=1 - SIDE)
    across = {(w, v) for v, w in nx.non_edges(TWO_SIDED) if v < 12 <= w}
    assert set(map(tuple, candidates(turned, 1000).tolist())) == across
    assert set(map(tuple, candidates(turned, 20).tolist())) < across
    network = network_of(RANDOM, listed_pairs=(own := listed(100)))
    unknown = as_set(combinations(RANDOM, 2)) - as_set(own.ends)
    assert as_set(candidates(network, 1000)) == unknown > as_set(candidates(network, 20))


def test_random_candidates_fill_in_where_no_walk_leads():
    matching = nx.Graph((v, v + 1) for v in range(0, 20, 2))
    found = as_set(candidates(network_of(matching), 50, fewest=7))
    assert len(found) == 7 and found <= as_set(nx.non_edges(matching))


def test_a_search_that_ends_early_has_the_pairs_of_the_largest_hub(monkeypatch):
    monkeypatch.setattr("ngnn.data.links.candidates.MOST_STEPS", 1)
    found = candidates(network_of(RANDOM), 5)
    assert len(found) == 5 and all(max(RANDOM, key=RANDOM.degree) in pair for pair in found)
