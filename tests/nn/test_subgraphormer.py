"""Attention against PyG's, and Subgraphormer against a dense transcription of its formula."""

from copy import deepcopy
from itertools import product

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu
from torch_geometric.nn import GATConv

from ngnn import bags, nn
from ngnn.batch.feeding import Padder
from ngnn.data.graphs import Columns
from ngnn.errors import UserError
from scripts.baseline.layers import sequential
from tests.expressivity.witnesses import ROOK_SHRIKHANDE, by_refinement, collected, csl, rings
from tests.helpers import (
    assert_agree,
    assorted,
    batcher,
    flat,
    labelled,
    make,
    relabelled,
    shaken,
    trace,
)
from tests.nn import dense
from tests.test_recipes import OGB, ZINC, count_parameters

# The eigenvalues of each are distinct, and no eigenvector's cubes add up to 0.
LOPSIDED = [labelled(nx.gnm_random_graph(n, n + 4, seed), n) for n, seed in [(7, 1), (9, 2)]]


def build(graphs, gnn=None, **settings):
    gnn = {"conv": nn.Attention, "layers": 2, "width": 24, **(gnn or {})}
    return make(nn.Subgraphormer, flat(graphs), bags.Identity(), gnn, **settings)


def bag_of(model, graphs, **settings):
    made = batcher(model, flat(graphs), bags.Identity(), aligned=True, **settings)
    return made.batch(np.arange(len(graphs)), model.training)


@pytest.mark.parametrize("edge_features", [True, False])
def test_attention_equals_pygs(edge_features):
    graphs = flat(assorted())
    bag = bag_of(build(assorted()), assorted())
    block, edges = bag.block(0), nn.Edges(graphs.summary.edges)
    ours = shaken(nn.Attention(5, 12, edges, edge_features=edge_features))
    theirs = GATConv(5, 3, heads=4, edge_dim=5 if edge_features else None).double()
    weights = {"lin.weight": ours.linear.weight, "bias": ours.bias}
    weights |= zip(["att_src", "att_dst", "att_edge"], ours.scores.view(-1, 1, 4, 3), strict=False)
    x, links = torch.randn(len(bag.by_features.index), 5).double(), block.neighbours
    inputs = [x.requires_grad_(), torch.stack([links.source.index, links.target.index]).long()]
    if edge_features:
        weights["lin_edge.weight"] = ours.edge_linear.weight
        inputs.append(
            ours.edge_embedding.codes.weight[block.edges.codes[links.edge.index, 0]].relu()
        )
    outputs = (
        ours(x, block),
        torch.func.functional_call(theirs, weights, tuple(inputs), strict=True),
    )
    assert_agree(*outputs)
    assert_agree(*(torch.autograd.grad(y.sin().sum(), [x, *ours.parameters()]) for y in outputs))


def attend(conv, x, linked, bond):
    """Over the last axis of nodes of x[graph, ·, v], where linked[graph, ·, v, w]."""
    z = conv.linear(x).unflatten(-1, (4, -1))
    edge_z = conv.edge_linear(conv.edge_embedding.codes.weight[bond].relu()).unflatten(-1, (4, -1))
    of_source, of_target, of_edge = conv.scores.view(3, 4, -1)
    edge = (edge_z * of_edge).sum(-1)[:, None] * linked[..., None]
    loop = torch.eye(x.shape[2], dtype=bool)[..., None]
    edge = edge + loop * (edge.sum(3) / linked.sum(3, keepdim=True).clamp(min=1))[:, :, :, None]
    score = (z * of_source).sum(-1)[:, :, None] + (z * of_target).sum(-1)[:, :, :, None] + edge
    share = leaky_relu(score, 0.2).masked_fill(~(linked[..., None] | loop), -torch.inf).softmax(3)
    return torch.einsum("gsvwh,gswhc->gsvhc", share, z).flatten(3) + conv.bias


def formula(model, grid, positions=None):
    x = model.entry(grid.x) + model.distance.weight[grid.hop.clamp(max=5)]  # -1 is the last row
    x = x if positions is None else torch.cat([x, positions], dim=-1)
    rows, edge = grid.exists, grid.plain.bool()[:, None]
    for layer in model.layers:
        x = x * rows[..., None]
        drawn = edge & grid.subgraphs[:, None, None]
        branches = [
            attend(layer.along, x, edge, grid.bond),
            attend(layer.across, x.transpose(1, 2), drawn, grid.bond).transpose(1, 2),
            dense.on(rows, layer.root_map, (1 + layer.eps) * x + dense.diagonal(x)[:, None]),
        ]
        x = dense.on(rows, layer.join, torch.cat(branches, dim=-1)) + layer.residual * x
    means = x.sum((1, 2)) / rows.sum((1, 2))[:, None]
    return sequential(model.head)(means)


