"""HyMN, GIN⁺, GCN⁺ and GatedGCN⁺ as their recipes make them, against dense formulas."""

from copy import deepcopy
from functools import cache
from math import factorial

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import batch_norm, gelu, relu
from torch_geometric.data import Batch

from ngnn.bags import Central, Whole
from ngnn.batch.feeding import Padder
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Columns, Summary
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.nn import GatedGCN, Nested
from scripts.baseline.central_marks import marked_bags
from scripts.baseline.models import in_plain_pyg
from tests.helpers import FLOAT64, assert_agree, assorted, flat, make, relabelled, shaken, trace

GRAPHS, STEPS = assorted(), 4
SMALL = "gnn.layers=3 gnn.width=8 gnn.dropout=0"
RWSE = f"encoder.encodings=[{{kind:rwse,size:{STEPS},width:3}},{{kind:edge_rwse,size:{STEPS}}}]"
CSE = f"encoder.encodings=[{{kind:cse,size:{STEPS},width:3}}]"


@cache
def builder(line):
    return ModelBuilder(compose(f"experiment={line}".split()))


def built(line, graphs=GRAPHS):
    torch.manual_seed(0)
    graphs = flat(graphs)
    model = shaken(builder(line).model(graphs.summary, 2))
    batcher = builder(line).batcher(graphs, graphs.summary, model, FLOAT64)
    batcher.prepare(None)
    return model, batcher


def step(line, graphs=GRAPHS, share=True):
    model, batcher = built(line, graphs)
    return trace(model, model(batcher.batch(np.arange(7), True, share=share)).prediction)


def norm(module, x):
    statistics = module.running_mean, module.running_var
    return batch_norm(x, *statistics, module.weight, module.bias, training=True)


class Dense:
    """Graphs as one, with `[v, w]` entries for the edge w → v."""

    def __init__(self, graphs, model, random):
        union = nx.disjoint_union_all(graphs)
        self.a = torch.tensor(nx.to_numpy_array(union, weight=None))
        self.members = torch.block_diag(*(self.a.new_ones(1, len(graph)) for graph in graphs))
        p = self.a / self.a.sum(1, keepdim=True).clamp(min=1) if random else self.a
        powers = [p.matrix_power(k) / (1 if random else factorial(k)) for k in range(1, STEPS + 1)]
        walks = torch.stack(powers, dim=2).float().double()
        first, second = model.encoder.encodings[0].steps
        atoms = model.encoder.embedding.weight[[union.nodes[v]["label"] for v in union]]
        self.x = torch.cat([atoms, second(norm(first, walks.diagonal().T))], dim=1)
        if edges := model.stack.edge_embedding:
            bonds = torch.tensor(nx.to_numpy_array(union, weight="label")).long()
            self.e = edges.codes.weight[bonds]
            self.e = self.e + edges.values(walks.transpose(0, 1)) if random else self.e

    def sum(self, messages):
        return (self.a[:, :, None] * messages).sum(1)


def dense_plus(model, kind):
    graph, stack = Dense(GRAPHS, model, random=True), model.stack
    x, e, linked = graph.x, graph.e, graph.a > 0
    for layer, conv in enumerate(stack.convs):
        if kind == "gin":
            first, _, second = conv.mlp.steps
            y = second(relu(first(x + graph.sum(relu(x + e)))))
        elif kind == "gcn":
            y = graph.sum(relu(conv.linear(x) + e)) + conv.bias
        else:
            score = conv.gate_target(x)[:, None] + conv.gate_source(x) + conv.gate_edge(e)
            gate = score.sigmoid()
            y = conv.own(x) + graph.sum(gate * conv.message(x)) / (graph.sum(gate) + 1e-6)
            if layer < 2:
                update = relu(norm(stack.edge_updates.norms[layer], score[linked]))
                e = e.index_put((linked,), update, accumulate=True)
        y = relu(y if kind == "gin" else norm(stack.afters[layer].steps[0], y))
        x, block = norm(stack.after_residuals[layer].steps[0], x + y), stack.feed_forwards[layer]
        widen, _, _, narrow, _ = block.network.steps
        x = norm(block.norm, x + narrow(relu(widen(x))))
    first, _, second, _, last = model.head.steps
    return last(relu(second(relu(first(graph.members @ x)))))


@pytest.mark.parametrize("kind", ["gin", "gcn", "gated_gcn"])
def test_a_tuned_gnn_is_its_formula(kind):
    line = f"zinc500k/{kind}_plus {SMALL} {RWSE}"
    model, _ = built(line)
    expected = trace(model, dense_plus(model, kind))
    assert_agree(step(line), expected)
    assert_agree(step(line, [relabelled(graph, 1) for graph in GRAPHS]), expected)


