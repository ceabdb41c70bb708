"""N²-GNN against a dense transcription of its formula, and what it can tell apart."""

from copy import deepcopy
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import elu

from ngnn import bags, nn
from ngnn.bags.copies import Copies
from ngnn.bags.near_pairs import count_near_pairs, near_pairs
from ngnn.batch.feeding import Padder
from ngnn.data.graphs import Columns
from ngnn.errors import UserError
from scripts.baseline.layers import sequential
from tests.expressivity.test_distinguish import ATLAS, jointly_stable, multiset, numbered
from tests.expressivity.witnesses import (
    ROOK_SHRIKHANDE,
    by_network,
    by_refinement,
    collected,
    csl,
    paths,
    rings,
    twice,
)
from tests.helpers import assert_agree, assorted, batcher, flat, make, relabelled, trace
from tests.nn import dense
from tests.test_recipes import ZINC, count_parameters

GNN = {"conv": nn.GINE, "layers": 2, "after": ["norm"]}


def predict(model, graphs, **settings):
    made = batcher(model, graphs, bags.Whole(), **settings)
    return model(made.batch(np.arange(len(graphs)), model.training)).prediction


def formula(model, graphs):
    """On x[graph, u, v], with a message for every [graph, u, v, a, b]."""
    grid, own = dense.Grid(graphs, "identity", aligned=True), model.settings
    near, edge = (grid.hop >= 0) & (grid.hop <= own.hops), grid.plain.bool()
    g, u, v, a, b = torch.meshgrid(
        *map(torch.arange, [*near.shape, *near.shape[1:]]), indexing="ij"
    )
    sent = edge[g, v, a] & edge[g, u, b]
    for one, other in combinations([u, v, a, b], 2):
        sent &= near[g, one, other]
    diagonal = torch.eye(near.shape[1], dtype=bool) & grid.exists
    kept = grid.exists if own.pairs == "dense" else sent.flatten(3).any(3) | diagonal

    x = model.entry(grid.x) + model.distance.weight[grid.hop.where(near, own.hops + 1)]
    for layer in model.layers:
        q, e = layer.narrow(x), layer.edge_embedding.codes.weight[grid.bond]
        places = (
            q[g, u, a] + e[g, v, a],
            q[g, b, v] + e[g, u, b],
            q[g, u, b],
            q[g, a, v],
            q[g, a, b],
        )
        m = layer.message((torch.stack(places, -2) * layer.gates.tanh()).flatten(-2)).relu()
        y = dense.on(kept, layer.update, x + (m * sent[..., None]).sum((3, 4)))
        if own.root_term:
            y = y + dense.on(kept, layer.root_update, x + dense.diagonal(x)[:, None])
        x = y
    nodes = elu(model.readout.steps[0](x.sum(1))) * grid.nodes[..., None]
    return sequential(model.head)(nodes.sum(1) / grid.nodes.sum(1, keepdim=True))


@pytest.mark.parametrize(
    ("pairs", "root_term", "hops"),
    [("dense", True, 2), ("dense", False, 1), ("sparse", True, 1), ("sparse", False, 3)],
)
def test_a_training_step_equals_the_dense_formula_under_any_numbering(pairs, root_term, hops):
    graphs, own = assorted(), {"pairs": pairs, "root_term": root_term, "hops": hops}
    model = make(nn.N2GNN, flat(graphs), bags.Whole(), GNN, inner_width=3, **own)
    copy = deepcopy(model)
    expected = trace(copy, formula(copy, graphs))
    for each in (graphs, [relabelled(graph, 1) for graph in graphs]):
        copy = deepcopy(model)
        assert_agree(trace(copy, predict(copy, flat(each))), expected)


@pytest.mark.parametrize("pairs", ["dense", "sparse"])
def test_padding_changes_no_number(pairs, monkeypatch):
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    graphs = flat(assorted())
    model = make(nn.N2GNN, graphs, bags.Whole(), GNN, hops=2, pairs=pairs)
    copy, padder = deepcopy(model), Padder(batcher(model, graphs, bags.Whole()), 8)
    (bag,) = padder.batches([(np.arange(7), 0)], workers=0)
    assert_agree(trace(model, model(bag).prediction[:7]), trace(copy, predict(copy, graphs)))


