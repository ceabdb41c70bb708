import networkx as nx
import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import AddRandomWalkPE

from ngnn.data import load_new
from ngnn.data.pyg import from_pyg, to_pyg
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

PATH = torch.tensor([[1, 0, 2, 1], [0, 1, 1, 2]])
WALKS = {"_target_": "torch_geometric.transforms.AddRandomWalkPE", "walk_length": 4}


def path(**changes):
    fields = {
        "x": torch.tensor([[0], [2], [1]]),
        "edge_index": PATH,
        "edge_attr": torch.tensor([[0.5], [0.5], [2.0], [2.0]]),
    }
    return Data(**fields | changes)


def test_round_trip_and_batches():
    graphs = [
        path(),
        path(x=torch.tensor([[4]]), edge_index=PATH[:, :0], edge_attr=torch.ones(0, 1)),
    ]
    converted = from_pyg(graphs)
    assert (converted.nodes.vocabulary, converted.edges.columns.num_values) == ((5,), 1)
    assert from_pyg(Batch.from_data_list(graphs)).fingerprint == converted.fingerprint
    assert from_pyg(graphs[1:]).edges.columns == converted.edges.columns
    for before, after in zip(graphs, to_pyg(converted), strict=True):
        assert all(torch.equal(before[key], after[key]) for key in ("x", "edge_index", "edge_attr"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edge_index": PATH + 1}, r"Graph 1 has the edge \[3, 2\]"),
        ({"edge_index": PATH.T}, r"Graph 1: edge_index must .* \[4, 2\]"),
        ({"edge_attr": torch.ones(3, 1)}, "Graph 1: edge_attr has 3 rows where 4"),
        ({"edge_attr": torch.ones(4, 2)}, "Graph 1: edge_attr has 2 columns"),
        ({"edge_attr": torch.tensor([0, 0, torch.nan, 0])}, r"Graph 1: edge_attr\[2, 0\] = nan"),
        ({"x": torch.tensor([0, -1, 0])}, r"Graph 1: x\[1, 0\] = -1 cannot be a category"),
        ({"x": torch.tensor([0, 0, 3])}, r"Graph 1: x\[2, 0\] = 3 is a category that training"),
    ],
)
def test_bad_graphs_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        from_pyg([path(), path(**changes)], node_vocabulary=(3,))


def test_a_data_set_by_target(load):
    target = {"_target_": "torch_geometric.datasets.FakeDataset"}
    dataset = load("pyg", **target, num_graphs=30, avg_num_nodes=8, num_classes=2, task="graph")
    assert (dataset.name, dataset.y.shape, dataset.metric) == ("FakeDataset", (30, 1), "rocauc")
    with pytest.raises(UserError, match="Labels belong to whole graphs"):
        load("pyg", **target, num_graphs=30, avg_num_nodes=20, task="node")
    with pytest.raises(UserError, match=r"Cannot build .*root"):
        load("pyg", _target_="torch_geometric.datasets.TUDataset")
    with pytest.raises(UserError, match="Cannot import"):
        load("pyg", _target_="no_such.Class")


def test_choosing_among_mixed_labels_sets_the_metric(load, tmp_path, monkeypatch):
    (tmp_path / "mixed_labels.py").write_text(
        "import torch, torch_geometric.data as pyg\n"
        "def graphs(): return [pyg.Data(num_nodes=1, y=torch.tensor([i, i / 4])) for i in (0, 1)]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load("pyg", _target_="mixed_labels.graphs", targets="y_0").metric == "rocauc"
    assert load("pyg", _target_="mixed_labels.graphs", targets="y_1").metric == "mae"


def test_only_pyg_takes_further_keys_and_only_own_formats_a_path(load):
    with pytest.raises(ValidationError, match=r"dataset\.tagrets is not a setting"):
        DatasetSettings(tagrets=["a"])
    with pytest.raises(UserError, match=r"does not read dataset\.path"):
        load("csl", path="mine.csv")


@pytest.fixture
def file(tmp_path):
    graphs = [nx.lollipop_graph(3, 2), nx.cycle_graph(4)]
    (tmp_path / "g.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)))
    return tmp_path / "g.g6"


def test_transforms_add_value_columns_in_training_and_prediction(load, file):
    laplacian = {"_target_": "torch_geometric.transforms.AddLaplacianEigenvectorPE", "k": 2}
    dataset = load("graph6", path=file, transforms=[WALKS, laplacian])
    bare = to_pyg(load("graph6", path=file).graphs)
    expected = torch.cat([AddRandomWalkPE(4)(data).random_walk_pe for data in bare])
    assert dataset.graphs.nodes.values.shape == (9, 6)
    np.testing.assert_allclose(dataset.graphs.nodes.values[:, 2:], expected)
    assert load_new(file, dataset.encoding).graphs.fingerprint == dataset.graphs.fingerprint


@pytest.mark.parametrize(
    ("name", "message"),
    [("AddSelfLoops", "not change nodes or edges"), ("NormalizeFeatures", "nothing")],
)
def test_transforms_must_add_features(name, message, load, file):
    with pytest.raises(UserError, match=f"Graph 0: .* its 5 nodes.*{message}"):
        load("graph6", path=file, transforms=[{"_target_": f"torch_geometric.transforms.{name}"}])


def test_a_transform_that_fails_at_prediction_costs_only_its_row(load, file):
    laplacian = {"_target_": "torch_geometric.transforms.AddLaplacianEigenvectorPE", "k": 2}
    encoding = load("graph6", path=file, transforms=[laplacian]).encoding
    file.write_bytes(nx.to_graph6_bytes(nx.empty_graph(1)) + file.read_bytes())
    new = load_new(file, encoding)
    assert new.rows.tolist() == [1, 2] and "transforms failed" in new.problems[0]


def test_a_run_folder_cannot_name_other_code(load, file, tmp_path):
    step = {"_target_": "os.makedirs", "name": str(tmp_path / "ran")}
    with pytest.raises(UserError, match=r"os\.makedirs"):
        load_new(file, load("csl").encoding.updated(transforms=[step]))
    assert not (tmp_path / "ran").exists()
