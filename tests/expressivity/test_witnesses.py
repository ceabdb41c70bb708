"""The theory of subgraph GNNs, for the exact refinement and for the network alike."""

import networkx as nx
import numpy as np
import pytest

from ngnn import data
from tests.expressivity.witnesses import (
    DECALIN_BICYCLOPENTYL,
    ROOK_SHRIKHANDE,
    SKIPS,
    by_network,
    by_refinement,
    config_of,
    csl,
    paths,
    rings,
    twice,
)

THREE_WL = "policy=none gnn=ppgn"
NODE_BASED = [
    *(
        f"aggregation={scheme} policy={policy}"
        for scheme in ("nested", "ds", "dss", "sun", "reign")
        for policy in ("ego_plus", "node_marked", "node_deleted")
        if (scheme, policy) != ("nested", "node_marked")
    ),
    "policy=node_marked policy.distances=[hop,spd] aggregation.outer_layers=2",
    *(
        f"aggregation={scheme} policy.hops=1"
        for scheme in ("gnn_ak", "gnn_ak_ctx", "gnn_ak_plus", "id_gnn")
    ),
    *(f"aggregation={scheme}" for scheme in ("reconstruction", "sswl", "sswl_plus")),
]


@pytest.fixture(params=["refinement", "network"])
def classes(request):
    def find(graphs, command, layers=None):
        if request.param == "refinement":
            found = by_refinement(twice(graphs), f"{command} distinguish.rounds={layers or 'null'}")
        else:
            depth = "" if "ppgn" in command else f"gnn.layers={layers or 6}"
            found = by_network(twice(graphs), f"{command} {depth}")
        assert found[: len(graphs)] == found[len(graphs) :], "relabelled graphs must collide"
        return found[: len(graphs)]

    return find


@pytest.fixture
def count(classes):
    return lambda *arguments, **options: len(set(classes(*arguments, **options)))


@pytest.fixture(params=["rook and shrikhande", pytest.param("sr25", marks=pytest.mark.data)])
def strongly_regular(request):
    return ROOK_SHRIKHANDE if request.param != "sr25" else sr25(request)


@pytest.fixture
def enough(request, strongly_regular):
    """All graphs; but one draw of random weights can leave some of SR25 within rounding."""
    by_chance = request.node.callspec.params["classes"] == "network"
    return 2 if by_chance else len(strongly_regular)


def sr25(request):
    config = config_of("dataset=sr25")
    graphs = data.load(config.dataset, request.getfixturevalue("data_dir"), config.cache_dir).graphs
    return [nx.Graph(graphs.take(np.array([i])).edge_index.T.tolist()) for i in range(15)]


@pytest.mark.parametrize("scheme", ["ds", "dss"])
@pytest.mark.parametrize(
    ("graphs", "ego", "ego_plus"),
    [
        pytest.param(rings(3), [2, 2, 2, 2], [2, 2, 2, 2], id="C6"),
        pytest.param(rings(4), [1, 2, 2, 2], [1, 2, 2, 2], id="C8"),
        pytest.param(rings(6), [1, 1, 2, 2], [1, 1, 2, 2], id="C12"),
        pytest.param(DECALIN_BICYCLOPENTYL, [1, 2, 2, 2], [1, 2, 2, 2], id="decalin"),
        # Unmarked balls fall back to 1-WL once they are the whole graph.
        pytest.param(csl(8, 2, 3), [2, 1, 1, 1], [2, 2, 2, 2], id="CSL8"),
        pytest.param(csl(12, 3, 5), [1, 2, 1, 1], [1, 2, 2, 2], id="CSL12"),
        pytest.param(csl(41, *SKIPS), [2, 5, 9, 10], [2, 5, 9, 10], id="CSL41"),
    ],
)
def test_subgraphs_go_beyond_1wl(count, scheme, graphs, ego, ego_plus):
    assert count(graphs, "policy=none") == 1
    assert count(graphs, THREE_WL) == len(graphs)
    for policy in ("edge_deleted", "node_deleted", "node_marked"):
        assert count(graphs, f"aggregation={scheme} policy={policy}") == len(graphs), policy
    for policy, expected in (("ego", ego), ("ego_plus", ego_plus)):
        command = f"aggregation={scheme} policy={policy} policy.hops="
        assert [count(graphs, f"{command}{hops}") for hops in (1, 2, 3, 4)] == expected, policy


