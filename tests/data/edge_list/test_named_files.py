"""Edge lists and tables of nodes, as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from ngnn import data
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.runs import identity
from ngnn.settings.data import DatasetSettings

EDGES = [("007", "7"), ("7", "NA"), ("NA", "Zoë"), ("Zoë", "007"), ("7", "x9"), ("x9", "y")]


def lines(rows, mark=",", end="\n"):
    return "".join(mark.join(map(str, row)) + end for row in rows)


@pytest.fixture
def load(tmp_path):
    def load(edges, nodes=None, level="link", **given):
        for key, name, text in (("path", "edges.csv", edges), ("nodes", "nodes.csv", nodes)):
            if text:
                given[key] = tmp_path / name
                given[key].write_bytes(text if isinstance(text, bytes) else text.encode())
        given = {"name": "edges", "reader": "edges", "directed": False, "level": level} | given
        return data.load(DatasetSettings(**given), tmp_path, tmp_path / "cache")

    return load


def named_edges(dataset):
    return {frozenset(ends) for ends in dataset.node_names[dataset.graphs.edge_index.T].tolist()}


@pytest.mark.parametrize(
    "text",
    [
        "source,target\n" + lines(EDGES),
        "\ufeffFrom;To\r\n;\r\n" + lines(EDGES, " ; ", "\r\n"),
        '# a "comment\n' * 60 + "# FromNodeId\tToNodeId\n" + lines(EDGES, "\t"),
        "% sym unweighted\n" + lines(EDGES, "   ", " # checked, twice\n"),
        lines(EDGES + [(w, v) for v, w in EDGES] + [("y", "y")]),
        lines(EDGES[::-1], " ", " {}\n"),
        lines(EDGES[:3], "\t") + lines(EDGES[3:], " ") + "#y\t007\n",
        "Friends, 2024\n\n,target,source,year\n" + lines((i, *e, i) for i, e in enumerate(EDGES)),
        "edge_id,node1,node2\n" + lines((f"e{i}", *e) for i, e in enumerate(EDGES)),
        "Unnamed: 0,user,friend\n" + lines((i, *e) for i, e in enumerate(EDGES)),
        "protein1 protein2\n" + lines(EDGES, " "),
        "who,whom,weight\n" + lines((*edge, 1) for edge in EDGES),
        lines(EDGES, "\t").encode("utf-16"),
        lines(EDGES).replace("ë", "e\u0308", 1),
    ],
)
def test_every_way_to_save_an_edge_list_gives_one_network(load, text):
    network = load(text)
    assert named_edges(network) == set(map(frozenset, EDGES))
    assert network.fingerprint == load(lines(EDGES)).fingerprint


def test_the_run_id_follows_the_contents_and_the_names(tmp_path):
    def run_id(edges, nodes, *more):
        given = f"dataset.path={tmp_path / edges}", f"dataset.nodes={tmp_path / nodes}"
        config = compose(["dataset=edges", "dataset.level=node", *given, *more])
        return identity.run_id(config, data.load(config.dataset, tmp_path, tmp_path).fingerprint)

    table = [(name, 0.5 * i, "ab"[i % 2]) for i, name in enumerate(sorted(set(sum(EDGES, ()))))]
    texts = {"e.csv": lines(EDGES), "n.csv": "id,size,label\n" + lines(table)}
    texts["n.txt"] = lines(table[::-1], ";").replace(".", ",")
    texts |= {f"other_{name}": texts[name].replace("x9", "x8") for name in ("e.csv", "n.csv")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "e.gz").write_bytes(gzip.compress(lines(EDGES, " ").encode()))
    pd.DataFrame(EDGES, columns=["from", "to"]).to_excel(tmp_path / "e.xlsx", index=False)
    first = run_id("e.csv", "n.csv")
    assert first == run_id("e.gz", "n.txt", "dataset.header=false") == run_id("e.xlsx", "n.csv")
    assert first != run_id("other_e.csv", "other_n.csv")


def test_a_pyg_class_still_gets_arguments_called_nodes_and_features():
    given = ["dataset=pyg", "dataset._target_=a.B", "+dataset.nodes=20", "+dataset.features=3"]
    stored = DatasetSettings.model_validate(compose(given).dataset.model_dump(by_alias=True))
    assert stored.model_extra == {"nodes": 20, "features": 3}


def test_odd_names_stay_whole(load):
    edges = [("#py", "#go"), ("#go", "Smith, J"), ("Smith, J", "New York"), ("New York", "source")]
    assert named_edges(load("# tags\n" + lines(edges, ";"))) == set(map(frozenset, edges))


def test_a_first_row_in_doubt_is_asked_about(load):
    text = "ann,bob\n" + lines(EDGES)
    with pytest.raises(UserError, match=r"line 1: 'ann' and 'bob'.*dataset\.header"):
        load(text)
    assert [len(load(text, header=header).edges) for header in (True, False)] == [6, 7]


def test_two_columns_of_names_need_not_be_adjacent(load):
    for header in ("gene_a,kind,gene_b", "subject,predicate,object"):
        network = load(f"{header}\n" + lines((v, "binds", w) for v, w in EDGES), header=True)
        assert named_edges(network) == set(map(frozenset, EDGES))


def test_weights_are_averaged_over_an_edges_rows(load):
    rows = [(*edge, 2) for edge in EDGES] + [("y", "x9", 10)]
    bare = load(lines(rows, " "), edge_features=["column_3"])
    headed = load("Source,Target,Weight\n" + lines(rows), edge_features=["weight"])
    assert bare.fingerprint == headed.fingerprint
    assert sorted(np.sinh(bare.graphs.edges.values[:, 0])) == pytest.approx([2] * 10 + [6] * 2)


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (
            "a,b\nb,c\nc,d\n",
            "id,x,label\na,1,p\nb,2,q\nd,3,p\n",
            "line 2: nodes.csv has no node 'c'",
        ),
        ("1,2\n2,007\n", "id,label\n1,p\n2,q\n7,p\n", "no node '007', but '7' in line 4"),
        ("a,b\nb,c\nc\n", "id,label\na,p\n", "line 3: the name in column 'column_2' is missing"),
        ("a,b\nb,c\n", "id,label\na,p\nb,q\na,q\n", "line 4: the node 'a' is also in line 2"),
        ("a,b\nb,c\n", "id,x,label\na,1,p\nb,2,q\nc,3 kg,p\n", "line 4: '3 kg' in column 'x'"),
        ("a b\nb New York\n", "id,label\na,p\n", "line 2: this row has 3 cells.*quotes"),
        ("graph,from,to\ng,a,b\n", "id,label\na,p\n", "has a column 'graph', but"),
        ("id,a,b\n0,5,6\n1,6,7\n", "id,label\n5,p\n", "which two columns"),
        ("a,b\nb,c\na,c #new\n", "id,label\na,p\n", "line 3: 'c #new' may be a name"),
        ("from,to\n1,2.0\n2,3.0\n", "id,label\n1,p\n", "line 2: names in column 'to'"),
        ("from,to,label\na,b,1\na,c,0\n", "id,label\na,p\n", "line 3: 'label' is only ever"),
        ("a b 1.0\nb c 1.0\na c 0.0\n", "id,label\na,p\n", "line 3: 'column_3' is only ever"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, edges, nodes, message):
    with pytest.raises(UserError, match=message):
        load(edges, nodes, "node")


def test_a_column_of_0_and_1_may_be_declared_a_feature_of_edges(load):
    text = "source,target,label\n" + lines((*edge, i % 2) for i, edge in enumerate(EDGES))
    assert load(text, edge_features=["label"]).graphs.edges.columns.num_values == 1
    assert load(text, non_edges=[]).fingerprint == load(lines(EDGES)).fingerprint
    with pytest.raises(UserError, match="non_edges"):
        load(text, edge_features=[])


def test_a_table_of_labels_may_leave_nodes_out_and_add_lone_ones(load):
    dataset = load("a,b\nb,c\n", "c 1\na 0\nlone 2\n", "node")
    assert dataset.node_names.tolist() == ["a", "b", "c", "lone"]
    np.testing.assert_array_equal(dataset.y[:, 0], [0, np.nan, 1, 2])
    assert "edges.csv, line 1" in dataset.remarks[-2] and "line 3: 'lone'" in dataset.remarks[-1]


@pytest.mark.parametrize(
    "text",
    [
        ",paper,0,label\n0,2,0.5,p\n1,9,1.5,q\n2,0,2.5,q\n3,1,3.5,p\n",
        "#\nid\tpaper\tsize\tlabel\nw\t2\t0.5\tp\nx\t9\t1.5\tq\ny\t0\t2.5\tq\nz\t1\t3.5\tp\n",
        "9 1.5 q\n2 0.5 p\n0 2.5 q\n1 3.5 p\n",
    ],
)
def test_the_column_of_names_is_found(load, text):
    dataset = load("0,1\n1,2\n", text, "node")
    assert dataset.node_names.tolist() == ["0", "1", "2", "9"]
    assert dataset.graphs.nodes.values.tolist() == [[2.5], [3.5], [0.5], [1.5]]


def test_only_harmless_columns_are_features_by_default(load):
    random, count = np.random.default_rng(0), 40
    ends = [(v, int(w)) for v in range(1, count) for w in random.integers(v, size=2)]
    team = np.where(np.arange(count) < 30, random.choice(["p", "q"], count), "")
    degree = np.bincount(np.unique(ends, axis=0).ravel())
    table = pd.DataFrame(
        {
            "node": range(count),
            "age": random.normal(size=count),
            "city": random.choice(["Oslo", "Lima"], count),
            "team": team,
            "outcome": np.where(team != "", random.random(count), np.nan),
            "email": [f"u{v}@example.org" for v in range(count)],
            "serial": np.random.default_rng(1).permutation(count) + 100,
            "part": random.choice(["train", "test"], count),
            "true_label": random.integers(2, size=count),
            "friends": degree * 1.5,
            "community": random.integers(3, size=count),
        }
    )

    def features(table, level, **given):
        dataset = load(lines(ends), table.to_csv(index=False), level, **given)
        said = next(line for line in dataset.remarks if line.startswith("node features"))
        return [name.split()[0] for name in said.partition(": ")[2].split(", ")]

    assert features(table, "node", targets="team") == ["age", "city", "friends", "community"]
    assert features(table, "link") == ["age", "city", "team", "outcome"]
    assert features(table, "node", targets="team", features=["outcome"]) == ["outcome"]
    whole = table[["node", "age", "city"]].assign(code=1 * (table.city == "Oslo"))
    assert features(whole, "node", targets="city") == ["age"]
    assert features(whole.assign(e=np.exp(table.age)), "node", targets="age") == ["city", "code"]
    with pytest.raises(UserError, match="cannot be a feature too"):
        features(table, "node", targets="team", features=["team"])


def test_a_graphs_label_may_be_in_either_file(load):
    edges = [("g2", "a", "b"), ("g10", "a", "b"), ("g10", "b", "c")]
    label, top = {"g2": "p", "g10": "q"}, "graph,source,target"
    nodes = sorted({(graph, v) for graph, *ends in edges for v in ends})
    sets = [
        load(f"{top},label\n" + lines((*e, label[e[0]]) for e in edges), None, "graph"),
        load(f"{top}\n" + lines(edges), "graph,label\n" + lines(label.items()), "graph"),
        load(lines(edges), "graph,node,label\n" + lines((*n, label[n[0]]) for n in nodes), "graph"),
    ]
    assert len({dataset.fingerprint for dataset in sets}) == 1
    assert sets[0].graph_names.tolist() == ["g2", "g10"]
    assert sets[0].graphs.num_nodes.tolist() == [2, 3]
    assert [sets[0].targets[0].classes[int(y)] for y in sets[0].y[:, 0]] == ["p", "q"]
    with pytest.raises(UserError, match=r"line 4: 'label' is '2', but '1' in line 3.*level=node"):
        load(f"{top},label\n" + lines((*e, i) for i, e in enumerate(edges)), None, "graph")
