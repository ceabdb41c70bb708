"""The benchmark readers, on small files in the publishers' layouts."""

import gzip
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import rdDepictor
from torch_geometric.data import Data

from ngnn.errors import UserError


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


OGB = {
    "raw/num-node-list.csv.gz": "2\n1\n3\n",
    "raw/num-edge-list.csv.gz": "1\n0\n2\n",
    "raw/node-feat.csv.gz": "5,0,4,5,3,0,2,0,0\n" * 6,
    "raw/edge.csv.gz": "0,1\n0,1\n1,2\n",
    "raw/edge-feat.csv.gz": "0,0,0\n1,0,0\n2,0,1\n",
    "raw/graph-label.csv.gz": "1,,0\n,,\n0,,0\n",
    "split/scaffold/train.csv.gz": "2\n",
    "split/scaffold/valid.csv.gz": "0\n",
    "split/scaffold/test.csv.gz": "1\n",
}


def test_ogb_keeps_missing_labels_and_notes_an_unpublished_size(load, tmp_path):
    write(tmp_path / "OGB/ogbg_molpcba", OGB)
    dataset = load("ogb", name="ogbg-molpcba")
    assert (dataset.name, dataset.metric) == ("molpcba", "ap")
    assert dataset.note == "3 graphs, not the published 437,929"
    np.testing.assert_equal(dataset.y, [[1, np.nan, 0], [np.nan] * 3, [0, np.nan, 0]])
    assert [target.classes for target in dataset.targets] == [("0", "1")] * 3
    assert dataset.graphs.edge_index.tolist() == [[1, 0, 4, 3, 5, 4], [0, 1, 3, 4, 4, 5]]
    assert dataset.graphs.edges.codes[:, 0].tolist() == [0, 0, 1, 1, 2, 2]
    assert dataset.given_split.train.tolist() == [2]


def test_ogb_in_another_process_asks_nothing_and_deletes_nothing(load, tmp_path):
    write(tmp_path / "OGB/ogbg_molhiv", OGB)
    before = sorted((tmp_path / "OGB").rglob("*"))
    script = (
        "import sys, pathlib; from ngnn.data import load; from ngnn.settings.data import *;"
        "root = pathlib.Path(sys.argv[1]); settings = DatasetSettings(name='molhiv', reader='ogb');"
        "print(load(settings, root, root / 'other').fingerprint, {'ogb', 'torch'} & {*sys.modules})"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.DEVNULL, text=True
    )
    assert output.split() == [load("molhiv").fingerprint, "set()"]
    assert sorted((tmp_path / "OGB").rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("raw/graph-label.csv.gz", "1\n0\n", r"graph-label\.csv\.gz: it has 2 rows"),
        ("raw/edge.csv.gz", "0,2\n0,1\n1,2\n", r"Graph 0 has the edge \[0, 2\]"),
        ("raw/edge-feat.csv.gz", "9,0,0\n" * 3, "categories"),
        ("raw/edge.csv.gz", "a,b\n", r"Cannot read .*edge\.csv\.gz"),
        ("split/scaffold/test.csv.gz", "2\n", "repeats a graph"),
    ],
)
def test_bad_ogb_files_are_named(name, content, message, load, tmp_path):
    write(tmp_path / "OGB/ogbg_molhiv", OGB | {name: content})
    with pytest.raises(UserError, match=message):
        load("molhiv")


def test_zinc_takes_the_indexed_molecules(load, tmp_path):
    molecules = [
        {
            "atom_type": torch.tensor([0, 0, number % 21], dtype=torch.int8)[1:],
            "bond_type": torch.tensor([[0, 2], [2, 0]], dtype=torch.int8),
            "logP_SA_cycle_normalized": torch.tensor([float(number)]),
        }
        for number in range(13)
    ]
    for part, index in {"train": "3,12", "val": "1\n", "test": "0\n"}.items():
        files = {f"{part}.pickle": pickle.dumps(molecules), f"{part}.index": index}
        write(tmp_path / "ZINC/raw", files)
    dataset = load("zinc")
    assert dataset.y.ravel().tolist() == [3, 12, 1, 0]
    assert dataset.graphs.nodes.codes.ravel().tolist() == [0, 3, 0, 12, 0, 1, 0, 0]
    assert (dataset.graphs.edges.vocabulary, dataset.given_split.valid.tolist()) == ((4,), [2])


