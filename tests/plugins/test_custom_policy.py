"""A user's policy that reads features, marks sets of nodes and draws at random."""

import signal

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GAT
from torch_geometric.utils import from_networkx

from ngnn.bags import CustomPolicy, Reads
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagStore
from ngnn.errors import UserError
from ngnn.loop import BagLoader, SubgraphGNN
from ngnn.nn import Nest
from ngnn.runs import records
from ngnn.training.trainer import Trainer
from tests.helpers import assorted, flat
from tests.training import toy

MARKS = Reads(frozenset({"mark"}))


class ByKind(CustomPolicy):
    """Marks each kind of node, in the graph without the edges of kind 1 and one other node."""

    marks_nodes = True

    def subgraphs(self, graph):
        plain = nx.Graph(graph)
        plain.remove_edges_from(e for e in graph.edges if graph.edges[e]["edge_attr"][0])
        for kind in sorted({x[0] for _, x in graph.nodes(data="x")}):
            marked = [v for v, x in graph.nodes(data="x") if x[0] == kind]
            yield nx.restricted_view(plain, sorted(set(graph) - set(marked))[:1], []), marked


class RootedByKind(CustomPolicy):
    node_based = keeps_root = marks_root = marks_nodes = True

    def subgraphs(self, graph):
        for root, own in graph.nodes(data="x"):
            ego = nx.ego_graph(graph, root)
            yield ego, [v for v, x in ego.nodes(data="x") if x[0] == own[0]]


class Drawn(CustomPolicy):
    marks_nodes = random = True

    def subgraphs(self, graph, rng):
        for _ in range(rng.integers(1, 4)):
            yield graph, np.flatnonzero(rng.random(len(graph)) < 0.5)


def as_pyg(graph, dtype):
    x = torch.tensor([[graph.nodes[v]["label"]] for v in range(len(graph))], dtype=dtype)
    ends = [*graph.edges, *((w, v) for v, w in graph.edges)]
    kinds = torch.tensor([graph.edges[e]["label"] for e in ends], dtype=dtype)[:, None]
    return Data(x, torch.tensor(ends, dtype=torch.long).reshape(-1, 2).T, kinds)


def dataset(dtype=torch.float32):
    return [as_pyg(graph, dtype) for graph in assorted()]


def marks_of(store, ids, seed=0):
    copies = store.unshared(store.choose(np.array(ids), seed=seed)).copies
    return [each.tolist() for each in np.split(copies.labels["mark"][:, 0], copies.ptr[1:-1])]


def test_nest_is_the_model_on_each_marked_subgraph():
    torch.manual_seed(0)
    gnn, graphs, expected = GAT(3, 4, num_layers=2, edge_dim=1), dataset(), []
    for data in graphs:
        rows = []
        for kind in data.x.unique():
            marked = data.x == kind
            kept = torch.ones(len(marked), dtype=torch.bool)
            kept[(~marked[:, 0]).nonzero()[:1]] = False
            part = data.edge_subgraph(data.edge_attr[:, 0] == 0)
            part.x = torch.cat([marked, ~marked, data.x], dim=1)
            part = part.subgraph(kept)
            rows.append(gnn(part.x, part.edge_index, edge_attr=part.edge_attr).mean(0))
        expected.append(torch.stack(rows).mean(0))
    found = Nest(gnn, ByKind())(Batch.from_data_list(graphs))
    torch.testing.assert_close(found, torch.stack(expected))


@pytest.mark.parametrize(
    ("policy", "overrides"),
    [
        (ByKind, "aggregation=nested"),
        (ByKind, "aggregation=nested policy.order=2"),
        (ByKind, "aggregation=dss"),
        (Drawn, "aggregation=dss"),
        (RootedByKind, "aggregation=gnn_ak"),
        (RootedByKind, "aggregation=hymn"),
    ],
)
def test_shared_rows_give_the_result_of_single_copies(policy, overrides):
    graphs, found = dataset(torch.long), []
    for share in (True, False):
        torch.manual_seed(0)
        settings = f"{overrides} gnn=gine gnn.layers=2 gnn.width=6 engine.share={share}"
        model = SubgraphGNN(graphs, 2, settings, policy=policy).double()
        assert "mark" in model.scheme.needs().reads.labels
        (batch,) = BagLoader(model, graphs, len(graphs), cache=False)
        found.append(model(batch))
    torch.testing.assert_close(*found)


def test_marks_are_on_the_same_nodes_in_the_aligned_layout():
    graphs = assorted()
    store = BagStore(flat(graphs), Extraction(ByKind(), True, labels=MARKS.labels), MARKS, 1)
    kinds = [[graph.nodes[v]["label"] for v in range(len(graph))] for graph in graphs]
    expected = [[k == kind for k in each] for each in kinds for kind in sorted(set(each))]
    assert marks_of(store, range(len(graphs))) == expected


