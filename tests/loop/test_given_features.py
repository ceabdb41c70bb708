"""A model reads a batch as the caller left it, and gives its features their gradient."""

import networkx as nx
import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GCN
from torch_geometric.utils import from_networkx

from ngnn.bags import Ego
from ngnn.config.composer import shipped
from ngnn.errors import UserError
from ngnn.loop import BagLoader, SubgraphGNN
from ngnn.nn import Nest
from ngnn.ops import BatchNorm
from tests.helpers import shaken

SMALL = "gnn=gine gnn.width=8 gnn.layers=2"


def graphs(extra=(), one_way=False):
    """All nodes have equal features, so any sharing between them would mix up the gradient."""
    made = []
    for graph in nx.cycle_graph(4), nx.lollipop_graph(3, 2), nx.path_graph(4):
        listed = torch.tensor([*graph.edges]).T if one_way else from_networkx(graph).edge_index
        edges = torch.cat([listed, torch.tensor(extra).view(-1, 2).T.long()], dim=1)
        ones = torch.ones(edges.shape[1], 2).double()
        made.append(Data(torch.ones(len(graph), 3).double(), edges, ones, edge_weight=ones[:, 0]))
    return made


def built(items, overrides=""):
    torch.manual_seed(0)
    return shaken(SubgraphGNN(items, 2, f"{SMALL} {overrides}")).eval()


def assert_gradients_are_differences(model, items, names=("x", "edge_attr", "edge_weight")):
    """Along a random direction, autograd must agree with the model on graphs that were moved."""
    torch.manual_seed(0)  # a random policy must draw the same bag in every call
    (batch,) = BagLoader(model, items, len(items), cache=False)
    plain, step = model(batch), 2**-21
    for name in names:
        setattr(batch, name, getattr(batch, name).clone().requires_grad_())
    torch.testing.assert_close(prediction := model(batch), plain)
    prediction.square().sum().backward()
    directions = {name: torch.randint_like(batch[name], -4, 5) for name in names}

    def moved(by):
        whole = Batch.from_data_list(items)
        whole.update({name: whole[name] + by * each for name, each in directions.items()})
        torch.manual_seed(0)
        return model(whole.to_data_list()).square().sum()

    grads = {name: batch[name].grad for name in names if batch[name].grad is not None}
    slope = sum((grad * directions[name]).sum() for name, grad in grads.items())
    assert slope != 0
    torch.testing.assert_close(slope, (moved(step) - moved(-step)) / 2 / step, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    "scheme",
    [
        pytest.param(name, marks=() if name in ("nested", "dss") else pytest.mark.slow)
        for name in shipped().options("aggregation")
    ],
)
def test_every_scheme_gives_features_their_gradient(scheme):
    wider = "aggregation.last_width=8" if scheme == "sort_pool" else ""  # one ReLU may be dead
    # HyMN breaks ties by the features, so any step from equal ones may mark other nodes.
    marks = "policy.copies=5" if scheme == "hymn" else ""
    model = built(graphs(), f"aggregation={scheme} {wider} {marks}")
    assert_gradients_are_differences(model, graphs())


def test_a_gradient_does_not_change_which_nodes_a_policy_picks():
    torch.manual_seed(0)
    items = [Data(torch.rand(6, 2), from_networkx(nx.cycle_graph(6)).edge_index) for _ in range(4)]
    model, batch = built(items, "aggregation=hymn"), Batch.from_data_list(items)
    batch.x.requires_grad_()
    torch.testing.assert_close(model(batch), model(items))


@pytest.mark.parametrize(
    ("extra", "one_way", "overrides"),
    [
        ([(0, 0), (0, 1), (0, 1), (0, 2)], False, ""),
        ([(1, 1), (3, 2)], True, "dataset.directed=false"),
        ([], False, "engine.piece_size=12"),
        ([], False, "dataset.level=node 'encoder.encodings=[{kind:rwse,size:2}]'"),
    ],
)
def test_the_gradient_passes_through_loops_repeats_pieces_and_encodings(extra, one_way, overrides):
    items = graphs(extra, one_way)
    assert_gradients_are_differences(built(items, overrides), items)


def test_a_layer_in_front_learns_from_either_kind_of_batch():
    items, linear = graphs(), torch.nn.Linear(3, 3).double()
    model, grads = built(items).train(), []
    for batch in Batch.from_data_list(items), next(iter(BagLoader(model, items, 3))):
        batch.x = linear(batch.x * torch.arange(13)[:, None])
        grads += torch.autograd.grad(model(batch)[0, 0], linear.weight)
    assert grads[0].abs().sum() > 0
    torch.testing.assert_close(*grads)


def _in_place(data):
    data.x.numpy()[:] *= 3
    return data


def _fewer_edges(data):
    """Drops the edges of each graph's first node."""
    first = torch.tensor([0]) if data.batch is None else data.ptr
    kept = ~torch.isin(data.edge_index, first).any(dim=0)
    data.edge_index = data.edge_index[:, kept]
    data.edge_attr, data["edge_weight"] = data.edge_attr[kept], data.edge_weight[kept]
    return data


