import gzip
import os
import pickle

import numpy as np
import pytest

from ngnn.data.benchmarks.peptides import SPLIT, TABLE
from ngnn.errors import UserError

ROWS = f',smiles,labels\n0,NCC=O,"{[0] * 10}"\n1,CC(N)C=O,"{[1] * 10}"\n2,N.O,"{[0, 1] * 5}"\n'
PARTS = {"train": np.array([2]), "val": np.array([0], ">i4"), "test": np.array([1])}


def write(root, rows=ROWS, parts=PARTS):
    folder = root / "peptides-functional"
    (folder / "raw").mkdir(parents=True)
    (folder / "raw" / TABLE).write_bytes(gzip.compress(rows.encode()))
    (folder / SPLIT).write_bytes(pickle.dumps(parts, 4))


def test_the_table_gives_molecules_with_ten_labels(load, tmp_path):
    write(tmp_path)
    dataset = load("peptides_func")
    assert dataset.graphs.num_nodes.tolist() == [4, 5, 2]
    assert dataset.y.tolist() == [[0] * 10, [1] * 10, [0, 1] * 5]
    assert [part.tolist() for part in vars(dataset.given_split).values()] == [[2], [0], [1]]
    assert (dataset.metric, dataset.note) == ("ap", "3 graphs, not the published 15,535")


class Code:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parts": PARTS | {"val": Code()}}, "getcwd, which is not allowed"),
        ({"parts": PARTS | {"val": np.array([0], object)}}, "an array of object"),
        ({"parts": PARTS | {"val": np.array([3])}}, "names one that"),
        ({"rows": ROWS.replace("[1, 1,", "[2, 1,")}, "ten labels"),
        ({"rows": ROWS.replace(str([1] * 10), "exit()")}, "Cannot read"),
        ({"rows": ROWS.replace("N.O", "C1")}, "row 4: not valid SMILES"),
    ],
)
def test_a_damaged_file_is_refused(load, tmp_path, change, message):
    write(tmp_path, **change)
    with pytest.raises(UserError, match=message):
        load("peptides_func")


@pytest.mark.data
@pytest.mark.slow
def test_the_real_set_has_the_benchmarks_totals(load, data_dir):
    dataset = load("peptides_func", data_dir)
    graphs = dataset.graphs
    assert (len(graphs.degree), len(graphs.neighbour) // 2) == (2_344_859, 2_386_987)
    assert [len(part) for part in vars(dataset.given_split).values()] == [10_873, 2_331, 2_331]