def test_graphs_that_differ_only_in_features_get_their_own_bags(tmp_path):
    triangles = [nx.cycle_graph(3) for _ in range(3)]
    triangles[1].nodes[0]["label"] = triangles[2].edges[0, 1]["label"] = 1
    policy, sizes = ByKind().with_bag_cache(), []
    for triangle in triangles:
        store = BagStore(flat([triangle]), Extraction(policy, labels=MARKS.labels), MARKS, 1)
        store.restrict(np.arange(1), tmp_path)
        store.prepare(tmp_path)
        classes = store.shared(store.choose(np.arange(1))).classes
        sizes.append(sorted(classes.sizes()[-1]))
    assert sizes == [[3], [1, 1, 2], [1, 2]]
    assert len(list((tmp_path / "classes").glob("*/"))) == len(policy._cached_bags) == 3


def test_a_policy_sees_the_real_features_beside_gradients_and_encodings():
    torch.manual_seed(0)
    graphs = dataset()
    settings = "gnn=gine gnn.width=6 encoder.encodings=[{kind:rwse,size:2}]"
    model = SubgraphGNN(graphs, 2, settings, policy=ByKind).eval()
    batch = Batch.from_data_list(graphs)
    expected = model(batch)
    batch.x.requires_grad_(), batch.edge_attr.requires_grad_()
    torch.testing.assert_close(model(batch), expected)


def test_a_draw_depends_on_the_seed_and_the_graph_alone(tmp_path):
    graphs = flat([nx.path_graph(12)] * 2)
    policy = Drawn().with_bag_cache()
    store = BagStore(graphs, Extraction(policy, labels=MARKS.labels), MARKS, 1)
    store.restrict(np.arange(2), tmp_path)
    store.prepare(tmp_path)
    for seed in range(6):
        expected = [
            [[v in marks for v in graph] for graph, marks in policy.subgraphs(range(12), rng)]
            for rng in (np.random.default_rng([seed, number]) for number in (1, 0))
        ]
        assert marks_of(store, [1, 0], seed) == expected[0] + expected[1]
        assert marks_of(store, [0], seed) == expected[1]
    store.counts()
    assert not any(tmp_path.iterdir())


def test_nest_draws_from_the_generator_of_torch():
    nest, data = Nest(GAT(3, 4, num_layers=1), Drawn()), from_networkx(nx.path_graph(20))
    torch.manual_seed(1)
    first, second = nest(data), nest(data)
    torch.manual_seed(1)
    assert torch.equal(nest(data), first) and not torch.equal(first, second)


def test_a_random_policy_resumes_to_the_same_digits(ngnn, tmp_path, monkeypatch):
    data = toy.write_graphs(tmp_path / "graphs.g6")
    changes = f"policy._target_={__name__}.Drawn", "policy.name=drawn", "policy.hops="
    changes += "split.only=0", "train.epochs=3", "train.limit=8", "train.eval_limit=4"
    whole = toy.train(data, tmp_path / "whole", *changes)
    command, handler = toy.command(data, tmp_path / "cut", *changes), signal.getsignal(2)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_epoch", Trainer.run_epoch)
        toy.signal_during(0, 2, signal.SIGINT)
        assert ngnn(*command)[0] != 0
    signal.signal(signal.SIGINT, handler)
    assert ngnn(*command)[0] == 0
    assert toy.numbers(records.read(tmp_path / "cut/result.json")) == toy.numbers(whole)


@pytest.mark.parametrize(
    ("declared", "subgraphs", "message"),
    [
        ({"random": True}, lambda self, graph: [graph], "define subgraphs"),
        ({}, lambda self, graph, rng: [graph], "set random = True"),
        ({}, lambda self, graph: [(graph, [0])], "marks_nodes = False"),
        ({"marks_nodes": True}, lambda self, graph: [graph], "marks_nodes = True"),
        ({"marks_nodes": True}, lambda self, graph: [(graph, 0)], "collection"),
        ({"marks_nodes": True}, lambda self, graph: [(graph, [2])], "marked 2"),
        ({"marks_nodes": True}, lambda self, graph: [(graph, [True, False])], "mask"),
    ],
)
def test_a_mistake_in_a_policy_is_a_message(declared, subgraphs, message):
    policy = type("Mine", (CustomPolicy,), {**declared, "subgraphs": subgraphs})()
    with pytest.raises(UserError, match=message):
        Nest(GAT(3, 4, num_layers=1), policy)(from_networkx(nx.path_graph(2)))
