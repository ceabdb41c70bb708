"""Each scheme against a dense transcription of its formula, and under relabelling and batching."""

from copy import deepcopy
from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn import bags, nn
from ngnn.wl.terms import TERMS
from tests.helpers import (
    assert_agree,
    assorted,
    batcher,
    flat,
    labelled,
    make,
    relabelled,
    trace,
)
from tests.nn import dense

POLICIES = {
    "ego": bags.Ego(2),
    "ego_plus": bags.EgoPlus(2),
    "node_deleted": bags.NodeDeleted(),
    "edge_deleted": bags.EdgeDeleted(),
    "node_marked": bags.NodeMarked(),
    "identity": bags.Identity(),
}
THREE_PARTS = ["centroid", "subgraph", "context"]
EVERY_TERM = [{"term": term, "steps": ["linear"]} for term in TERMS]
EVERY_TERM += [{"term": "I", "target": "diagonal"}, {"term": "HG", "target": "off_diagonal"}]
CASES = {
    **{f"nested-{policy}": (nn.Nested, dense.nested, policy, {}) for policy in POLICIES},
    **{f"ds-{policy}": (nn.DS, dense.ds, policy, {"set_widths": [5, 4]}) for policy in POLICIES},
    **{f"dss-{policy}": (nn.DSS, dense.dss, policy, {}) for policy in POLICIES},
    **{
        f"dss-summed-{how}": (nn.DSS, dense.dss, policy, {"node_pool": how, "adjacency": "summed"})
        for how, policy in [("sum", "edge_deleted"), ("mean", "ego"), ("max", "node_deleted")]
    },
    **{f"sun-{p}": (nn.SUN, dense.sun, p, {}) for p in POLICIES if p != "edge_deleted"},
    "sun-molhiv": (
        nn.SUN, dense.sun, "ego_plus", {"maps": ["linear"], "row_terms": False, "residual": True}
    ),
    "nested-outer": (nn.Nested, dense.nested, "ego", {"outer_layers": 2}),
    "reconstruction": (nn.Reconstruction, dense.nested, "node_deleted", {}),
    "id_gnn": (nn.IDGNN, dense.id_gnn, "ego", {}),
    "sswl": (nn.SSWL, dense.sswl, "identity", {"max_distance": 2}),
    "sswl_plus": (nn.SSWL, dense.sswl, "identity", {"root_term": True}),
    "gnn_ak": (nn.GNNAK, dense.gnn_ak, "ego", {}),
    "gnn_ak_ctx": (nn.GNNAK, dense.gnn_ak, "ego", {"parts": THREE_PARTS, "inner_layers": 2}),
    "gnn_ak_plus": (nn.GNNAK, dense.gnn_ak, "ego", {"parts": THREE_PARTS, "gate_width": 3}),
    "gnn_ak_molhiv": (
        nn.GNNAK,
        dense.gnn_ak,
        "ego",
        {"parts": ["centroid", "context"], "gate_width": 3, "join": "add", "subgraph_pool": "mean"},
    ),
    "reign": (nn.ReIGN, partial(dense.reign, terms=EVERY_TERM), "ego_plus", {"terms": EVERY_TERM}),
}  # fmt: skip


def build(case, graphs):
    scheme, _, policy, settings = CASES[case]
    settings = dict(settings)
    gnn = {"conv": nn.GINE, "layers": 2, "residual": settings.pop("residual", False)}
    model = make(scheme, graphs, POLICIES[policy], gnn, **settings)
    return model, POLICIES[policy], scheme.layouts[0] == "aligned"


def predict(model, graphs, policy, aligned, ids=None, **settings):
    ids = np.arange(len(graphs)) if ids is None else np.array(ids)
    return model(
        batcher(model, graphs, policy, aligned, **settings).batch(ids, model.training)
    ).prediction