def dense_hymn(model, kind, picked):
    bags = [[-1, *nodes[nodes >= 0]] for nodes in picked]
    copies = [(graph, root) for graph, bag in zip(GRAPHS, bags, strict=True) for root in bag]
    graph, stack = Dense([graph for graph, _ in copies], model, random=False), model.stack
    x, c = graph.x, torch.tensor([[v == root] for each, root in copies for v in each]).double()
    for conv, after in zip(stack.convs, stack.after_residuals, strict=True):
        own = torch.cat([x, c], dim=1)
        if kind == "gin":
            first, inner, second = conv.mlp.steps
            messages = torch.cat([graph.sum(relu(x + graph.e)), graph.a @ c], dim=1)
            y = relu(second(relu(norm(inner, first((1 + conv.eps) * own + messages)))))
        else:
            y = gelu(graph.a @ conv.linear(own))
        x = norm(after.steps[0], x + y)
    of_graph = torch.block_diag(*(x.new_ones(1, len(bag)) for bag in bags))
    nodes = graph.members.sum(1, keepdim=True) if kind == "gcn" else 1
    h = of_graph @ (graph.members @ x / nodes)
    h = h / of_graph.sum(1, keepdim=True) if kind == "gin" else h
    first, second, last = (each for each in model.head.steps if isinstance(each, torch.nn.Linear))
    return last(gelu(second(gelu(first(h)))))


@pytest.mark.parametrize(
    ("kind", "recipe"), [("gin", "zinc500k/hymn"), ("gcn", "peptides/hymn_gcn")]
)
def test_hymn_is_its_formula(kind, recipe):
    line = f"{recipe} {SMALL} {CSE} policy.copies=2"
    model, batcher = built(line)
    expected = trace(model, dense_hymn(model, kind, batcher.store.graphs.picked))
    assert_agree(step(line), expected)
    assert_agree(step(line, [relabelled(graph, 1) for graph in GRAPHS]), expected)


def test_hymn_is_its_twin_in_plain_pyg():
    line = f"zinc500k/hymn {SMALL} {CSE} policy.copies=2"
    model, _ = built(line)
    bags = Batch.from_data_list(marked_bags(flat(GRAPHS), Central(2), STEPS))
    assert_agree(trace(model, in_plain_pyg(model)(bags)), step(line))


GATED_BAGS = f"zinc500k/gated_gcn_plus {SMALL} policy=ego_plus encoder.encodings=[]"


def test_shared_edge_states_are_those_of_single_copies():
    assert_agree(step(GATED_BAGS), step(GATED_BAGS, share=False))


@pytest.mark.parametrize(
    "line", [GATED_BAGS, f"zinc500k/gcn_plus {SMALL} {RWSE}", f"zinc500k/hymn {SMALL} {CSE}"]
)
@pytest.mark.parametrize("dropout", ["0", "0.1"])
def test_padding_and_the_end_of_sharing_change_no_number(line, dropout, monkeypatch):
    monkeypatch.setattr("ngnn.batch.feeding.SAMPLED_BATCHES", 4)
    model, batcher = built(f"{line} gnn.dropout={dropout}")
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    ids, single = np.array([5, 0, 6, 3]), deepcopy(model)
    (bag,) = Padder(batcher, 8).batches([(ids, 0)], workers=0)
    assert bag.graph_size is not None
    expected = trace(single, single(batcher.batch(ids, True, share=False)).prediction)
    assert_agree(trace(model, model(bag).prediction[:4]), expected)


FEATURES = {
    "zinc500k": (Columns((21,)), Columns((4,))),
    "molhiv": (Columns((119, 5, 12, 12, 10, 6, 6, 2, 2)), Columns((5, 6, 2))),
}
UNUSED_ATOM_ROWS = (28 - 21) * (148 - 28)


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("zinc500k/gin_plus", 477_241),
        ("zinc500k/gcn_plus", 260_177),
        ("zinc500k/gated_gcn_plus", 413_355),
        ("zinc500k/hymn", 497_283 - UNUSED_ATOM_ROWS),
        ("molhiv/gin_plus", 481_433),
        ("molhiv/gcn_plus", 1_407_641),
        ("molhiv/gated_gcn_plus", 1_076_633),
        ("molhiv/hymn", 416_923),
        ("peptides/gin_plus", 506_126),
        ("peptides/gcn_plus", 507_351),
        ("peptides/gated_gcn_plus", 521_141),
        ("peptides/hymn", 498_861),
        ("peptides/hymn_gcn", 488_446),
    ],
)
def test_a_recipe_has_the_size_of_its_authors(recipe, expected):
    folder = recipe.split("/")[0]
    summary = Summary(*FEATURES.get(folder, FEATURES["molhiv"]), 20, 4, 2, 1)
    model = builder(recipe).model(summary, 10 if folder == "peptides" else 1)
    assert sum(each.numel() for each in model.parameters() if each.requires_grad) == expected


def test_a_forward_that_the_stack_would_pass_over_is_refused():
    class Halved(GatedGCN):
        def forward(self, x, block):
            return super().forward(x, block) / 2

    with pytest.raises(UserError, match="`forward` of Halved would never run"):
        make(Nested, flat(GRAPHS), Whole(), {"conv": Halved, "common_edges": True})