@pytest.mark.parametrize("change", [_in_place, _fewer_edges, transforms.Constant(2, cat=False)])
def test_a_changed_batch_is_the_batch_of_the_changed_graphs(change):
    items = graphs()
    if isinstance(change, transforms.Constant):
        items = [transforms.Constant(1, cat=False)(data) for data in items]
    model = built(items)
    expected = model([change(data.clone()) for data in items])
    (batch,) = BagLoader(model, items, 3)
    assert not torch.allclose(model(batch), expected)
    torch.testing.assert_close(model(change(batch)), expected)
    torch.testing.assert_close(model(change(Batch.from_data_list(items))), expected)


def test_a_batch_that_was_only_read_keeps_the_loaders_bag_and_a_changed_graph_does_not(monkeypatch):
    items = graphs()
    model = built(items)
    loader = BagLoader(model, items, 3)
    (batch,) = loader
    with monkeypatch.context() as patch:
        patch.setattr(model, "_new_bag", None)
        assert len(batch.x) == 13
        before = model(batch)
        batch.y, batch.x = batch.batch, batch.x.clone()
        torch.testing.assert_close(model(batch), before)
    items[1].x *= 2
    (after,) = map(model, loader)
    torch.testing.assert_close(after, model(items))
    assert not torch.allclose(after[1], before[1])


def test_sparse_adjacency_and_unused_attributes(caplog):
    torch.manual_seed(0)
    items = graphs([(0, 2)])
    for data in items:
        data.edge_attr, data.edge_weight = torch.rand(data.num_edges, 2), torch.rand(data.num_edges)
    del items[1]  # it has that edge twice, and a matrix would merge the two
    sparse = [transforms.ToSparseTensor()(data) for data in items]
    model, expected = built(sparse), built(items)(items)
    (batch,) = BagLoader(model, sparse, 3)
    torch.testing.assert_close(model(batch), expected)
    assert "unused" not in caplog.text
    batch.pos, whole = batch.x, Batch.from_data_list(sparse)
    whole.z = whole.batch
    torch.testing.assert_close(model(batch), model(whole))
    assert "unused: pos." in caplog.text and "unused: z." in caplog.text
    built(items, "gnn=gin")
    assert "gnn=gin does not read edge features" in caplog.text


def test_nest_takes_sparse_adjacency_and_gives_features_their_gradient():
    torch.manual_seed(0)
    items = [Data(torch.rand(len(data.x), 3), data.edge_index) for data in graphs()]
    nest = Nest(GCN(3, 4, num_layers=2), Ego(1))
    sparse = Batch.from_data_list([transforms.ToSparseTensor()(data) for data in items])
    sparse.x.requires_grad_()
    torch.testing.assert_close(prediction := nest(sparse), nest(Batch.from_data_list(items)))
    assert torch.autograd.grad(prediction.sum(), sparse.x)[0].abs().sum() > 0


def test_what_cannot_be_read_is_refused():
    items = graphs()
    model, hetero = built(items), HeteroData(user={"x": items[0].x})
    sparse = Data(items[0].x.to_sparse(), items[0].edge_index)
    for wrong, message in (hetero, "to_homogeneous"), (sparse, r"x\.to_dense"):
        for call in model, built, lambda data: BagLoader(model, [data]), Nest(GCN(3, 4, 1), Ego(1)):
            with pytest.raises(UserError, match=message):
                call(wrong)
    (batch,) = BagLoader(model, items, 3)
    batch.edge_index = batch.edge_index[:, 2:]
    with pytest.raises(UserError, match="edge_attr has 24 rows where 22"):
        model(batch)


def test_update_bn_gives_the_mean_of_the_batches_statistics():
    torch.manual_seed(0)
    items = [Data(torch.rand(len(data.x), 3).double(), data.edge_index) for data in graphs()]
    model, single = built(items), built(items, "engine.share=false").train()
    norms = [
        next(m for m in each.modules() if isinstance(m, BatchNorm)) for each in (model, single)
    ]
    seen = []
    norms[1].register_forward_hook(lambda module, inputs, output: seen.append(inputs[0].detach()))
    single(items[:2]), single(items[2:])
    torch.optim.swa_utils.update_bn(BagLoader(model, items, 2), model, device="cpu")
    torch.testing.assert_close(norms[0].running_mean, sum(x.mean(0) for x in seen) / 2)
    torch.testing.assert_close(norms[0].running_var, sum(x.var(0) for x in seen) / 2)
    assert not model.training


def test_evaluating_reads_the_present_graphs_and_names_the_changes_that_it_cannot_see(caplog):
    items = graphs()
    model = built(items).train()
    loader = BagLoader(model, items, 3)
    items[0].x = items[0].x * torch.arange(4)[:, None]
    with model.evaluating(BagLoader(model, items)):
        expected = model(items)
    with model.evaluating(loader):
        torch.testing.assert_close(model(items), expected)
    (batch,) = loader = BagLoader(model, items, 3)
    batch.x = 2 * batch.x
    assert not caplog.text
    model(batch)
    with model.evaluating(loader):
        assert "without your changes" in caplog.text
