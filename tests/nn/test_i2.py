"""I²-GNN and its bag, against networkx and a transcription of the formula."""

from copy import deepcopy

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

from ngnn import nn
from ngnn.bags import EgoPair
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction
from ngnn.data.graphs import Columns
from ngnn.errors import UserError
from scripts.baseline.ego_pairs import pair_bags
from scripts.baseline.models import in_plain_pyg
from tests.expressivity.witnesses import ROOK_SHRIKHANDE, by_network, by_refinement, twice
from tests.helpers import assert_agree, assorted, batcher, flat, make, relabelled, trace
from tests.test_recipes import ZINC, configure, count_parameters

POLICY = EgoPair(2)
MLP = ["linear", "relu", "linear"]
BOTH = ("spd", "resistance")
FORMS = {
    "zinc": (
        {"after": ["norm", "elu"], "last_activation": False, "residual": True},
        {"distances": BOTH, "width": 3},
        {"numbered_categories": True},
    ),
    "molhiv": (
        {"residual": True},
        {"distances": BOTH, "width": 6},
        {"exchange": False, "labels_in": "input", "subgraph_steps": MLP, "root_steps": MLP},
    ),
    "marks and sums": (
        {"conv": nn.GraphConv},
        {"width": 3},
        {"gated": False, "subgraph_pool": "sum", "partner_pool": "sum", "root_steps": MLP},
    ),
    "counting": (
        {"conv": nn.GGNN, "after": []},
        {"width": 3},
        {"exchange": False, "gated": False, "partner_pool": "sum", "subgraph_steps": MLP},
    ),
    "without exchange": ({}, {"distances": ("spd",), "width": 3}, {"exchange": False}),
    "hops": ({}, {"distances": ("hop",), "width": 3}, {"labels_in": "input"}),
}


def build(form, **gnn):
    usual, inputs, settings = FORMS[form]
    return make(
        nn.I2, flat(assorted()), POLICY, {"conv": nn.GINE} | usual | gnn, inputs, **settings
    )


def predict(model, graphs, **settings):
    bag = batcher(model, flat(graphs), POLICY, **settings).batch(np.arange(len(graphs)), True)
    return model(bag).prediction


def pairs_of(graph, hops=2):
    return [(i, j, nx.ego_graph(graph, i, hops)) for i in sorted(graph) for j in graph[i] or [i]]


def measured(ball, origin, v):
    """Hops, whether two neighbours are closer, and the resistance."""
    hops = nx.shortest_path_length(ball, origin)
    resistance = 0 if v == origin else nx.resistance_distance(ball, origin, v)
    forked = sum(hops[w] < hops[v] for w in ball[v]) > 1
    return hops[v], forked, round(resistance * 2**20) / 2**20


@pytest.fixture(scope="module")
def written_out():
    """Each copy (i, j, v) of the assorted graphs, with its ball and its labels from i and j."""
    union = nx.disjoint_union_all(assorted())
    return union, {
        (i, j, v): (measured(ball, i, v), measured(ball, j, v))
        for i, j, ball in pairs_of(union)
        for v in ball
    }


def formula(model, union, labels):
    own, distances, copies = model.settings, model.view.distances, list(labels)
    i, j, v = torch.tensor(copies).T
    pair = (i * len(union) + j).unique(return_inverse=True)[1]
    bonds = torch.tensor(nx.to_numpy_array(union, range(len(union)), weight="label")).long()
    linked = torch.tensor(nx.to_numpy_array(union, range(len(union)), weight=None))
    adjacency, bonds = linked[v][:, v] * (pair[:, None] == pair), bonds[v][:, v]

    def codes(copy):
        if not distances:
            return [1 if copy[2] == copy[0] else 2 if copy[2] == copy[1] else 0]
        return [
            2 * (hop + 1) * factor + side
            for (hop, forked, _), side in zip(labels[copy], (0, copy[0] != copy[1]), strict=True)
            for factor in (1, forked)[: 1 + ("spd" in distances)]
        ]

    rows = torch.tensor([codes(copy) for copy in copies])
    resistances = torch.tensor([[each[2] for each in labels[c]] for c in copies], dtype=float)

    def z(place):
        embedded = place.codes.weight[rows].sum(1)
        return embedded + place.resistance(resistances) if place.resistance else embedded

    def pool(x, group, how):
        member = torch.nn.functional.one_hot(group).T.double()
        return member @ x / (member.sum(1, keepdim=True) if how == "mean" else 1)

    def conv(layer, x):
        if isinstance(layer, nn.GraphConv):
            return layer.own(x) + layer.neighbours(adjacency @ x)
        if isinstance(layer, nn.GGNN):
            return layer.cell(adjacency @ layer.message(layer.entry(x)), layer.entry(x))
        messages = (x + layer.edge_embedding.codes.weight[bonds]).relu()
        return layer.mlp((1 + layer.eps) * x + (adjacency[..., None] * messages).sum(1))

    root_of_pair = pool(i[:, None].double(), pair, "mean")[:, 0].round().long()

    def summary(y, owner):
        g = y * owner.gate(z(owner.place)).sigmoid() if own.gated else y
        parts = [pool(g, pair, own.subgraph_pool)]
        if own.exchange:
            parts += [pool(g * (v == end)[:, None], pair, "sum") for end in (i, j)]
            parts.append(pool(y, v, "mean")[root_of_pair])
        return torch.cat(parts, dim=1)

    atom = torch.tensor([union.nodes[node]["label"] for node in v.tolist()])
    x = model.encoder.embedding.weight[atom]
    x = torch.cat([x, atom[:, None]], dim=1) if own.numbered_categories else x
    x = x + z(model.start) if own.labels_in == "input" else x
    for layer in model.layers:
        y = conv(layer.conv, x if model.start else torch.cat([x, z(layer.place)], dim=1))
        if own.exchange:
            q = pool(summary(y, layer), root_of_pair, own.partner_pool)
            y = layer.mix_out(layer.mix_in(torch.cat([y, q[v]], dim=1)).relu())
        y = layer.after(y)
        x = x + y if model.residual and x.shape == y.shape else y
    h = pool(model.subgraph_steps(summary(x, model)), root_of_pair, own.partner_pool)
    graph = torch.arange(7).repeat_interleave(torch.tensor([len(each) for each in assorted()]))
    return model.head(pool(model.root_steps(h), graph, "mean"))


