"""Whatever a user's PyG data hold is used, named as unused, or refused."""

import sys
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric import seed_everything, transforms
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import from_networkx

from ngnn.data import load_new, splits
from ngnn.data.pyg import from_pyg
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings

TRAIN, VALID, TEST = [0, 2, 4, 5, 7, 9], [1, 8], [3, 6]


@pytest.fixture
def read(load, monkeypatch):
    def read(source, **settings):
        monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(data=lambda: source))
        return load("pyg", _target_="mine.data", **settings)

    return read


def ring(size, **attributes):
    edges = from_networkx(nx.cycle_graph(size)).edge_index
    return Data(torch.ones(size, 1), edges, **attributes)


def rings():
    return [ring(3 + i, y=torch.tensor([i % 2])) for i in range(10)]


def network():
    seed_everything(0)
    graph = from_networkx(nx.gnm_random_graph(30, 80, seed=0))
    return Data(torch.ones(30, 1), graph.edge_index)


def unordered(edge_index):
    return {frozenset(pair) for pair in edge_index.T.tolist()}


class WithMethod(list):
    def get_idx_split(self):
        return {"train": torch.tensor(TRAIN), "valid": np.array(VALID), "test": TEST}


class WithIndices(list):
    train_idx, val_idx, test_idx = TRAIN, VALID, TEST


def _with_masks(graphs):
    for i, data in enumerate(graphs):
        data.train_mask, data.val_mask = torch.tensor(i in TRAIN), torch.tensor([i in VALID])
    return graphs


@pytest.mark.parametrize(
    "form",
    [
        WithMethod,
        WithIndices,
        _with_masks,
        lambda graphs: tuple([graphs[i] for i in part] for part in (TRAIN, VALID, TEST)),
        lambda graphs: {
            name: Batch.from_data_list([graphs[i] for i in part])
            for name, part in (("test", TEST), ("train", TRAIN), ("val", VALID))
        },
    ],
)
@pytest.mark.parametrize("kind", ["auto", "given"])
def test_the_split_of_a_set_of_graphs_is_used(read, form, kind, caplog):
    dataset = read(form(rings()))
    (split,) = splits.folds(dataset, SplitSettings(kind=kind)).values()
    found = [(dataset.graphs.num_nodes[part] - 3).tolist() for part in vars(split).values()]
    assert found == [TRAIN, VALID, TEST]
    assert "unused" not in caplog.text


def test_the_masks_of_nodes_and_three_parts_of_graphs_split_the_nodes(read):
    y, names = torch.arange(10) % 2, ("train_mask", "val_mask", "test_mask")
    masks = [torch.isin(torch.arange(10), torch.tensor(part)) for part in (TRAIN, VALID, TEST)]
    masked = read(ring(10, y=y, **dict(zip(names, masks, strict=True))), level="node")
    assert [part.tolist() for part in vars(masked.given_split).values()] == [TRAIN, VALID, TEST]
    parts = read(tuple([ring(size, y=y[:size])] for size in (5, 4, 3)), level="node")
    found = [part.tolist() for part in vars(parts.given_split).values()]
    assert found == [[0, 1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11]]


def test_the_split_of_nodes_is_used(read):
    y = torch.arange(10) % 2
    indexed = ring(10, y=y, train_idx=torch.tensor(TRAIN), valid_idx=torch.tensor(VALID))
    for source in indexed, WithMethod([ring(10, y=y)]):
        split = read(source, level="node").given_split
        assert [part.tolist() for part in vars(split).values()] == [TRAIN, VALID, TEST]


@pytest.mark.parametrize("options", [{}, {"split_labels": True, "disjoint_train_ratio": 0.5}])
def test_the_three_parts_of_a_random_link_split_are_used(read, options):
    whole = network()
    parts = transforms.RandomLinkSplit(is_undirected=True, **options)(whole)
    for source in parts, [parts]:
        dataset = read(source, level="link")
        assert unordered(dataset.graphs.edge_index) == unordered(whole.edge_index)
        assert not dataset.graphs.edges.columns
        (split,) = splits.folds(dataset, SplitSettings(kind="given")).values()
        pairs = dataset.pairs(SplitSettings(), 0)
        for ids, data in zip(vars(split).values(), parts, strict=True):
            given = data.pos_edge_label_index if options else data.edge_label_index
            linked = given if options else given[:, data.edge_label == 1]
            assert unordered(pairs[ids[dataset.y[ids, 0] == 1]].T) == unordered(linked)
        given = data.neg_edge_label_index if options else given[:, data.edge_label == 0]
        assert unordered(pairs[ids[dataset.y[ids, 0] == 0]].T) == unordered(given)


