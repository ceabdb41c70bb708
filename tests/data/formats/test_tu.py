import numpy as np
import pytest

from ngnn.data import load_new
from ngnn.errors import UserError

# A path, an edge and a lone node.
CLEAN = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "0\n3\n3\n0\n7\n0\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n5.5, 6\n",
    "edge_labels": "1\n1\n2\n2\n1\n1\n",
}


@pytest.fixture
def folder(tmp_path):
    def write(where="own", name="T", **changes):
        path = tmp_path / where
        path.mkdir(parents=True, exist_ok=True)
        for part, text in (CLEAN | changes).items():
            if text is not None:
                (path / f"{name}_{part}.txt").write_bytes(text.encode())
        return path

    return write


def test_own_folder_uses_all_its_features(load, folder):
    dataset = load("tu", path=folder())
    graphs = dataset.graphs
    assert (dataset.name, graphs.num_nodes.tolist()) == ("T", [3, 2, 1])
    assert graphs.nodes.codes.ravel().tolist() == [0, 1, 1, 0, 2, 0]
    assert graphs.nodes.values[1].tolist() == [1.5, 2]
    assert graphs.edges.codes.ravel().tolist() == [0, 0, 1, 1, 0, 0]
    assert (dataset.targets[0].classes, dataset.y.ravel().tolist()) == (("-1", "1"), [1, 0, 1])


def test_benchmarks_use_only_node_labels_unless_asked(load, folder):
    folder("TU/IMDB-BINARY/raw", "IMDB-BINARY")
    graphs = load("imdb_binary").graphs
    assert not graphs.edges.columns and graphs.nodes.columns.num_values == 0
    assert load("imdb_binary", node_attributes=True).graphs.nodes.columns.num_values == 2


def test_without_node_labels_there_are_no_columns(load, folder):
    assert not load("tu", path=folder(node_labels=None, node_attributes=None)).graphs.nodes.columns


ODD = {"A": "1, 1\n1, 2\n1, 2\n3, 2\n5, 4", "edge_labels": "1\n1\n2\n2\n1"}


def test_a_benchmark_is_made_simple_and_undirected(load, folder):
    path = folder("TU/MUTAG/raw", "MUTAG", **ODD)
    simple = load("tu", path=folder()).fingerprint
    assert load("tu", name="MUTAG").fingerprint == simple
    assert load("tu", name="MUTAG", path=path).fingerprint == simple
    assert load("tu", path=path).encoding.edge_forms == ["loops", "parallel", "one_way"]


def test_undirected_edges_may_be_listed_once(load, folder):
    once = folder("once", A="1, 2\n3, 2\n5, 4", edge_labels="1\n2\n1")
    dataset, twice = load("tu", path=once, directed=False), load("tu", path=folder())
    assert dataset.fingerprint == twice.fingerprint != load("tu", path=once).fingerprint
    assert load_new(once, dataset.encoding).graphs.fingerprint == twice.graphs.fingerprint


def test_new_graphs_get_columns_for_the_forms_of_edge_in_training(load, folder, tmp_path):
    dataset = load("tu", path=folder("odd", **ODD))
    assert (
        load_new(tmp_path / "odd", dataset.encoding).graphs.fingerprint
        == dataset.graphs.fingerprint
    )
    new = load_new(folder(edge_labels="1\n1\n2\n2\n9\n9"), dataset.encoding)
    assert new.rows.tolist() == [0, 2]
    assert new.graphs.nodes.columns == dataset.graphs.nodes.columns
    assert new.graphs.edges.columns == dataset.graphs.edges.columns


def test_a_graph6_file_gets_those_columns_too(load, folder, tmp_path):
    bare = dict.fromkeys(["node_labels", "node_attributes", "edge_labels"])
    encoding = load("tu", path=folder(**ODD | bare)).encoding
    (tmp_path / "triangle.g6").write_text("Bw")
    triangle = folder("new", A="1,2\n2,1\n1,3\n3,1\n2,3\n3,2", graph_indicator="1\n1\n1", **bare)
    one, other = (load_new(path, encoding).graphs for path in (tmp_path / "triangle.g6", triangle))
    assert one.fingerprint == other.fingerprint


@pytest.mark.parametrize(
    ("edge", "form"),
    [("4, 4", "a self-loop"), ("4, 5", "a repeated edge"), ("1, 3", "a one-way edge")],
)
def test_a_form_of_edge_that_training_lacked_is_named(edge, form, load, folder, caplog):
    dataset = load("tu", path=folder())
    path = folder("new", A=CLEAN["A"] + edge, edge_labels=CLEAN["edge_labels"] + "1")
    new = load_new(path, dataset.encoding)
    assert list(new.problems) == [int(edge[0] == "4")]
    assert f"A.txt, line 7: {form}, which no graph" in str(new.problems)
    simplified = dataset.encoding.updated(edge_forms=None)  # as for a benchmark or an old run
    assert load_new(path, simplified).graphs.edges.columns == dataset.graphs.edges.columns
    assert f"A.txt, line 7 is {form}" in caplog.text


@pytest.mark.parametrize("sizes", [(3, 3), (5, 3, 4), (2, 4, 3)])
def test_node_numbers_that_restart_in_each_graph_are_named(sizes, load, folder):
    edges = "".join(f"{v}, {v + 1}\n{v + 1}, {v}\n" for size in sizes for v in range(1, size))
    graphs = "".join(f"{graph}\n" * size for graph, size in enumerate(sizes, 1))
    with pytest.raises(UserError, match="restart at 1 in each graph"):
        load("tu", path=folder(A=edges, graph_indicator=graphs))