@pytest.mark.parametrize("form", FORMS)
def test_a_training_step_equals_the_dense_formula(form, written_out):
    model = build(form)
    copy = deepcopy(model)
    expected = trace(copy, formula(copy, *written_out))
    for settings in ({}, {"cached": False}, {"share": False}):
        copy = deepcopy(model)
        assert_agree(trace(copy, predict(copy, assorted(), **settings)), expected)


@pytest.mark.parametrize("form", ["zinc", "molhiv", "without exchange"])
def test_outputs_do_not_depend_on_company_node_numbers_pieces_or_where_sharing_ends(form):
    graphs, model = assorted(), build(form).eval()
    expected = predict(model, graphs)
    assert_agree(torch.cat([predict(model, [graph]) for graph in graphs]), expected)
    assert_agree(predict(model, [relabelled(graph, seed=1) for graph in graphs]), expected)
    assert_agree(predict(model, graphs, piece_size=40), expected)
    assert_agree(predict(build(form, dropout=0.5).eval(), graphs), expected)


def test_each_node_has_a_state_that_the_head_pools():
    graphs, model = flat(assorted()), build("molhiv").eval()
    bag = batcher(model, graphs, POLICY).batch(np.arange(7), False)
    by_graph = model.embed_nodes(bag).split(graphs.num_nodes.tolist())
    assert_agree(torch.stack([nodes.mean(0) for nodes in by_graph]), model(bag).embedding)


@pytest.mark.parametrize("aligned", [False, True])
def test_the_bag_has_a_marked_ball_for_each_directed_edge(aligned):
    whole, union = Copies.of(flat(assorted())), nx.disjoint_union_all(assorted())
    extraction = Extraction(POLICY, aligned, labels=frozenset({"root", "hop"}))
    slots = extraction.slots(whole)[::-1]
    copies, found = extraction.extract(whole, slots), []
    assert extraction.sizes(whole, slots).tolist() == copies.sizes.tolist()
    for rows in np.split(np.arange(len(copies)), copies.ptr[1:-1]):
        node, (of_j, of_i) = copies.node[rows], copies.labels["root"][rows].T > 0
        members = node[copies.labels["hop"][rows, 1] >= 0]
        found.append((node[of_i].item(), node[of_j].item(), sorted(members)))
    assert sorted(found) == sorted((i, j, sorted(ball)) for i, j, ball in pairs_of(union))


@pytest.mark.parametrize("classes", [by_refinement, by_network])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("aggregation=i2", [0, 1, 0, 1]),
        ("aggregation=i2 aggregation.exchange=false policy.distances=[spd]", [0, 1, 0, 1]),
        ("aggregation=nested policy=ego_pair", [0, 1, 0, 1]),
        ("aggregation=sun policy=ego_plus", [0, 0, 0, 0]),
    ],
)
def test_pairs_separate_the_rook_from_shrikhande_and_single_roots_do_not(classes, model, expected):
    assert classes(twice(ROOK_SHRIKHANDE), f"{model} policy.hops=1") == expected


@pytest.mark.parametrize("exchange", ["true", "false"])
def test_the_refinement_finds_the_classes_that_the_network_does(exchange):
    graphs = twice([graph for graph in nx.graph_atlas_g()[100:209] if graph.size() in (6, 7, 9)])
    command = f"aggregation=i2 policy.hops=1 aggregation.exchange={exchange}"
    found = by_refinement(graphs, f"{command} distinguish.rounds=1")
    for level, pool in (("subgraph", "subgraph"), ("root", "partner")):
        command += f" aggregation.{level}_steps=[linear,sigmoid] aggregation.{pool}_pool=sum"
    command += " gnn.layers=1 aggregation.graph_pool=sum"
    assert by_network(graphs, command) == found


def test_the_zinc_model_has_its_authors_size_but_for_atoms_and_bonds_that_never_occur():
    assert count_parameters("zinc500k/i2", (Columns((100,)), Columns((5,)))) == 628_820
    unused = (100 - 21) * 8 + (5 - 4) * (18 + 5 * 128)
    assert count_parameters("zinc500k/i2", ZINC) == 628_820 - unused


def test_the_counting_model_has_its_authors_size():
    assert count_parameters("counting/i2", (Columns(), Columns())) == 185_857


def test_the_zinc_model_equals_its_twin_in_plain_pyg():
    graphs, model = assorted(), build("zinc")
    copy = deepcopy(model)
    bags = Batch.from_data_list(pair_bags(flat(graphs), hops=2))
    assert_agree(trace(model, predict(model, graphs)), trace(copy, in_plain_pyg(copy)(bags)))


@pytest.mark.parametrize("setting", ["encoder.distance_width=4", "policy.layout=aligned"])
def test_a_setting_that_it_cannot_honour_is_refused(setting):
    with pytest.raises(UserError, match=setting.partition("=")[0]):
        configure(f"zinc500k/i2 {setting}")
