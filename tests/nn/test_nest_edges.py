"""A model inside `Nest` sees the edges as they were given."""

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GAT, GCN, GIN
from torch_geometric.utils import k_hop_subgraph, to_undirected

from ngnn.bags import Ego, NodeDeleted, NodeDropped
from ngnn.errors import UserError
from ngnn.nn import Nest


@pytest.fixture
def graphs():
    """Random ends give one-way edges, self-loops and repeats."""
    torch.manual_seed(0)
    return [
        Data(
            torch.randn(n, 3),
            torch.randint(n, (2, m)),
            torch.randn(m, 2),
            edge_weight=torch.rand(m),
        )
        for n, m in ((3, 2), (2, 0), (5, 12), (9, 14))
    ]


@pytest.mark.parametrize("policy", [Ego(1), NodeDeleted()], ids=str)
@pytest.mark.parametrize("model", [GCN, GAT])
def test_nest_is_the_model_on_pygs_own_subgraphs(graphs, model, policy):
    gnn = model(3, 4, num_layers=2, **({"edge_dim": 3} if model is GAT else {}))

    def by_hand(data):
        rows, either_way = [], to_undirected(data.edge_index, num_nodes=data.num_nodes)
        for root in range(data.num_nodes):
            ball = k_hop_subgraph(root, 1, either_way, num_nodes=data.num_nodes)[0]
            others = torch.arange(data.num_nodes) != root
            part = data.subgraph(ball if isinstance(policy, Ego) else others)
            edge_attr = torch.column_stack([part.edge_attr, part.edge_weight])
            rows.append(gnn(part.x, part.edge_index, part.edge_weight, edge_attr).sum(0))
        return torch.stack(rows).mean(0)

    nest = Nest(gnn, policy, subgraph_pool="sum")
    torch.testing.assert_close(
        nest(Batch.from_data_list(graphs)), torch.stack([*map(by_hand, graphs)])
    )


def test_a_graph_its_reverse_and_one_with_a_loop_differ():
    torch.manual_seed(0)
    nest = Nest(GIN(1, 16, num_layers=2), Ego(1))
    edges = [[0, 0], [1, 2]], [[1, 2], [0, 0]], [[0, 0, 1], [1, 2, 1]]
    batch = Batch.from_data_list([Data(edge_index=torch.tensor(e), num_nodes=3) for e in edges])
    assert torch.pdist(nest(batch)).min() > 1e-4


def test_a_dropped_node_loses_its_loop():
    class Degrees(torch.nn.Module):
        def forward(self, x, edge_index):
            return x - edge_index[1].bincount(minlength=len(x))[:, None]

    torch.manual_seed(0)
    nest = Nest(Degrees(), NodeDropped(copies=8, probability=0.5))
    assert nest(Data(torch.ones(4, 1), torch.arange(4).repeat(2, 1))).item() == 0


@pytest.mark.parametrize("make", [lambda: GIN(3, 4, 1), lambda: GAT(3, 4, 1, edge_dim=2)])
def test_a_model_without_room_for_the_weights_is_named(graphs, make):
    with pytest.warns(UserWarning, match="cannot see the edge weights"):
        assert Nest(make(), Ego(1))(graphs[2]).shape == (1, 4)


def test_weights_get_gradients_and_must_match_the_edges(graphs):
    nest, data = Nest(GCN(3, 4, 1), Ego(1)), graphs[3]
    data.edge_weight.requires_grad_()
    (gradient,) = torch.autograd.grad(nest(data).sum(), data.edge_weight)
    assert gradient.any()
    data.edge_weight = torch.ones(15)
    with pytest.raises(UserError, match="edge_weight has 15 rows, for 14 edges"):
        nest(data)