@pytest.mark.parametrize("case", CASES)
def test_a_training_step_equals_the_dense_formula(case):
    graphs = assorted()
    model, policy, aligned = build(case, flat(graphs))
    _, formula, policy_name, _ = CASES[case]
    copy = deepcopy(model)
    expected = trace(copy, formula(copy, dense.Grid(graphs, policy_name, aligned)))
    for share in (True, False):
        copy = deepcopy(model)
        assert_agree(
            trace(copy, predict(copy, flat(graphs), policy, aligned, share=share)), expected
        )


@pytest.mark.parametrize("case", CASES)
def test_outputs_do_not_depend_on_company_order_or_node_numbers(case):
    graphs = [labelled(nx.gnp_random_graph(n, 0.5, seed=n), n) for n in (1, 3, 7)]
    model, policy, aligned = build(case, flat(graphs))
    model.eval()
    expected = predict(model, flat(graphs), policy, aligned)
    alone = torch.cat([predict(model, flat([graph]), policy, aligned) for graph in graphs])
    assert_agree(alone, expected)
    assert_agree(
        predict(model, flat(graphs), policy, aligned, [2, 0, 2, 1]), expected[[2, 0, 2, 1]]
    )
    shuffled = flat([relabelled(graph, seed=1) for graph in graphs])
    assert_agree(predict(model, shuffled, policy, aligned), expected)


@pytest.mark.parametrize("delete", [False, True])
def test_drop_gnn_equals_the_dense_formula_on_the_same_draw(delete):
    graphs, policy = assorted(), bags.NodeDropped(8, probability=0.3, delete=delete)
    model = make(nn.DropGNN, flat(graphs), policy, {"conv": nn.GINE}, head_dropout=0.0)
    grid = dense.Grid(graphs, "identity", aligned=True)
    grid.exists = grid.nodes[:, None].expand_as(grid.exists)
    node = (grid.nodes.flatten().cumsum(0) - 1).view(-1, 1, 8).expand_as(grid.exists)
    number = torch.arange(8).view(1, 8, 1).expand_as(node)
    kept = torch.from_numpy(policy.kept(5, number.flatten().numpy(), node.flatten().numpy()))
    kept = kept.view_as(node) & grid.exists
    assert 0.6 < kept.sum() / grid.exists.sum() < 0.8
    grid.x = grid.x[:, :1] * kept[..., None]
    links = kept[..., None] * kept[..., None, :] if delete else torch.ones_like(grid.adjacency)
    grid.adjacency = grid.plain[:, None] * links

    copy = deepcopy(model)
    expected = trace(copy, dense.drop_gnn(copy, grid))
    for share in (True, False):
        copy = deepcopy(model)
        bag = batcher(copy, flat(graphs), policy, True, share=share).batch(
            np.arange(7), True, seed=5
        )
        output = copy(bag)
        assert_agree(trace(copy, output.prediction), expected)
        assert output.subgraph_predictions.graph.tolist() == np.repeat(np.arange(7), 8).tolist()


def test_centre_pooling_of_a_shallow_gnn_is_the_plain_gnn():
    graphs = flat(assorted())
    model = make(nn.Nested, graphs, bags.Ego(3), subgraph_pool="centre").eval()
    nested = predict(model, graphs, bags.Ego(3), aligned=False)
    model.subgraph_pool = "mean"
    assert_agree(nested, predict(model, graphs, bags.Whole(), aligned=False))


def test_saturated_set_layers_give_plain_elus_output_and_no_denormal_gradient():
    graphs = flat(assorted())
    model = make(nn.DS, graphs, bags.Ego(1), set_widths=[1], set_encoder="invariant").float()
    bag = batcher(model, graphs, bags.Ego(1)).batch(np.arange(len(graphs)), training=True)
    model.each[0], model.after_pooling = torch.nn.Identity(), torch.nn.Identity()
    states = torch.linspace(-110, 1, len(bag.by_graph.index))[:, None].requires_grad_()
    pooled = model.combine(states, bag)
    pooled.sum().backward()
    assert torch.equal(pooled, bag.by_graph.pool(torch.nn.functional.elu(states), "mean"))
    assert states.grad[states.grad != 0].abs().min() > torch.finfo(torch.float32).tiny
