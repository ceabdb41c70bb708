"""Copy classes against a colour refinement in plain Python, and their cache."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest

from ngnn.bags import Ego, NodeMarked, Reads, Tie, Whole, store
from ngnn.bags.extraction import Extraction, chunks
from ngnn.bags.store import BagStore
from ngnn.data.graphs import Features, Graphs
from tests.helpers import assorted, flat, relabelled

GRAPHS = assorted()


def class_sizes(graphs, hops, depth, tie, edges):
    sizes = [Counter() for _ in range(depth + 1)]
    for g, graph in enumerate(graphs):
        for root in graph:
            ego = nx.ego_graph(graph, root, hops)
            colour = {v: str((ego.nodes[v]["label"], (g, v)[:tie])) for v in ego}
            for counter in sizes:
                counter.update(colour.values())
                colour = {
                    v: str(
                        (
                            colour[v],
                            sorted((colour[w], edges * e["label"]) for w, e in ego[v].items()),
                        )
                    )
                    for v in ego
                }
    return [sorted(counter.values()) for counter in sizes]


@pytest.mark.parametrize("tie", [Tie.NONE, Tie.GRAPH, Tie.NODE])
@pytest.mark.parametrize("edges", [False, True])
@pytest.mark.parametrize("chunk", [10, 10_000])
def test_classes_are_exactly_those_of_colour_refinement(tie, edges, chunk, monkeypatch):
    monkeypatch.setattr(store, "_chunks", lambda sizes: chunks(sizes, chunk))
    bags = BagStore(flat(GRAPHS), Extraction(Ego(2)), Reads(edges=edges, tie=tie), 3, threads=2)
    bags.prepare(None)
    for ids in ([6, 3, 4], [0], range(7)):
        found = bags.shared(bags.choose(np.array(ids))).classes.sizes()
        assert [sorted(sizes) for sizes in found] == class_sizes(
            [GRAPHS[i] for i in ids], 2, 3, tie, edges
        )


def test_a_node_and_an_edge_with_like_features_do_not_cancel():
    nodes, edges = np.array([[0], [0], [0], [1]]), np.array([[0, 0], [1, 0]])
    features = Features.of(4, nodes), Features.of(2, edges)
    graphs = Graphs.from_edges(np.array([2, 2]), np.array([[0, 2], [1, 3]]), *features)
    bags = BagStore(graphs, Extraction(Whole()), Reads(edges=True), 1)
    assert bags.shared(bags.choose(np.arange(2))).classes.num_rows == [2, 3]


def test_chunks_of_a_nested_bag_merge(monkeypatch):
    extraction = Extraction(NodeMarked(), order=2, labels=frozenset({"root"}))
    bags = BagStore(flat(GRAPHS), extraction, Reads(), 2)
    draw = bags.choose(np.array([5, 3]))
    expected = bags.shared(draw).classes
    monkeypatch.setattr(store, "_chunks", lambda sizes: chunks(sizes, 100))
    bags.prepare(None)
    actual = bags.shared(draw).classes
    assert sorted(actual.sizes()[-1]) == sorted(expected.sizes()[-1])
    assert actual.sizes()[-1].sum() == 7**3 + 5**3
    assert actual.nesting[0].tolist() == expected.nesting[0].tolist()


def test_the_cache_is_keyed_on_data_and_settings(tmp_path, monkeypatch):
    extractions, merge = [], store.merge
    monkeypatch.setattr(store, "merge", lambda found: extractions.append(1) or merge(found))

    def copies(hops, graphs=GRAPHS, depth=2):
        bags = BagStore(flat(graphs), Extraction(Ego(hops)), Reads(), depth)
        bags.prepare(tmp_path)
        return bags.shared(bags.choose(np.arange(7))).classes.sizes()[-1].sum()

    assert copies(2) < copies(3) > copies(2)
    assert len(extractions) == 2
    copies(2, assorted(seed=1))
    copies(2, depth=3)
    assert len(extractions) == 4


def test_relabellings_need_no_more_room_than_their_originals(monkeypatch):
    graphs = [relabelled(graph, seed) for seed in range(12) for graph in GRAPHS[4:6]]
    bags = BagStore(flat(graphs), Extraction(Ego(2)), Reads(), 3)
    sizes = bags.measure(bags.choose(np.arange(2)))
    room = sizes.copies @ bags.class_bytes(sizes.degree)
    monkeypatch.setattr(store, "CACHE_LIMIT_BYTES", 1.1 * room)
    monkeypatch.setattr(store, "_chunks", lambda sizes: chunks(sizes, 20))
    bags.prepare(None)
    assert not bags.prepared
    bags.prepare(None, originals=2)
    assert bags.prepared
    found = bags.shared(bags.choose(np.arange(len(graphs)))).classes.sizes()
    assert [sorted(sizes) for sizes in found] == class_sizes(graphs, 2, 3, Tie.NONE, False)


def test_classes_that_are_too_many_to_keep_are_found_for_each_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CACHE_LIMIT_BYTES", 1000)
    bags = BagStore(flat(GRAPHS), Extraction(Ego(2)), Reads(), 3)
    bags.prepare(tmp_path)
    monkeypatch.delattr(BagStore, "estimate_fraction")  # the verdict is kept, but no classes
    bags.prepare(tmp_path)
    assert not bags.prepared and not list(tmp_path.rglob("*.npy"))
    found = bags.shared(bags.choose(np.arange(7))).classes.sizes()
    assert [sorted(sizes) for sizes in found] == class_sizes(GRAPHS, 2, 3, Tie.NONE, False)