def test_a_test_link_whose_reverse_was_left_in_training_is_held_out(read):
    parts = transforms.RandomLinkSplit()(network())
    pairs = read(parts, level="link").listed_pairs
    tested = unordered(parts[2].edge_label_index[:, parts[2].edge_label == 1])
    assert tested & unordered(parts[0].edge_index)
    assert tested <= unordered(pairs.ends[pairs.split.test].T)
    assert not tested & unordered(pairs.ends[pairs.split.train].T)


def test_a_split_of_edges_as_ogb_gives_it(read):
    whole = network()
    once = whole.edge_index[:, whole.edge_index[0] < whole.edge_index[1]].T

    class Ogb(list):
        def get_edge_split(self):
            parts = zip(("train", "valid", "test"), once.split([60, 10, 10]), strict=True)
            return {name: {"edge": edges} for name, edges in parts}

    pairs = read(Ogb([whole]), level="link").listed_pairs
    assert unordered(pairs.ends[pairs.split.test].T) == unordered(once[70:].T)


def test_links_read_no_edge_attribute_unless_it_is_named(read, caplog):
    whole = network()
    whole.edge_weight = 1 / whole.edge_index[0].bincount()[whole.edge_index[0]]
    assert not read(whole, level="link").graphs.edges.columns
    assert "dataset.edge_features=[edge_weight]" in caplog.text
    assert read(whole, level="link", edge_features=["edge_weight"]).graphs.edges.columns


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_adjacency_gives_the_graphs_of_its_edge_index(layout, weighted):
    edges, values = torch.tensor([[2, 0, 1, 3], [0, 1, 0, 1]]), torch.arange(4.0)
    data = Data(None, edges, values + 5, edge_weight=values if weighted else None, num_nodes=5)
    sparse = transforms.ToSparseTensor(layout=layout)(data)
    assert from_pyg([sparse]).fingerprint == from_pyg([data]).fingerprint
    assert "edge_index" not in sparse


def test_faces_give_edges_and_other_attributes_are_named(read, caplog):
    face, pos = torch.tensor([[0, 1, 2], [1, 2, 3]]).T, torch.zeros(4, 3)
    meshes = [Data(face=face, pos=pos, z=torch.ones(4), y=torch.tensor([i])) for i in (0, 1)]
    dataset = read(meshes)
    edges = torch.tensor([[0, 0, 1, 1, 2], [1, 2, 2, 3, 3]])
    assert unordered(dataset.graphs.take([1]).edge_index) == unordered(edges)
    assert "unused: pos, z." in caplog.text
    caplog.clear()
    new = load_new(Batch.from_data_list(meshes), dataset.encoding)
    assert new.graphs.fingerprint == dataset.graphs.fingerprint
    assert "unused: pos, z." in caplog.text
    with pytest.raises(UserError, match="to_homogeneous"):
        load_new(HeteroData(user={"x": pos}), dataset.encoding)


def test_a_split_that_is_not_used_is_named(read, caplog):
    class Sized(list):
        def get_idx_split(self, train_size): ...

    graphs = Sized(rings())
    graphs[0].train_idx = torch.tensor([0])
    assert read(graphs).given_split is None
    assert "unused: train_idx." in caplog.text and "unused: get_idx_split." in caplog.text


@pytest.mark.parametrize(
    ("source", "level", "message"),
    [
        (HeteroData(user={"x": torch.ones(2, 1)}), "node", "to_homogeneous"),
        (Data(torch.eye(2).to_sparse()), "node", r"x\.to_dense"),
        ([transforms.ToDense()(ring(3))], "graph", "adj but no edge_index"),
        ((rings(), rings()), "graph", "2 collections"),
        (WithMethod(rings()[:5]), "graph", "from 0 to 4"),
        (ring(4, y=torch.arange(4) % 2, train_idx=[0, 1], test_idx=[1]), "node", "disjoint"),
        (([ring(4)], [ring(5)], [ring(6)]), "link", "must be the same graphs"),
        (ring(9, edge_label_index=[[0], [4]], edge_label=[5]), "link", "edge_label must be 1"),
        (ring(9, edge_label_index=[[0], [1]], edge_label=[0]), "link", "also as an edge"),
    ],
)
def test_what_cannot_be_used_is_refused(read, source, level, message):
    with pytest.raises(UserError, match=message):
        read(source, level=level)
