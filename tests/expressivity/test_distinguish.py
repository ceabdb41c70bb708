import json
from collections import Counter
from itertools import product
from pathlib import Path

import networkx as nx
import pytest

from ngnn.errors import UserError
from ngnn.nn.schemes.reign import TERMS
from tests.expressivity.witnesses import (
    ROOK_SHRIKHANDE,
    by_network,
    by_refinement,
    collected,
    csl,
    paths,
    rings,
)
from tests.helpers import assorted, flat, relabelled

ATLAS = nx.graph_atlas_g()[1:209]  # every graph of up to six nodes


def numbered(keys):
    numbers = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def multiset(items):
    return frozenset(Counter(items).items())


def jointly_stable(colours, signature):
    """The textbook way: one table of colours for all graphs, and no hashing."""
    while True:
        keys = [(colours[item], signature(colours, *item)) for item in colours]
        if len(set(keys)) == len(set(colours.values())):
            return colours
        colours = dict(zip(colours, numbered(keys), strict=True))


def textbook(graphs, hops, scheme):
    """Aligned, unmarked ego networks."""
    bags = [[nx.ego_graph(graph, s, hops) for s in graph] for graph in graphs]

    def signature(c, g, s, v):
        graph = graphs[g]

        def column(w):
            return multiset(c[g, u, w] for u in graph)

        own = multiset(c[g, s, w] for w in bags[g][s].adj.get(v, ()))
        if scheme == "sswl_plus":
            return own, multiset(c[g, u, v] for u in graph[s]), c[g, v, v]
        if scheme in ("ds", "centre"):
            return own
        shared = own, column(v), multiset(map(column, graph[v]))
        row = multiset(c[g, s, w] for w in graph)
        return shared if scheme == "dss" else (shared, c[g, s, s], c[g, v, v], row)

    marked = scheme in ("sun", "sswl_plus")
    cells = [(g, *cell) for g, graph in enumerate(graphs) for cell in product(graph, graph)]
    c = jointly_stable({(g, s, v): marked and s == v for g, s, v in cells}, signature)
    return numbered(
        multiset(
            c[g, s, s] if scheme == "centre" else multiset(c[g, s, v] for v in graph) for s in graph
        )
        for g, graph in enumerate(graphs)
    )


@pytest.mark.parametrize("hops", [1, 3])
@pytest.mark.parametrize("scheme", ["ds", "centre", "dss", "sun", "sswl_plus"])
def test_refining_each_unit_alone_equals_refining_all_together(monkeypatch, scheme, hops):
    for module in ("expressivity.separation", "wl.refinements"):
        monkeypatch.setattr(f"ngnn.{module}.CHUNK", 100)
    graphs = [*ATLAS[:18], *rings(3), *rings(4), *csl(8, 2, 3)]
    graphs += [paths(4, 2), paths(3, 3), paths(5, 3), paths(4, 4), paths(6, 2)]
    choice = "ds aggregation.subgraph_pool=centre" if scheme == "centre" else scheme
    command = f"aggregation={choice} policy=ego policy.hops={hops}"
    assert by_refinement(collected(graphs), command) == textbook(graphs, hops, scheme)


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_1wl_agrees_with_networkx_and_3wl_identifies_small_graphs():
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, iterations=6) for graph in ATLAS]
    assert by_refinement(collected(ATLAS), "policy=none") == numbered(hashes)
    assert by_refinement(collected(ATLAS), "policy=none gnn=ppgn") == list(range(len(ATLAS)))


def test_refinement_goes_on_for_as_long_as_it_takes():
    graphs = collected([paths(200, 202), paths(201, 201)])
    assert by_refinement(graphs, "policy=none distinguish.rounds=90") == [0, 0]
    assert by_refinement(graphs, "policy=none") == [0, 1]