class Reduced:
    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


class OldData:
    """Pickles as PyG 1's `Data` did."""

    def __init__(self, **fields):
        self.fields = fields

    def __reduce__(self):
        return Data, (), self.fields


def formula(label, x=None):
    x = torch.tensor([[0], [1]]) if x is None else x
    return OldData(x=x, edge_index=torch.tensor([[0, 1], [1, 0]]), y=torch.tensor([label]))


@pytest.mark.parametrize("inside_a_tensor", [False, True])
def test_a_pickle_runs_nothing(inside_a_tensor, load, tmp_path):
    value = Reduced(os.mkdir, str(tmp_path / "ran"))
    if inside_a_tensor:
        storage = Reduced(torch.storage._load_from_bytes, pickle.dumps(value, protocol=2))
        value = Reduced(torch._utils._rebuild_tensor_v2, storage, 0, (1,), (1,), False, {})
    write(tmp_path / "EXP/raw", {"GRAPHSAT.pkl": pickle.dumps([formula(1, value)])})
    with pytest.raises(UserError, match=r"Refused .*GRAPHSAT\.pkl: .* names"):
        load("exp")
    assert not (tmp_path / "ran").exists()


def test_exp_and_cexp_agree_and_need_pairs(load, tmp_path):
    graph = "0 1 1\n1 1 0\n"
    write(tmp_path, {"EXP/raw/GRAPHSAT.pkl": pickle.dumps([formula(1), formula(0)])})
    write(tmp_path, {"CEXP/raw/GRAPHSAT.txt": f"2\n2 1\n{graph}2 0\n{graph}"})
    assert load("exp").fingerprint == load("cexp").fingerprint
    assert load("exp").groups.tolist() == [0, 0]
    for text, message in [(f"2 1\n{graph}" * 2, "opposite labels"), (f"2 1\n{graph}", "cut short")]:
        write(tmp_path, {"CEXP/raw/GRAPHSAT.txt": f"2\n{text}"})
        with pytest.raises(UserError, match=message):
            load("cexp")


def record(smiles):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rdDepictor.Compute2DCoords(mol)
    return f"gdb{Chem.MolToMolBlock(mol)}$$$$\n"


@pytest.fixture
def qm9(load, tmp_path):
    """Five records, the second broken and the third excluded. Column c of row r holds 100 r + c."""
    records = [record("c1ccccc1"), "gdb_2\nbroken\n$$$$\n", record("C"), record("CC"), record("CO")]
    rows = [",".join(["gdb", *(str(100 * r + c) for c in range(1, 20))]) for r in range(5)]
    files = {
        "gdb9.sdf": "".join(records),
        "gdb9.sdf.csv": "\n".join(["header", *rows]),
        "uncharacterized.txt": "preamble\n" * 9 + "  3  C  C\n=====\n",
    }
    write(tmp_path / "QM9/raw", files)
    return lambda **settings: load("qm9", **settings)


def test_qm9_names_a_broken_record_and_keeps_targets_aligned(qm9, caplog):
    dataset = qm9()
    assert dataset.y.ravel().tolist() == [4, 304, 404]
    assert dataset.graphs.num_nodes.tolist() == [12, 8, 6]
    assert "Left out 1 " in caplog.text and "record 2 (gdb_2)" in caplog.text
    assert dataset.note == "5 records, not the published 133,885"


def test_qm9_features(qm9):
    benzene, methanol = (qm9().graphs.take([number]) for number in (0, 2))
    assert benzene.nodes.codes.ravel().tolist() == [1] * 6 + [0] * 6
    assert benzene.nodes.values[0].tolist() == [6, 0, 0, 1, 0, 1, 0, 1]
    assert benzene.edges.values[:, :4].sum(axis=0).tolist() == [12, 0, 0, 12]
    assert benzene.edges.values[:, 4].max() == 1
    assert methanol.nodes.values[1].tolist() == [8, 1, 1, 0, 0, 0, 1, 1]


def test_qm9_total_and_atomisation_energies_are_distinct(qm9):
    dataset = qm9(targets=["u0", "u0_atom", "cv"])
    assert dataset.y[0].tolist() == [11, 16, 15]
    assert [target.unit for target in dataset.targets] == ["Ha", "kcal/mol", "cal/(mol·K)"]