def test_unmarked_copies_help_only_a_scheme_that_knows_the_roots(count):
    assert count(csl(41, *SKIPS), "policy=identity aggregation=ds") == 1
    assert count(csl(41, *SKIPS), "policy=identity aggregation=sun") == 10


@pytest.mark.parametrize("scheme", ["ds", "dss"])
def test_the_policy_matters(count, strongly_regular, enough, scheme):
    deletion = f"aggregation={scheme} policy=edge_deleted"
    assert count(strongly_regular, deletion, layers=3) >= enough
    assert count(strongly_regular, THREE_WL) == count(strongly_regular, "policy=none") == 1
    for policy in ("ego", "ego_plus"):
        for hops in (1, 2, 3, 4):
            command = f"aggregation={scheme} policy={policy} policy.hops={hops}"
            assert count(strongly_regular, command) == 1


def test_edge_deletion_needs_three_rounds(count, strongly_regular):
    found = [count(strongly_regular, "aggregation=ds policy=edge_deleted", n) for n in (2, 3)]
    assert found[0] < found[1] == len(strongly_regular)


@pytest.mark.parametrize("command", NODE_BASED)
def test_node_based_models_are_bounded_by_3wl(count, strongly_regular, command):
    assert count(strongly_regular, command) == 1


@pytest.mark.parametrize(
    "command", ["policy.hops=1 policy.distances=[resistance]", "policy=node_marked policy.order=2"]
)
def test_resistances_and_nesting_escape_the_bound(count, strongly_regular, command):
    assert count(strongly_regular, command) == len(strongly_regular)


def test_the_encoder_matters(count, strongly_regular, enough):
    for policy in ("node_deleted", "node_marked", "ego policy.hops=1", "ego_plus policy.hops=1"):
        assert count(strongly_regular, f"gnn=ppgn policy={policy}") >= enough, policy
    assert count(strongly_regular, "gnn=ppgn policy=ego policy.hops=2") == 1
    kernel = "gnn=ppgn aggregation=gnn_ak policy.hops=1"
    assert count(strongly_regular, kernel) >= enough


@pytest.mark.parametrize(
    ("graphs", "policy"),
    [
        ([paths(4, 2), paths(3, 3)], "ego policy.hops=1"),
        ([paths(4, 2), paths(3, 3)], "ego_plus policy.hops=1"),
        ([paths(3, 1), paths(2, 2)], "edge_deleted"),
    ],
)
def test_sharing_matters(count, graphs, policy):
    assert count(graphs, f"aggregation=ds policy={policy}") == 1
    assert count(graphs, f"aggregation=dss policy={policy}") == count(graphs, "policy=none") == 2


@pytest.mark.parametrize(("hops", "merged"), [(3, {9, 12}), (2, {5, 6, 9, 11, 12, 16})])
def test_the_skips_that_shallow_egos_merge(classes, hops, merged):
    found = classes(csl(41, *SKIPS), f"aggregation=ds policy=ego policy.hops={hops}")
    assert {skip for skip, c in zip(SKIPS, found, strict=True) if found.count(c) > 1} == merged


@pytest.mark.parametrize("degrees", [False, True])
@pytest.mark.parametrize(
    ("policy", "rounds"), [("node_deleted", 4), ("node_marked", 4), ("edge_deleted", 5)]
)
def test_the_rounds_that_csl_needs(count, policy, rounds, degrees):
    # Degrees save the round in which a deletion would be noticed. They say nothing of a mark.
    rounds -= degrees and policy != "node_marked"
    command = f"aggregation=ds policy={policy} encoder.degrees={degrees}"
    assert count(csl(41, *SKIPS), command, rounds - 1) < 10
    assert count(csl(41, *SKIPS), command, rounds) == 10


@pytest.mark.data
@pytest.mark.parametrize(
    ("pair", "weaker", "stronger"),
    [
        (273, "policy=node_marked aggregation=ds", "policy=node_marked aggregation=sun"),
        (287, "policy=node_marked aggregation=sun", "aggregation=sswl_plus"),
        (276, "aggregation=sswl_plus", THREE_WL),
    ],
)
def test_the_steps_up_to_3wl_are_strict(data_dir, pair, weaker, stronger):
    config = config_of("dataset=brec")
    graphs = data.load(config.dataset, data_dir, config.cache_dir).graphs
    graphs = graphs.take(np.array([2 * pair, 2 * pair + 1]))
    assert by_refinement(graphs, weaker) == by_network(graphs, weaker) == [0, 0]
    assert by_refinement(graphs, stronger) == [0, 1]