def test_it_has_the_size_of_its_authors():
    assert count_parameters("zinc500k/n2", (Columns((28,)), Columns((4,)))) == 316_177
    assert count_parameters("zinc500k/n2", ZINC) == 316_177 - (28 - 21) * 96


def test_it_separates_the_rooks_graph_from_shrikhandes_and_node_marking_does_not():
    graphs = twice(ROOK_SHRIKHANDE)
    for classes in (by_refinement, by_network):
        assert classes(graphs, "aggregation=n2") == [0, 1, 0, 1]
    assert by_refinement(graphs, "aggregation=sswl_plus") == [0, 0, 0, 0]


def textbook(graphs, hops, root_term, rounds):
    """With all pairs, and one table of colours."""
    apart = [dict(nx.all_pairs_shortest_path_length(graph, hops)) for graph in graphs]

    def signature(c, g, u, v):
        messages = multiset(
            (c[g, u, a], c[g, b, v], c[g, u, b], c[g, a, v], c[g, a, b])
            for a, b in product(graphs[g][v], graphs[g][u])
            if all(y in apart[g][x] for x, y in combinations([u, v, a, b], 2))
        )
        return messages, root_term and c[g, v, v]

    cells = [(g, *cell) for g, graph in enumerate(graphs) for cell in product(graph, graph)]
    c = {(g, u, v): apart[g][u].get(v) for g, u, v in cells}
    for _ in range(rounds):
        c = dict(zip(c, numbered((c[cell], signature(c, *cell)) for cell in c), strict=True))
    c = c if rounds else jointly_stable(c, signature)
    return numbered(
        multiset(multiset(c[g, u, v] for u in graph) for v in graph)
        for g, graph in enumerate(graphs)
    )


@pytest.mark.parametrize(
    ("hops", "root_term", "rounds"), [(1, True, 1), (1, False, 0), (2, True, 0)]
)
def test_the_refinement_equals_the_textbooks(hops, root_term, rounds):
    graphs = [*ATLAS[:18], *rings(3), *rings(4), *rings(7), *csl(13, 2, 3, 5)]
    graphs += [paths(9, 7), paths(8, 8)]
    command = f"aggregation=n2 aggregation.hops={hops} aggregation.root_term={root_term}"
    found = by_refinement(collected(graphs), f"{command} distinguish.rounds={rounds or 'null'}")
    assert found == textbook(graphs, hops, root_term, rounds)
    assert len(set(found)) < len(graphs)


def test_the_refinement_reads_edge_features_if_the_network_does():
    graphs = [nx.path_graph(3) for _ in range(3)]
    graphs[1].edges[0, 1]["label"] = graphs[2].edges[1, 2]["label"] = 1
    found = [by_refinement(flat(graphs), f"aggregation=n2 gnn={gnn}") for gnn in ("gin", "gine")]
    assert found == [[0, 0, 0], [0, 1, 1]]


def test_messages_are_bounded_before_they_are_listed():
    graphs = Copies.of(flat(assorted()))
    for hops in (1, 2, 9):
        near, (pairs, messages) = near_pairs(graphs, hops), count_near_pairs(graphs, hops)
        assert pairs.sum() == len(near.node)
        assert (
            messages.sum() == len(near.target) if hops == 9 else messages.sum() > len(near.target)
        )


def test_the_memory_rule_counts_messages():
    """Both graphs have 900 near pairs. One has 3,600 messages, and the other 756,900."""
    ring, clique = flat([nx.cycle_graph(30)]), flat([nx.complete_graph(30)])
    model = make(nn.N2GNN, ring, bags.Whole(), GNN, hops=15)
    assert predict(model, ring, memory_gb=0.05).isfinite().all()
    with pytest.raises(UserError, match=r"30 nodes and 435 edges.*lower aggregation\.hops"):
        predict(model, clique, memory_gb=0.05)
    with pytest.raises(UserError, match="Graph 1 has 30 nodes"):
        by_refinement(clique, "aggregation=n2 engine.memory_gb=0.01")


def test_evaluation_in_pieces_changes_nothing():
    graphs = flat(assorted() * 4)
    model = make(nn.N2GNN, graphs, bags.Whole(), GNN).eval()
    pieces = batcher(model, graphs, bags.Whole(), memory_gb=0.004).batch(np.arange(28), False)
    assert len(pieces.pieces) > 1
    assert_agree(model(pieces).prediction, predict(model, graphs))
