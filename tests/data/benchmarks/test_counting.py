import io
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from ngnn.data.benchmarks import counting, download

GRAPHS = [nx.gnp_random_graph(7 + seed, 0.4, seed) for seed in range(3)] + [nx.complete_graph(9)]


def by_enumeration(graph):
    cycles = list(nx.simple_cycles(graph, length_bound=4))
    triangles = [cycle for cycle in cycles if len(cycle) == 3]
    walks = {v: sum(len(graph[w]) for w in graph[v]) for v in graph}
    return [
        len(triangles),
        sum(w not in triangle for triangle in triangles for v in triangle for w in graph[v]),
        sum(1 for v in graph for _ in combinations(graph[v], 3)),
        len(cycles) - len(triangles),
        sum(np.exp(-walks[w]) for v in graph for w in graph[v] for _ in graph[w]),
    ]


def test_the_file_is_fetched_and_its_targets_come_from_the_graphs(load, monkeypatch):
    matrices = np.array([nx.to_numpy_array(graph, dtype=np.uint8) for graph in GRAPHS], object)
    parts = {"train_idx": [0, 1], "val_idx": [2], "test_idx": [3]}
    savemat(file := io.BytesIO(), {"A": matrices, "F": np.eye(4, 5), **parts})
    served = {counting.URL: file.getvalue()}
    monkeypatch.setattr(download, "_download", lambda url, path: path.write_bytes(served[url]))
    counts = np.array([by_enumeration(graph) for graph in GRAPHS])
    dataset = load("counting", targets=counting.TARGETS)
    np.testing.assert_allclose(dataset.y, counts / counts.std(axis=0, ddof=1))


@pytest.mark.data
def test_the_targets_have_the_deviations_of_the_papers_data(data_dir):
    matrices = loadmat(data_dir / "subgraphcount/raw/randomgraph.mat")["A"].ravel()
    deviations = np.std([counting._counts(matrix) for matrix in matrices], axis=0, ddof=1)
    np.testing.assert_allclose(deviations, [3.072, 25.946, 17.779, 6.939, 0.111], atol=1e-3)
