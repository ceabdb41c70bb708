"""The examples of the manual's pages on models and on the Python API."""

import json
import re
import shlex
from pathlib import Path

import pytest
import torch
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GAT
from torch_geometric.utils import erdos_renyi_graph, k_hop_subgraph

from ngnn.bags import EdgeDeleted, Ego, EgoPlus
from ngnn.errors import UserError
from ngnn.nn import Nest

DOCS = Path(__file__).parents[2] / "docs"
TEXT = (DOCS / "python.md").read_text() + (DOCS / "models.md").read_text()
BLOCKS = re.findall(r"```\w+\n(.*?)```", TEXT, re.S)
COMMANDS = [line for block in BLOCKS for line in block.splitlines() if line.startswith("ngnn ")]
BRIEFLY = ["train.epochs=1", "train.limit=4", "split.only=0", "gnn.width=4", "gnn.layers=2"]


def test_the_ten_lines():
    seed_everything(0)
    scope = {}
    exec(BLOCKS[0], scope)
    assert all(weight.grad.abs().sum() > 0 for weight in scope["model"].parameters())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command(command, ngnn, monkeypatch):
    for block in BLOCKS:
        if named := re.match(r"# (\S+\.(py|yaml))\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block)
    monkeypatch.syspath_prepend(Path.cwd())
    code, output = ngnn(*shlex.split(command)[1:], *BRIEFLY, "output_dir=run")
    assert code == 0, output
    assert json.loads(Path("run/result.json").read_text())["runs"][0]["train_loss"][0] > 0


def test_nest_is_the_model_on_each_ego_network():
    torch.manual_seed(0)
    graphs = []
    for size in (1, 5, 8):
        edges = erdos_renyi_graph(size, 0.4)
        graphs.append(Data(torch.randn(size, 3), edges, torch.randn(edges.shape[1], 2)))
    gnn = GAT(3, 4, num_layers=2, edge_dim=2)

    def by_hand(data):
        rows = []
        for root in range(data.num_nodes):
            nodes, edges, _, kept = k_hop_subgraph(root, 1, data.edge_index, True, data.num_nodes)
            rows.append(gnn(data.x[nodes], edges, edge_attr=data.edge_attr[kept]).sum(0))
        return torch.stack(rows).mean(0)

    nest, expected = Nest(gnn, Ego(1), subgraph_pool="sum"), torch.stack([*map(by_hand, graphs)])
    torch.testing.assert_close(nest(Batch.from_data_list(graphs)), expected)
    torch.testing.assert_close(nest(graphs[2])[0], expected[2])
    marked = Nest(GAT(3 + 2 + 8, 4, num_layers=1), EgoPlus(2), distances=["spd", "resistance"])
    assert marked(graphs[1]).shape == (1, 4)


def test_nest_refuses_a_centre_where_there_is_no_root():
    with pytest.raises(UserError, match="subgraph_pool"):
        Nest(GAT(3, 4, num_layers=1), EdgeDeleted(), subgraph_pool="centre")


def test_nest_takes_a_graph_without_edges_and_refuses_an_edge_to_nowhere():
    nest, x = Nest(GAT(3, 4, num_layers=1), Ego(1)), torch.randn(3, 3)
    torch.testing.assert_close(nest(Data(x)), nest.gnn(x, torch.zeros(2, 0).long()).mean(0, True))
    with pytest.raises(UserError, match="outside 0 to 2"):
        nest(Data(x, torch.tensor([[1], [3]])))
    with pytest.raises(UserError, match="join two"):
        nest(Data(x, torch.tensor([[1], [2]]), batch=torch.tensor([0, 0, 1])))


def test_a_misspelt_key_of_a_pyg_layer_is_a_message(ngnn):
    code, output = ngnn("gnn._target_=torch_geometric.nn.TransformerConv", "+gnn.haeds=2")
    assert code == 1
    assert "haeds" in output
