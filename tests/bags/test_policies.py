"""Policies and distances against networkx."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngnn import bags, ragged
from ngnn.bags.copies import Copies
from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.bags.extraction import Extraction, Slots
from ngnn.errors import UserError
from tests.helpers import flat

random_graphs = st.builds(nx.gnp_random_graph, st.integers(1, 11), st.floats(0, 0.7), st.integers())
quick = settings(max_examples=25, deadline=None, derandomize=True)
DISTANCES = frozenset({"hop", "forked", "resistance", "degree", "root"})


def extract(graph, policy, **options):
    """The bag of `graph`, second in its collection, as networkx graphs that carry the labels."""
    whole, extraction = Copies.of(flat([nx.path_graph(2), graph])), Extraction(policy, **options)
    slots = extraction.slots(whole)
    copies = extraction.extract(whole, slots[slots.graph == 1])
    node, subgraph = (copies.node - 2).tolist(), ragged.owners(copies.ptr)
    bag = [nx.DiGraph() for _ in copies.sizes]
    for c, v in enumerate(node):
        bag[subgraph[c]].add_node(v, **{name: rows[c, 0] for name, rows in copies.labels.items()})
    for c, other in zip(ragged.owners(copies.edge_ptr), copies.neighbour, strict=True):
        assert subgraph[c] == subgraph[other]
        bag[subgraph[c]].add_edge(node[c], node[other])
    return bag


def shapes(bag, all_nodes=()):
    return sorted((sorted({*g, *all_nodes}), sorted(g.to_directed().edges)) for g in bag)


@quick
@given(random_graphs, st.integers(0, 3), st.booleans())
def test_policies_give_the_subgraphs_that_networkx_does(graph, hops, aligned):
    expected = {
        bags.Whole(): [graph],
        bags.Identity(): [graph] * len(graph),
        bags.Ego(hops): [nx.ego_graph(graph, v, hops) for v in graph],
        bags.NodeDeleted(): [graph.subgraph(set(graph) - {v} or {v}) for v in graph],
        bags.EdgeDeleted(): [nx.restricted_view(graph, [], [e]) for e in graph.edges] or [graph],
    }
    for policy, bag in expected.items():
        actual = extract(graph, policy, aligned=aligned)
        assert shapes(actual) == shapes(bag, graph if aligned else ())


def test_a_triangle_keeps_its_far_edge_at_one_hop():
    assert [g.number_of_edges() for g in extract(nx.cycle_graph(3), bags.Ego(1))] == [6, 6, 6]


@quick
@given(random_graphs, st.integers(1, 3), st.booleans())
def test_labels_are_measured_inside_the_subgraph(graph, hops, aligned):
    for root, found in enumerate(extract(graph, bags.Ego(hops), aligned=aligned, labels=DISTANCES)):
        ego = nx.ego_graph(graph, root, hops)
        hop, before = nx.shortest_path_length(ego, root), nx.predecessor(ego, root)
        ohms = nx.resistance_distance(ego, root) if len(ego) > 1 else {root: 0}
        for v, labels in found.nodes.items():
            assert labels == {
                "root": v == root,
                "hop": hop.get(v, -1),
                "forked": len(before.get(v, [])) > 1,
                "degree": ego.degree[v] if v in ego else 0,
                "resistance": round(ohms.get(v, 0) * RESISTANCE_GRID),
            }


def test_the_cap_keeps_a_few_nodes_per_hop_and_always_the_same():
    tree, policy = nx.balanced_tree(4, 3), bags.Ego(3, max_per_hop=2)
    bag = extract(tree, policy, labels=frozenset({"hop"}))
    counts = [np.bincount([hop for _, hop in g.nodes(data="hop")]) for g in bag]
    assert counts[0].tolist() == [1, 2, 2, 2]
    assert max(count.max() for count in counts) == 2
    assert shapes(bag) == shapes(extract(tree, policy))
    leaves = {v for g in extract(nx.complete_graph(20), bags.Ego(1, 2))[:10] for v in g}
    assert len(leaves) > 14


def test_sampling_draws_a_rounded_up_share_of_each_bag_uniformly():
    slots = Slots.of(np.array([1, 15, 7]))
    draws = [slots.sample(0.2, seed) for seed in range(400)]
    assert {tuple(np.bincount(draw.graph)) for draw in draws} == {(1, 3, 2)}
    seen = np.bincount(np.concatenate([draw.number[draw.graph == 1] for draw in draws]))
    assert 55 < seen.min() <= seen.max() < 105


class WithoutEachTriangle(bags.CustomPolicy):
    def subgraphs(self, graph):
        for clique in nx.enumerate_all_cliques(graph):
            if len(clique) == 3:
                yield nx.restricted_view(graph, [], nx.complete_graph(clique).edges)


@quick
@given(random_graphs)
def test_a_policy_written_with_networkx(graph):
    policy = WithoutEachTriangle()
    assert shapes(extract(graph, policy)) == shapes(list(policy.subgraphs(graph)) or [graph])


def test_a_policy_that_invents_edges_is_refused():
    class Complete(bags.CustomPolicy):
        def subgraphs(self, graph):
            yield nx.complete_graph(len(graph))

    with pytest.raises(UserError, match=r"Complete gave .* new nodes or edges"):
        extract(nx.path_graph(3), Complete())