def test_graphs_may_lack_edges(load, folder, caplog):
    first = folder("first", A="1, 2\n2, 1", edge_labels="1\n1")
    assert load("tu", path=first).graphs.degree.tolist() == [1, 1, 0, 0, 0, 0]
    graphs = load("tu", path=folder(A="", edge_labels="", edge_attributes="")).graphs
    assert not graphs.degree.any() and not graphs.edges.columns
    assert "cut short" in caplog.text


def test_nodes_of_a_graph_need_not_be_adjacent(load, folder):
    path = folder(A="1, 3\n", graph_indicator="2\n1\n2\n3\n3\n3\n", edge_labels=None)
    graphs = load("tu", path=path).graphs
    assert graphs.edge_index.tolist() == [[2, 1], [1, 2]]
    assert graphs.nodes.values[:3, 1].tolist() == [2, 1, 3]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", ";").replace(".", ","),
        lambda text: text.replace(", ", "\t").replace("\n", " \n\n"),
        str.rstrip,
    ],
)
def test_files_as_people_save_them(save, load, folder):
    saved = folder("saved", **{part: save(text) for part, text in CLEAN.items()})
    assert load("tu", path=saved).fingerprint == load("tu", path=folder()).fingerprint


def test_graph_attributes_are_values(load, folder):
    path = folder(graph_attributes="1, 0.5\n2, NA\n3, 2.5\n")
    dataset = load("tu", path=path, targets=["attribute_2"])
    assert dataset.metric == "mae"
    np.testing.assert_equal(dataset.y.ravel(), [0.5, np.nan, 2.5])


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_single_column_with_decimal_commas(separator, load, folder):
    path = folder(A=CLEAN["A"].replace(", ", separator), graph_attributes="0,25\n1,5\n2\n")
    assert load("tu", path=path, targets=["attribute"]).y.ravel().tolist() == [0.25, 1.5, 2]


def test_graph_labels_may_be_empty_or_hold_spaces(load, folder):
    dataset = load("tu", path=folder(graph_labels='toxic\nnot toxic\n"not toxic"\n'))
    assert [target.classes for target in dataset.targets] == [("not toxic", "toxic")]
    for text in ("0.5,\n,1.5\n2,3\n", "0.5 NA\nNA 1.5\n2 3\n"):
        y = load("tu", path=folder("values", graph_labels=None, graph_attributes=text)).y
        np.testing.assert_equal(y, [[0.5, np.nan], [np.nan, 1.5], [2, 3]])


def test_an_own_folder_does_not_pass_for_a_benchmark(load, folder):
    with pytest.raises(UserError, match=r"is not mutag\. Add dataset=tu"):
        load("mutag", path=folder())


def test_an_edited_file_is_read_again(load, folder):
    assert load("tu", path=folder()).y[0] == 1
    assert load("tu", path=folder(graph_labels="-1\n1\n1\n")).y[0] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node_labels": "0\n1\n"}, "node_labels.txt has 2 rows, but .* 6 nodes"),
        ({"edge_labels": "0\n"}, "edge_labels.txt has 1 rows, but T_A.txt has 6 edges"),
        ({"graph_labels": "0\n1\n"}, "graph_labels.txt has 2 rows, but .* 3 graphs"),
        ({"A": "1, 2\n\n3, 4\n"}, "A.txt, line 3: this edge joins graph 1 to graph 2"),
        ({"A": "0, 1\n"}, "A.txt, line 1: there is no node 0"),
        ({"A": "1, 2\n2, x\n"}, "A.txt, line 2: 'x' is not a whole number"),
        ({"A": "1\n1, 2\n2, 3\n"}, "A.txt, line 1: 1 values where other lines have 2"),
        ({"A": ""}, "edge_labels.txt has 6 rows, but T_A.txt has 0 edges"),
        ({"A": "1, 2, 5\n"}, "Weights go in T_edge_attributes.txt"),
        ({"A": None}, "not a TU folder"),
        ({"graph_indicator": None}, "Cannot read .*graph_indicator.txt"),
        ({"graph_indicator": "0\n0\n0\n1\n1\n2\n"}, "line 1: .* numbered from 1"),
        ({"graph_indicator": "1\n1\n1\n3\n3\n4\n"}, "graph 2 has no nodes"),
        ({"node_attributes": "1\n2\ninf\n4\n5\n6\n"}, "line 3: 'inf' is not a finite number"),
        ({"node_attributes": "1\nnan\n3\n4\n5\n6\n"}, "line 2: 'nan' is not a finite number"),
    ],
)
def test_bad_files_are_named(changes, message, load, folder):
    with pytest.raises(UserError, match=message):
        load("tu", path=folder(**changes))


def test_new_graphs_get_the_training_columns(load, folder):
    encoding = load("tu", path=folder()).encoding
    new = load_new(folder("new", node_labels="7\n7\n7\n0\n5\n3\n", graph_labels=None), encoding)
    assert (new.rows.tolist(), new.identifiers) == ([0, 2], ["1", "2", "3"])
    assert new.graphs.nodes.codes.ravel().tolist() == [2, 2, 2, 1]
    assert new.graphs.nodes.vocabulary == (3,)
    assert "node_labels.txt, line 5: the label 5 did not occur" in new.problems[1]


def test_new_graphs_must_have_the_training_features(load, folder):
    encoding = load("tu", path=folder()).encoding
    with pytest.raises(UserError, match="has 1 columns; training had 2"):
        load_new(folder("narrow", node_attributes="1\n" * 6), encoding)
    with pytest.raises(UserError, match=r"Cannot read .*edge_labels\.txt"):
        load_new(folder("bare", edge_labels=None), encoding)
