"""An edge list is read when that is certain. Otherwise the error's advice leads to its network."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite

from ngnn.data.edge_list import new_network, stored_networks
from ngnn.data.encoding import EdgeListEncoding
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

GRAPH = nx.convert_node_labels_to_integers(nx.wheel_graph(7), 1)
NUMBERS = list(GRAPH.edges)
WORDS = dict(enumerate(["oak", "elm", "fir", "yew", "ash", "box", "bay"], 1))
NAMES = [(WORDS[v], WORDS[w]) for v, w in NUMBERS]
NUMBERED = [(f"t{v}", f"t{w}") for v, w in NUMBERS]
RATINGS = [(1, 1), (1, 3), (2, 1), (2, 2), (3, 4), (3, 2), (4, 3), (4, 5)]


def rows(pattern, edges=NAMES):
    return "".join(pattern.format(v=v, w=w, i=i, j=i % 2) + "\n" for i, (v, w) in enumerate(edges))


def edges_of(dataset):
    return {frozenset(ends) for ends in dataset.node_names[dataset.graphs.edge_index.T].tolist()}


def as_sets(edges):
    return {frozenset(map(str, edge)) for edge in edges}


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("#Row key\tProtein A\tProtein B\n" + rows("70{i}\t{v}\t{w}", NUMBERS), NUMBERS),
        ("#node1\tnode2\tnode1_id\tnode2_id\n" + rows("{v}\t{w}\t5{i}\t6{i}"), NAMES),
        ("7\n" + rows("{v} {w}", NUMBERS), NUMBERS),
        ("weight,target,source\n" + rows("{i},{w},{v}"), NAMES),
        ("%=====\n%trees\n" + rows("{v} {w}"), NAMES),
        (rows("{v} {w} 17000000{i}", NUMBERS), NUMBERS),
        (rows("{v} {w} {{'weight': np.float64({i}.5), 'kind': 'a b'}}"), NAMES),
        (rows("node{v},node{w}", NUMBERS), [(f"node{v}", f"node{w}") for v, w in NUMBERS]),
        (",0,1\n" + rows("{i},{v},{w}"), NAMES),
        (
            "from,to\n" + rows("Bed # {v},Bed # {w}", NUMBERS),
            [(f"Bed # {v}", f"Bed # {w}") for v, w in NUMBERS],
        ),
    ],
)
def test_what_is_certain_is_read_and_links_get_no_column(read, text, edges):
    network = read(text)
    assert edges_of(network) == as_sets(edges)
    assert not network.graphs.edges.columns.num_values


@pytest.mark.parametrize(
    ("text", "offered", "typed", "edges"),
    [
        (rows("{v}\tshades\t{w}"), "ends=[A,B]", "ends=[1,3]", NAMES),
        (rows("90{i} {v} {w}", NUMBERS), "ends=[A,B]", "ends=[2,3]", NUMBERS),
        (rows("{v} 0.{i} {w}", NUMBERS), "ends=[A,B]", "ends=[1,3]", NUMBERS),
        ("plot,tall,low\n" + rows("p{i},{v},{w}"), "ends=[A,B]", "ends=[tall,low]", NAMES),
        ("tree,target,source\n" + rows("{v},{w},book"), "ends=[A,B]", "ends=[tree,2]", NAMES),
        ("#key\ttall\tlow\n" + rows("k{i}\t{v}\t{w}"), "ends=[A,B]", "ends=[tall,low]", NAMES),
        ("tall,low\n" + rows("{v},{w}"), "header=true", None, NAMES),
        ("tall,low\n" + rows("{v},{w}"), "header=false", None, [("tall", "low"), *NAMES]),
        ("tall,low,2020\n" + rows("t{v},t{w},{i}", NUMBERS), "header=true", None, NUMBERED),
        ("0,1\n" + rows("{v},{w}"), "header=true", None, NAMES),
        ("7 12\n" + rows("{v} {w}", NUMBERS), "header=true", None, NUMBERS),
        ("7 7 12\n" + rows("{v} {w}", NUMBERS), "header=true", None, NUMBERS),
        ("7 12\n" + rows("{v} {w} 0.{i}", NUMBERS), "header=true", None, NUMBERS),
        ("user,friend\n" + rows("{v},{w}", NUMBERS), "bipartite=false", None, NUMBERS),
        ("from,to,paid\n" + rows("{v},{w},{j}"), "non_edges=[]", None, NAMES),
    ],
)
def test_the_advice_leads_to_the_network(read, advice, text, offered, typed, edges):
    assert f"dataset.{offered}" in advice(text)
    assert edges_of(read(text, f"dataset.{typed or offered}")) == as_sets(edges)


def test_advice_to_change_the_file_leads_to_the_network(read, tmp_path):
    matrix = nx.to_pandas_adjacency(GRAPH)
    for text in (matrix.to_csv(), matrix.to_csv(header=False, index=False)):
        with pytest.raises(UserError, match=r"(?s)like a matrix.*mmwrite.*first rows"):
            read(text)
    mmwrite(tmp_path / "wheel.mtx", matrix.to_numpy())
    assert edges_of(read(None, name="wheel.mtx")) == as_sets(NUMBERS)
    neighbours = "\n".join(nx.generate_adjlist(GRAPH))
    with pytest.raises(UserError, match=r"suffix \.adjlist"):
        read(neighbours)
    assert edges_of(read(neighbours, name="wheel.adjlist")) == as_sets(NUMBERS)
    with pytest.raises(UserError, match="quotes around a name, or a space after the #"):
        read(rows("{v},{w}") + "#tree,oak\n")
    assert {"#tree", "oak"} in edges_of(read(rows("{v},{w}") + '"#tree",oak\n'))
    assert edges_of(read(rows("{v},{w}") + "# tree,oak\n")) == as_sets(NAMES)


def test_long_ids_in_a_float_column_of_parquet_stay_one_node(read, tmp_path):
    edges = np.array(NUMBERS) + 31_000_000_000
    pd.DataFrame({"from": edges[:, 0], "to": 1.0 * edges[:, 1]}).to_parquet(tmp_path / "e.parquet")
    assert edges_of(read(None, name="e.parquet")) == as_sets(edges)


@pytest.mark.parametrize("kind", ["graphml", "gml", "gexf", "pajek"])
def test_a_network_format_equals_its_tables(read, tmp_path, kind):
    graph = nx.Graph()
    graph.add_nodes_from(
        (name, {"age": str(v * v / 4), "team": "pq"[v % 2]}) for v, name in WORDS.items()
    )
    graph.add_node("lone tree", age="0.5", team="p")
    graph.add_weighted_edges_from((v, w, i + 0.5) for i, (v, w) in enumerate(NAMES))
    getattr(nx, f"write_{kind}")(graph, tmp_path / f"g.{kind}")
    (tmp_path / "g.net.gz").write_bytes(gzip.compress((tmp_path / f"g.{kind}").read_bytes()))
    nodes = pd.DataFrame(dict(graph.nodes.items())).T.to_csv(index_label="node")
    how = "dataset.targets=team"
    twin = read(nx.to_pandas_edgelist(graph).to_csv(index=False), how, nodes=nodes, level="node")
    assert twin.graphs.edges.columns.num_values == twin.graphs.nodes.columns.num_values == 1
    for name in (f"g.{kind}", "g.net.gz"):
        assert read(None, how, name=name, level="node").fingerprint == twin.fingerprint
    (tmp_path / f"cut.{kind}").write_bytes((tmp_path / f"g.{kind}").read_bytes()[:90])
    with pytest.raises(UserError, match="cannot be read as"):
        read(None, name=f"cut.{kind}")


def test_lists_and_matrices_equal_their_table(read, tmp_path):
    nx.write_adjlist(GRAPH, tmp_path / "a.txt")
    nx.write_multiline_adjlist(GRAPH, tmp_path / "b.txt")
    mmwrite(tmp_path / "c.mtx", nx.to_scipy_sparse_array(GRAPH), field="pattern")
    (tmp_path / "d.sif").write_text(
        "".join(f"{v} r{v % 2} {' '.join(map(str, GRAPH[v]))}\n" for v in GRAPH)
    )
    (tmp_path / "e.net").write_text("*Vertices 7\n*Arcs\n*Edges\n" + rows("{v} {w}", NUMBERS))
    twin = read(rows("{v},{w}", NUMBERS)).fingerprint
    for name in ("a.txt", "b.txt", "c.mtx", "d.sif", "e.net"):
        assert read(None, name=name).fingerprint == twin


def sided_edges(dataset):
    ends = [pair for pair in dataset.graphs.edge_index.T if dataset.side[pair].tolist() == [0, 1]]
    assert 2 * len(ends) == dataset.graphs.edge_index.shape[1]
    return {tuple(int(name.lstrip("uf")) for name in dataset.node_names[pair]) for pair in ends}


def test_two_sides_are_found_or_asked_about(read, advice, tmp_path):
    assert sided_edges(read("from,to\n" + rows("u{v},f{w}", RATINGS))) == set(RATINGS)
    for top in ("userId,filmId\n", "% bip unweighted\n"):
        text = top + rows("{v},{w}", RATINGS)
        assert "dataset.bipartite=true" in advice(text)
        assert sided_edges(read(text, "dataset.bipartite=true")) == set(RATINGS)
    matrix = np.zeros((4, 5))
    matrix[tuple(np.array(RATINGS).T - 1)] = 1
    mmwrite(tmp_path / "wide.mtx", matrix)
    assert sided_edges(read(None, name="wide.mtx")) == set(RATINGS)
    graph = nx.Graph()
    graph.add_nodes_from(["u1", "f1", "f2", "u2", "u3", "f3", "u4", "f4", "f5", "f6"])
    graph.add_edges_from((f"u{v}", f"f{w}") for v, w in RATINGS)
    nx.set_node_attributes(graph, {v: int(v[0] == "f") for v in graph}, "bipartite")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert sided_edges(read(None, name="g.graphml")) == set(RATINGS)


def test_a_node_without_an_edge_gets_its_side_from_the_table(read):
    text, names = (
        rows("u{v},f{w}", RATINGS),
        ["u1", "u2", "u3", "u4", "u9", "f1", "f2", "f3", "f4", "f5"],
    )
    with pytest.raises(UserError, match=r"'u9' has no edge.*column 'side'"):
        read(text, nodes="\n".join(["node", *names]))
    for nodes in (["node,side", *(f"{v},{int(v[0] == 'f')}" for v in names)], ["node", *names[:5]]):
        network = read(text, nodes="\n".join(nodes))
        assert set(network.node_names[network.side == 0]) == set(names[:5])


def test_labelled_users_are_read_at_prediction_as_in_training(read, tmp_path):
    text = "day,userId,filmId,stars\n" + rows("d{i},{v},{w},{i}", RATINGS)
    nodes = "userId,age,label\n1,30.5,p\n2,41,q\n3,52,\n4,27,q\n"
    how = "dataset.ends=[2,3]", "dataset.bipartite=true"
    dataset = read(text, *how, nodes=nodes, level="node")
    users = dataset.side == 0
    assert dataset.node_names[users].tolist() == ["1", "2", "3", "4"]
    assert dataset.graphs.nodes.values[users, 0].tolist() == [30.5, 41, 52, 27]
    assert dataset.graphs.degree[~users].tolist() == [2, 2, 2, 1, 1]
    pd.read_csv(tmp_path / "edges.csv").iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    for name in ("edges.csv", "new.csv"):
        files = new_network.NetworkFiles(tmp_path / name, tmp_path / "nodes.csv")
        new = new_network.read_new(files, dataset.encoding)
        assert new.graphs.fingerprint == dataset.graphs.fingerprint
        assert new.node_names[0][~new.labelled[0]].tolist() == ["3"]
    with pytest.raises(UserError, match="column of names 'userId'"):
        read(text, *how, nodes=nodes.replace("userId", "node"), level="node")


@pytest.mark.parametrize(
    ("no", "yes"),
    [(-1, 1), (0.0, 1.0), ("negative", "positive"), (False, True), ("drawn", "seen"), ("", "x")],
)
def test_listed_non_edges_and_a_split_become_pairs(read, advice, no, yes):
    others = list(nx.non_edges(GRAPH))
    parts = ["train", "train", "valid", "test"]
    table = [(*pair, yes if pair in NUMBERS else no) for pair in NUMBERS + others]
    table = [(*row, parts[i % 4]) for i, row in enumerate(table)]
    text = "source,target,is it,set\n" + "".join(",".join(map(str, row)) + "\n" for row in table)
    [typed] = [each for each in advice(text) if each.endswith(f"'{no}']")]
    network = read(text, typed, "dataset.split_column=set")
    pairs = network.listed_pairs
    assert edges_of(network) == as_sets(NUMBERS)
    assert as_sets(network.node_names[pairs.ends[~pairs.linked]]) == as_sets(others)
    tested = as_sets(row[:2] for row in table if row[3] == "test")
    assert as_sets(network.node_names[pairs.ends[pairs.split.test]]) == tested
    for row, message in ((f"2,1,{yes},test", "another part"), (f"2,1,{no},train", "only one")):
        with pytest.raises(UserError, match=f"also in line 2.*{message}"):
            read(text + row, typed, "dataset.split_column=set")


def test_a_third_value_does_not_hide_the_non_edges(read, advice):
    text = "from,to,result\n" + rows("{v},{w},active") + "elm,yew,inactive\nelm,ash,inactive\n"
    text += "elm,box,inactive\n"
    [typed, _] = advice(text + "fir,ash,unsure\n")
    assert edges_of(read(text, typed)) == as_sets(NAMES)
    assert advice(text + "fir,ash,NA\n")[0] == typed
    with pytest.raises(UserError, match="line 17: 'result' does not say if this is an edge"):
        read(text + "fir,ash,NA\n", typed)


def test_many_class_numbers_are_asked_about(read, advice):
    ring = rows("{v},{w}", nx.cycle_graph(45).edges)
    files = {
        "nodes": "id,target\n" + "".join(f"{v},{v % 15}\n" for v in range(45)),
        "level": "node",
    }
    as_classes, as_values = (read(ring, typed, **files) for typed in advice(ring, **files))
    assert len(as_classes.targets[0].classes) == 15 and not as_values.targets[0].classes


@pytest.mark.parametrize("pattern", ["{j},{v},{w}", "{v},{w},{j}"])
def test_the_table_of_nodes_shows_which_column_has_the_graphs(read, tmp_path, pattern):
    keys = sorted({(i % 2, v - 1) for i, edge in enumerate(NUMBERS) for v in edge})
    nodes = "graph,node,label\n" + "".join(f"{g},{v},{'pq'[v % 2]}\n" for g, v in keys)
    edges, files = np.array(NUMBERS) - 1, {"nodes": nodes, "level": "node"}
    twin = read("graph,from,to\n" + rows("{j},{v},{w}", edges), **files)
    assert read(rows(pattern, edges), **files).fingerprint == twin.fingerprint
    of_version_0_2 = twin.encoding.updated(reading=None)
    paths = new_network.NetworkFiles(tmp_path / "edges.csv", tmp_path / "nodes.csv")
    assert new_network.read_new(paths, of_version_0_2).graphs.fingerprint == twin.graphs.fingerprint


def test_a_run_of_version_0_2_reads_what_it_guessed_then(read, tmp_path):
    """It took the first two columns as one kind of node, and every row as an edge."""
    path = tmp_path / "edges.csv"
    path.write_text("user,friend,weight,seen\n" + rows("{v},{w},{i},{j}", NUMBERS))
    stored = DatasetSettings(reader="edges", level="node", path=path)
    columns = EdgeListEncoding(edge_columns={"weight": None})
    settings = stored_networks.as_trained(stored, (), columns)
    assert (settings.ends, settings.bipartite) == ([1, 2], False)
    assert (settings.edge_features, settings.non_edges) == (["weight"], [])
