import networkx as nx
import numpy as np
import pytest

from ngnn.data import load_new
from ngnn.errors import UserError

GRAPHS = [nx.path_graph(4), nx.empty_graph(1), nx.gnp_random_graph(70, 0.1, seed=0)]
CODES = [nx.to_graph6_bytes(graph, header=False).decode().strip() for graph in GRAPHS]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_graphs_without_labels(load, tmp_path, as_networkx):
    path = write(tmp_path / "mine.g6", "\ufeff>>graph6<<" + " \r\n\r\n".join(CODES))
    dataset = load("graph6", path=path)
    assert (dataset.name, dataset.targets) == ("mine", ())
    assert [graph.adj for graph in as_networkx(dataset.graphs)] == [graph.adj for graph in GRAPHS]


@pytest.mark.parametrize("line", ["{} {}.5", "{}\t{}.5", '"{}","{}.5",', "{};{},5"])
def test_a_label_may_follow_each_graph(line, load, tmp_path):
    path = write(tmp_path / "mine.g6", "\n".join(map(line.format, CODES, "123")))
    assert load("graph6", path=path).y.ravel().tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize("bad", [CODES[2][:-1], ":Fa@x^", "?", "~", "C1"])
def test_a_bad_line_stops_training_but_not_prediction(bad, load, tmp_path):
    path = write(tmp_path / "mine.g6", f"{CODES[0]}\n\n{bad}\n{CODES[1]}\n")
    with pytest.raises(UserError, match=r"line 3: .* is not a graph6 graph"):
        load("graph6", path=path)
    new = load_new(path, load("csl").encoding)
    assert (new.rows.tolist(), list(new.problems)) == ([0, 3], [1, 2])


def test_sr25_has_a_fresh_relabelling_in_each_part(load, tmp_path, as_networkx):
    graphs = [nx.path_graph(9), nx.cycle_graph(9)]
    text = "".join(nx.to_graph6_bytes(graph).decode() for graph in graphs)
    write(tmp_path / "SR25/raw/sr251256.g6", text)
    dataset = load("sr25")
    found = as_networkx(dataset.graphs)
    assert len({frozenset(graph.edges) for graph in found}) == 6
    for part in vars(dataset.given_split).values():
        assert dataset.y[part, 0].tolist() == [0, 1]
        assert all(map(nx.is_isomorphic, [found[graph] for graph in part], graphs))


def test_csl_has_the_spectra_of_its_circulant_graphs(load, as_networkx):
    dataset = load("csl")
    graphs = as_networkx(dataset.graphs)
    assert len({frozenset(graph.edges) for graph in graphs}) == 150
    angles = 2 * np.pi * np.arange(41) / 41
    for graph, label in zip(graphs, dataset.y[:, 0].astype(int), strict=True):
        skip = int(dataset.targets[0].classes[label])
        expected = np.sort(2 * np.cos(angles) + 2 * np.cos(skip * angles))
        np.testing.assert_allclose(
            np.linalg.eigvalsh(nx.to_numpy_array(graph)), expected, atol=1e-9
        )