@pytest.mark.parametrize(
    "command",
    [
        "policy=none gnn=ppgn",
        "gnn=gine policy.distances=[spd,resistance] aggregation.outer_layers=1",
        "gnn=gcn policy=edge_deleted policy.order=2",
        "gnn=gine aggregation=id_gnn policy.order=2",
        "gnn=gine aggregation=dss aggregation.adjacency=summed policy.layout=compact",
        "gnn=ppgn aggregation=sun",
        "gnn=gine aggregation=gnn_ak_plus",
        "gnn=gine aggregation=sswl_plus",
        "gnn=gine aggregation=reign aggregation.terms=[{}]".format(
            ",".join(["{term:VGL,steps:[linear]}", *(f"{{term:{term}}}" for term in TERMS)])
        ),
    ],
)
def test_relabelled_graphs_with_features_collide_and_no_others(command):
    graphs = assorted()
    both = flat([*graphs, *(relabelled(graph, 1) for graph in graphs)])
    assert by_refinement(both, command) == 2 * list(range(len(graphs)))


@pytest.mark.parametrize(
    "command",
    [
        "aggregation=id_gnn policy.hops=1",
        "aggregation=nested aggregation.subgraph_pool=centre policy.hops=1",
        "aggregation=nested aggregation.outer_layers=1 policy.hops=1",
        "aggregation=gnn_ak policy.hops=1",
        "aggregation=gnn_ak_ctx policy.hops=2",
        "aggregation=dss aggregation.adjacency=summed policy=edge_deleted",
        "aggregation=reign policy.hops=1 aggregation.terms=[{term:HL},{term:T}]",
        "aggregation=reign policy.hops=1 aggregation.terms=[{term:I},{term:HL,target:diagonal}]",
    ],
)
def test_a_network_separates_no_more_than_as_many_rounds(command):
    graphs = collected([*ATLAS[52:], *rings(4)])
    exact = by_refinement(graphs, f"{command} distinguish.rounds=2")
    network = by_network(graphs, f"{command} gnn.layers=2")
    assert len(set(zip(exact, network, strict=True))) == len(set(exact))
    assert len(set(network)) > 0.9 * len(set(exact))


def test_edge_features_count_only_if_the_base_gnn_reads_them():
    graphs = [nx.path_graph(3), nx.path_graph(3)]
    graphs[1].edges[0, 1]["label"] = 1
    found = [by_refinement(flat(graphs), f"gnn={gnn}") for gnn in ("gin", "gine", "ppgn")]
    assert found == [[0, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("aggregation=drop_gnn", "is random"),
        ("policy.sample=0.5", "sampled bag"),
        ("policy.max_per_hop=2", "numbering"),
        ("gnn=k12", "sets of nodes"),
        ("gnn._target_=torch_geometric.nn.ResGatedGraphConv", "nothing is known"),
        ("aggregation=dss aggregation.subgraph_pool=centre", "distinguish.rounds"),
        ("aggregation=sun policy=edge_deleted", "needs a root"),
        ("aggregation=sun engine.memory_gb=0.00001", "Graph 1 has 16 nodes"),
        ("gnn.layers=3", "no effect"),
        ("policy=none policy.hops=3", "no effect"),
    ],
)
def test_refusals(command, message):
    with pytest.raises(UserError, match=message):
        by_refinement(collected(ROOK_SHRIKHANDE), command)


def test_the_command_names_the_graphs_that_collide(ngnn, graph6):
    file = graph6(*rings(3), nx.path_graph(6), relabelled(nx.cycle_graph(6), 0))
    code, output = ngnn("task=distinguish", *file, "policy=none", "output_dir=out")
    result = json.loads(Path("out/result.json").read_text())
    assert (code, result["refinement"], result["dataset"]["num_graphs"]) == (0, "1-WL", 4)
    assert (result["num_classes"], result["collisions"]) == (2, [[0, 1, 3]])
    assert result["num_colliding_pairs"] == 3 and "0, 1, 3" in output

    code, output = ngnn("task=distinguish", *file, "output_dir=out")
    assert code == 1 and "not the result of this run" in output
    assert json.loads(Path("out/result.json").read_text()) == result


@pytest.mark.data
def test_brec_is_counted_by_category(ngnn, data_dir):
    ngnn("task=distinguish", "experiment=brec/ds", f"data_dir={data_dir}", "output_dir=out")
    result = json.loads(Path("out/result.json").read_text())
    assert list(result["separated"].values()) == [60, 50, 0, 100, 32, 0, 0, 242]
    assert len(result["unseparated_pairs"]) == 400 - 242
