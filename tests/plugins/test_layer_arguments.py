"""A PyG layer is given what its `forward` names, and may not mix the graphs of a batch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GCNConv, GPSConv, GraphConv, RGCNConv, global_mean_pool
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import k_hop_subgraph

from ngnn.bags import Ego, Whole
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.pyg import to_pyg
from ngnn.engine.sharing_check import check_sharing
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.nn import Nest
from tests.helpers import FLOAT64, assert_agree, assorted, flat, shaken

GRAPHS = flat(assorted())
IDS = np.arange(len(GRAPHS))


class GPS(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.entry = nn.Linear(in_channels, out_channels)
        self.gps = GPSConv(out_channels, GraphConv(out_channels, out_channels), norm=None)

    def forward(self, x, edge_index, batch=None):
        return self.gps(self.entry(x), edge_index, batch)


class Forgetful(GPS):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index)


class Noisy(GraphConv):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) + torch.rand(len(x), 1).flip(0)


class Watchful(GraphConv):
    calls = 0

    def forward(self, x, edge_index, batch, ptr, batch_size):
        assert len(batch) == len(x) and (batch[edge_index[0]] == batch[edge_index[1]]).all()
        assert batch.equal(torch.arange(batch_size).repeat_interleave(ptr.diff()))
        Watchful.calls += 1
        return super().forward(x, edge_index)


def built(layer, line=""):
    target = layer if isinstance(layer, str) else f"{__name__}.{layer.__name__}"
    config = compose([f"gnn._target_={target}", "gnn.layers=2", "gnn.width=6", *line.split()])
    torch.manual_seed(0)
    model = shaken(ModelBuilder(config).model(GRAPHS.summary, 2)).eval()
    return model, ModelBuilder(config).batcher(GRAPHS, GRAPHS.summary, model, FLOAT64)


class Hopeful(GraphConv):
    def forward(self, x, edge_index, pos=None, edge_attr=None):
        return super().forward(x, edge_index)


def test_an_optional_argument_that_is_not_given_is_named_once(caplog):
    built(Hopeful), built(Hopeful)
    for name in ("pos", "edge_attr"):
        assert caplog.text.count(f"Hopeful.forward is not given its optional {name}") == 1


def test_attention_stays_within_each_ego_network():
    model, batcher = built(GPS, "policy.hops=1 gnn.after=[tanh]")

    def by_hand(data):
        rows = []
        for root in range(data.num_nodes):
            nodes, edges, *_ = k_hop_subgraph(root, 1, data.edge_index, True, data.num_nodes)
            x = torch.eye(2).double()[data.x[nodes, 0]]
            for conv in model.stack.convs:
                x = conv.layer(x, edges).tanh()
            rows.append(x.mean(0))
        return torch.stack(rows).mean(0)

    expected = torch.stack([by_hand(data) for data in to_pyg(GRAPHS)])
    assert_agree(model(batcher.batch(IDS, False)).embedding, expected)


@pytest.mark.parametrize(
    "line",
    [
        "policy=none",
        "policy=node_deleted aggregation=dss policy.sample=0.5",
        "policy=node_dropped aggregation=drop_gnn",
        "policy=ego_plus aggregation=sun",
        "policy=identity aggregation=sswl",
        "aggregation=gnn_ak",
        "aggregation=id_gnn",
        "policy.order=2 policy.hops=1",
        "dataset.level=node",
        "dataset.level=node policy=none",
    ],
)
def test_every_scheme_and_level_tells_a_layer_where_its_graphs_end(line):
    line = f"dataset=pyg dataset._target_=a.B {line}"
    ids = np.array([8, 3, 20, 12]) if "level" in line else IDS
    check_sharing(*built(GPS, line), ids)
    model, batcher = built(Watchful, line)
    before = Watchful.calls
    model(batcher.batch(ids, False))
    assert Watchful.calls > before


def test_rows_that_are_sorted_for_a_layer_return_to_their_places():
    line = "policy=identity aggregation=sswl"
    told, untold = built(Watchful, line), built("torch_geometric.nn.GraphConv", line)
    assert_agree(*(model(batcher.batch(IDS, False))[0] for model, batcher in (told, untold)))


def test_a_layer_that_mixes_graphs_is_named_but_a_random_one_is_not():
    with pytest.raises(UserError, match=r"^GPSConv \(the module 'stack.convs.0.layer.gps'\) mixes"):
        check_sharing(*built(Forgetful), IDS)
    check_sharing(*built(Noisy), IDS)


@pytest.mark.parametrize(
    ("layer", "line", "message"),
    [
        ("PointTransformerConv", "", "second argument is not the edges"),
        ("HypergraphConv", "", "second argument is not the edges"),
        ("RGCNConv", "gnn.num_relations=1", "gnn.num_relations=2"),
    ],
)
def test_a_layer_that_would_misread_its_arguments_is_refused(layer, line, message):
    with pytest.raises(UserError, match=message):
        built(f"torch_geometric.nn.{layer}", line)


def test_the_category_of_an_edge_is_its_type():
    line = "gnn.num_relations=2 policy=none gnn.after=[]"
    model, batcher = built("torch_geometric.nn.RGCNConv", line)
    data = Batch.from_data_list(to_pyg(GRAPHS))
    x = torch.eye(2).double()[data.x[:, 0]]
    for conv in model.stack.convs:
        x = conv.layer(x, data.edge_index, data.edge_attr[:, 0])
    assert_agree(model(batcher.batch(IDS, False)).embedding, global_mean_pool(x, data.batch))


class Placed(RGCNConv):
    def forward(self, x, edge_index, edge_type, pos):
        return super().forward(x + pos, edge_index, edge_type)


def path(**attributes):
    torch.manual_seed(0)
    return Data(torch.randn(3, 2), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), **attributes)


def test_nest_passes_the_attributes_that_a_model_names_with_their_gradients():
    data = path(pos=torch.rand(3, 2, requires_grad=True), edge_type=torch.tensor([0, 1, 1, 0]))
    gnn, leaves = Placed(2, 2, 2), (data.x.requires_grad_(), data.pos)
    nested = Nest(gnn, Whole())(data)[0]
    direct = gnn(data.x, data.edge_index, data.edge_type, data.pos).mean(0)
    both = [(y, *torch.autograd.grad(y.sum(), leaves)) for y in (nested, direct)]
    torch.testing.assert_close(*both)
    with pytest.raises(UserError, match="edge_type"):
        Nest(gnn, Whole())(path())
    with pytest.warns(UserWarning, match="does not take them: .*pos"):
        Nest(GCNConv(2, 2), Whole())(data)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_nest_finds_sparse_edges_and_refuses_what_it_cannot_read():
    nest = Nest(GraphConv(2, 2), Ego(1))
    torch.testing.assert_close(nest(ToSparseTensor()(path())), nest(path()))
    for data in (HeteroData(), Data(path().x.to_sparse(), path().edge_index)):
        with pytest.raises(UserError):
            nest(data)