@pytest.mark.parametrize(("sample", "residual"), [(1, False), (0.4, True)])
def test_a_training_step_equals_the_dense_formula(sample, residual):
    graphs = assorted()
    model, grid = build(graphs, {"residual": residual}), dense.Grid(graphs, "identity", True)
    bag, copy = bag_of(model, graphs, sample=sample), deepcopy(model)
    drawn = bag.by_root.totals[:, 0] > 0
    assert drawn.all() == (sample == 1)
    grid.subgraphs = torch.zeros_like(grid.nodes).index_put((grid.nodes,), drawn)
    grid.exists &= grid.subgraphs[..., None]
    assert_agree(trace(model, model(bag).prediction), trace(copy, formula(copy, grid)))


def products(graph, count):
    laplacian = nx.laplacian_matrix(graph, range(len(graph))).toarray()
    values, u = (each[..., 1:5] for each in np.linalg.eigh(laplacian))
    u = u * np.sign((u**3).sum(0).round(9) + 1e-12)
    pairs = sorted(product(range(len(values)), repeat=2), key=lambda ab: values[list(ab)].sum())
    found = np.zeros((len(graph), len(graph), count))
    for column, (a, b) in enumerate(pairs[:count]):
        found[..., column] = np.outer(u[:, a], u[:, b])
    return torch.from_numpy(found)


def test_with_positions_a_step_equals_the_formula_for_one_draw_of_signs():
    graphs = [*LOPSIDED, labelled(nx.empty_graph(1), 0)]
    model, grid = build(graphs, eigenvectors=8), dense.Grid(graphs, "identity", True)
    positions = torch.zeros(*grid.exists.shape, 8).double()
    positions[grid.exists] = torch.cat([products(graph, 8).flatten(0, 1) for graph in graphs])
    bag, copy = bag_of(model, graphs), deepcopy(model)
    torch.manual_seed(1)
    signs = torch.nn.functional.dropout(torch.ones(8).double()) - 1
    assert signs.min() < signs.max()
    torch.manual_seed(1)
    expected = trace(copy, formula(copy, grid, positions * signs))
    assert_agree(trace(model, model(bag).prediction), expected)


def test_a_small_graphs_products_come_first_and_zeros_follow():
    model = build([nx.path_graph(3)], eigenvectors=16)
    found = bag_of(model, [nx.path_graph(3)]).views[model.positions]
    assert_agree(found.abs(), products(nx.path_graph(3), 16).flatten(0, 1).abs())
    assert found[:, :4].any(0).all()


@pytest.mark.parametrize("eigenvectors", [0, 16])
def test_a_prediction_is_repeatable_in_any_company_and_does_not_depend_on_numbering(eigenvectors):
    graphs = [*LOPSIDED, *assorted()]
    model = build(graphs, eigenvectors=eigenvectors).eval()
    expected = model(bag_of(model, graphs)).prediction
    assert_agree(torch.cat([model(bag_of(model, [g])).prediction for g in graphs]), expected)
    invariant = LOPSIDED if eigenvectors else graphs
    shuffled = bag_of(model, [relabelled(graph, 1) for graph in invariant])
    assert_agree(model(shuffled).prediction, expected[: len(invariant)])


def test_padding_changes_no_number(monkeypatch):
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    graphs, traces = assorted(), []
    model = build(graphs, eigenvectors=3)
    padder = Padder(batcher(model, flat(graphs), bags.Identity(), aligned=True, sample=0.5), 8)
    for bag in (*padder.batches([(np.arange(7), 0)], workers=0), bag_of(model, graphs, sample=0.5)):
        torch.manual_seed(0)
        copy = deepcopy(model)
        traces.append(trace(copy, copy(bag).prediction[:7]))
    assert_agree(*traces)


def test_it_has_the_size_of_its_authors_and_a_table_for_each_bond_column():
    zinc = Columns((30,)), Columns((5,))
    assert count_parameters("zinc500k/subgraphormer", zinc) == 293_095
    assert count_parameters("zinc500k/subgraphormer", ZINC) == 293_095 - 9 * 96 - 1152
    with_positions = count_parameters("zinc500k/subgraphormer aggregation.eigenvectors=8", zinc)
    assert with_positions == 293_095 - 8 * (30 + 7)
    sizes = [count_parameters("molhiv/subgraphormer", (OGB[0], e)) for e in (OGB[1], Columns((5,)))]
    assert sizes[0] - sizes[1] == 2 * 2 * (6 + 2) * 60


def test_only_the_form_without_positions_has_a_refinement():
    graphs = collected([*rings(3), *csl(13, 2, 3), *ROOK_SHRIKHANDE])
    assert by_refinement(graphs, "aggregation=subgraphormer") == [0, 1, 2, 3, 4, 4]
    with pytest.raises(UserError, match=r"aggregation\.eigenvectors=0"):
        by_refinement(graphs, "aggregation=subgraphormer aggregation.eigenvectors=8")


def test_positions_must_leave_room_for_features():
    with pytest.raises(UserError, match="leaves no channel"):
        build(LOPSIDED, {"width": 8}, eigenvectors=8)
