import networkx as nx
import numpy as np
import pytest

from ngnn import nn
from ngnn.bags import Central
from ngnn.bags.centrality import most_central
from ngnn.config.model_builder import ModelBuilder
from ngnn.errors import UserError
from ngnn.expressivity import separation
from ngnn.launch.checks import compose
from tests.helpers import assert_agree, assorted, batcher, flat, make, relabelled, trace


def test_the_order_is_that_of_subgraph_centrality():
    graphs = [*assorted(), nx.convert_node_labels_to_integers(nx.florentine_families_graph())]
    for graph, nodes in zip(graphs, most_central(flat(graphs), 3, 40), strict=True):
        centrality, taken = nx.subgraph_centrality(graph), nodes[nodes >= 0]
        assert len(set(taken)) == min(3, len(graph))
        highest = sorted(centrality.values(), reverse=True)[:3]
        assert [centrality[v] for v in taken] == pytest.approx(highest)


@pytest.mark.parametrize("scheme", [nn.DS, nn.DSS, nn.SUN])
def test_ties_are_broken_alike_under_any_numbering(scheme):
    """In a ring all nodes tie, and it matters how far the second root is from the first."""
    graphs, policy, steps = [*assorted(), nx.cycle_graph(9)], Central(3), []
    for seed in range(4):
        numbered = flat([relabelled(graph, seed) for graph in graphs])
        model = make(scheme, numbered, policy)
        bag = batcher(model, numbered, policy, aligned=True).batch(np.arange(8), True)
        steps.append(trace(model, model(bag).prediction))
    assert_agree(steps[1:], steps[:1] * 3)


def test_sun_takes_graphs_whose_grid_would_not_fit():
    graphs, policy = flat([nx.path_graph(20_000), nx.star_graph(30_000)]), Central(2)
    model = make(nn.SUN, graphs, policy, {"layers": 1, "width": 2})
    bag = batcher(model, graphs, policy, aligned=True, memory_gb=0.2).batch(np.arange(2), True)
    assert len(bag.grid.is_root) == 2 * 50_001
    assert model(bag).prediction.isfinite().all()


def test_one_mark_tells_a_ring_from_two_triangles():
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    graphs = flat([nx.cycle_graph(6), triangles, relabelled(triangles, 0)])
    config = compose(["task=distinguish", "aggregation=hymn", "policy.copies=1"])
    separation.check(config)
    assert separation.classify(config, graphs).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("aggregation=hymn aggregation.subgraph_pool=centre", "no root to pool"),
        ("aggregation=hymn policy.distances=[spd]", "no root to measure from"),
        ("policy=central policy.order=2", "does not nest"),
    ],
)
def test_what_has_no_meaning_is_refused(line, message):
    with pytest.raises(UserError, match=message):
        ModelBuilder(compose(line.split())).check()
