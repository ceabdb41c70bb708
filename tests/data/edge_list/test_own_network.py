"""Training on a user's own network, and predicting under its names."""

import re
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ngnn as api
from ngnn.errors import UserError
from ngnn.runs import checkpoints
from ngnn.runs.folder import RunFolder

PAGE = (Path(__file__).parents[3] / "docs/own-network.md").read_text(encoding="utf-8")
BRIEFLY = ["train.epochs=2", "split.only=0", "gnn.width=8", "gnn.layers=2", "device=cpu"]
OWN = ["dataset=edges", "dataset.path=edges.csv", "dataset.nodes=nodes.csv", *BRIEFLY]


def table(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.fixture
def run(ngnn):
    def run(*arguments):
        code, output = ngnn(*arguments)
        assert code == 0, output

    return run


@pytest.fixture
def nodes(ngnn):
    """Twelve rings whose nodes have the same six names, and a size in thousands."""
    random = np.random.default_rng(0)
    keys = [(f"g{graph}", v) for graph in range(12) for v in range(6)]
    edges = [(graph, f"0{v}", f"0{(v + 1) % 6}") for graph, v in keys]
    pd.DataFrame(edges, columns=["graph", "source", "target"]).to_csv("edges.csv", index=False)
    nodes = pd.DataFrame([edge[:2] for edge in edges], columns=["graph", "node"])
    return nodes.assign(size=random.normal(5e4, 1e3, 72), kind=random.choice(["p", "q"], 72))


def test_the_manual(run):
    scope = {}
    for language, text in re.findall(r"```(python|sh)\n(.*?)```", PAGE, re.S):
        if language == "python":
            exec(text, scope)
        for command in re.findall(r"^ngnn (.*)", text.replace("\\\n", ""), re.M):
            run(*shlex.split(command), *BRIEFLY * ("task=" not in command))
    people, edges = table("nodes.csv"), table("edges.csv")
    held_out = table("teams/held_out.csv")
    assert people.name[held_out.row - 1].tolist() == held_out.input.tolist()
    assert people.team[held_out.row - 1].tolist() == held_out.team_measured.tolist()
    assert set(table("predicted/predictions.csv").input) == set(people.name[people.team == ""])
    known = set(map(frozenset, edges.to_numpy()))
    links = table("links/held_out.csv")
    assert [{*ends} in known for ends in links.to_numpy()[:, :2]] == list(links.link_measured == 1)
    best = set(map(frozenset, table("best/predictions.csv").to_numpy()[:, :2]))
    assert len(best - known) == 20
    assert table("scored/predictions.csv").target.tolist() == ["person2", "person99"]
    shapes = table("shapes/held_out.csv")
    assert shapes.input.str.startswith("ring").tolist() == shapes.closed_measured.tolist()
    assert set(table("classified/predictions.csv").input) == {"triangle", "stick"}


def test_nodes_of_many_graphs_are_scaled_on_the_training_fold(run, nodes):
    nodes["label"] = np.where(nodes.node == "03", "", np.where(nodes["size"] > 5e4, "big", "small"))
    nodes.loc[1, "size"] = np.nan
    nodes.to_csv("nodes.csv", index=False)
    run(*OWN, "dataset.level=node", "output_dir=run")
    held_out = pd.read_csv("run/held_out.csv", dtype={"input": str})
    rows = nodes.iloc[held_out.row - 1]
    assert [*rows.graph, *rows.node] == [*held_out.graph, *held_out.input]
    weights = checkpoints.load(RunFolder(Path("run")).fold(0).selected)["model"]
    [centre] = [value for key, value in weights.items() if key.endswith("scale.centre")]
    trained = rows["size"][(held_out.part == "train").to_numpy()]
    assert centre.item() == pytest.approx(trained.mean(), abs=0.01)

    unlabelled = api.load("run").predict(("edges.csv", "nodes.csv"))
    assert set(unlabelled.input) == {"03"} and unlabelled.graph.nunique() == 12
    test = held_out[held_out.part == "test"]
    for name, whole in (("edges", pd.read_csv("edges.csv", dtype=str)), ("nodes", nodes)):
        whole[whole.graph == test.graph.iloc[0]][::-1].to_csv(f"new_{name}.csv", index=False)
    new = "dataset.path=new_edges.csv", "dataset.nodes=new_nodes.csv", "predict.labelled=true"
    run("task=predict", "checkpoint=run", *new, "output_dir=new")
    alone = pd.read_csv("new/predictions.csv", dtype={"input": str})
    together = api.load("run", labelled=True).predict(("edges.csv", "nodes.csv"))
    both = alone.merge(together, on=["graph", "input"])
    assert len(both) == 6
    np.testing.assert_allclose(both.label_p_big_x, both.label_p_big_y, atol=1e-5)


def test_an_unknown_category_costs_no_node_its_prediction(run, nodes):
    nodes["kind"] = np.where(nodes.node == "05", "p", "q")
    nodes["label"] = np.where(nodes.node == "03", "", np.where(nodes["size"] > 5e4, "big", "small"))
    nodes.to_csv("nodes.csv", index=False)
    run(*OWN, "dataset.level=node", "output_dir=run")
    nodes.loc[[8, 9], "kind"] = "odd"  # a labelled node, and one that is asked about
    nodes.to_csv("new.csv", index=False)
    usual, odd = (api.load("run").predict(("edges.csv", file)) for file in ("nodes.csv", "new.csv"))
    assert odd.label_p_big.tolist() == usual.label_p_big.tolist()
    [flagged] = odd[odd.unseen != ""].itertuples()
    assert (flagged.graph, flagged.input) == ("g1", "03") and "line 11: 'odd'" in flagged.unseen


def test_new_graphs_keep_their_names_and_labels(run, ngnn, nodes):
    nodes = nodes.assign(
        mass=np.repeat(np.arange(12) / 3, 6), price=np.repeat(range(12), 6) ** 2 % 7
    )
    nodes.to_csv("nodes.csv", index=False)
    run(*OWN, "dataset.targets=mass", "output_dir=run")
    nodes.loc[7, "kind"] = "odd"
    nodes.drop(columns="price").to_csv("new.csv", index=False)
    asked = "task=predict", "checkpoint=run", "dataset.path=edges.csv", "output_dir=new"
    assert "reads the nodes' size, kind." in ngnn(*asked)[1]
    run(*asked, "dataset.nodes=new.csv", "dataset.targets=mass", "predict.explain=true")
    rows = table("new/predictions.csv").set_index("input")
    assert "line 9: 'odd'" in rows.problem["g1"] and (rows.problem != "").sum() == 1
    assert rows.input_mass["g9"] == 3 and Path("new/scores.json").exists()
    assert set(pd.read_csv("new/explanations.csv", dtype=str).node) == set(nodes.node)


def test_links_of_many_graphs(run, nodes):
    nodes.to_csv("nodes.csv", index=False)
    run("experiment=link/seal", *OWN, "output_dir=run")
    assert set(table("run/held_out.csv").graph) <= set(nodes.graph)
    Path("pairs.csv").write_text("graph,to,from\ng3,00,01\n# soon\ng3,00,1\ng4,00,03\n")
    rows = api.load("run").predict("pairs.csv")
    assert rows.known.tolist()[::2] == [1, 0] and rows.graph.tolist() == ["g3", "g3", "g4"]
    assert rows.problem[1] == "pairs.csv, line 4: edges has no node '1' in graph 'g3'"
    assert api.load("run").predict([("00", "03", "g4")]).score[0] == pytest.approx(rows.score[2])
    frame = pd.DataFrame({"graph": ["g4"], "note": ["01"], "to": ["03"], "from": ["00"]})
    assert api.load("run").predict(frame).score[0] == pytest.approx(rows.score[2])
    with pytest.raises(UserError, match="Even a single pair"):
        api.load("run").predict(("00", "02"))


def test_by_default_a_node_is_told_from_its_neighbours(run):
    """The label follows from a node's own feature, which a mean over its subgraph would lose."""
    nx.write_edgelist(nx.random_regular_graph(3, 200, seed=0), "edges.csv")
    income = np.random.default_rng(0).normal(5e4, 1e4, 200)
    pd.DataFrame({"income": income, "label": income > 5e4}).to_csv("nodes.csv", index_label="id")
    settings = "dataset.level=node", "policy.hops=2", "train.epochs=20", "train.lr=0.03"
    run(*OWN, *settings, "output_dir=run")
    assert RunFolder(Path("run")).finished_record().runs[0].test > 0.9


def test_trainings_decimal_comma_does_not_turn_a_new_files_points_into_thousands(run, nodes):
    sizes = (nodes["size"] / 1e4).map("{:.3f}".format)
    nodes = nodes.assign(size=sizes, label=np.where(nodes["size"] > 5e4, "big", "small"))
    nodes.assign(size=sizes.str.replace(".", ",")).to_csv("nodes.csv", sep=";", index=False)
    nodes.to_csv("new.csv", index=False)
    run(*OWN, "dataset.level=node", "dataset.decimal=','", "output_dir=run")
    usual, new = (api.load("run").predict(("edges.csv", file)) for file in ("nodes.csv", "new.csv"))
    assert new.label_p_big.tolist() == usual.label_p_big.tolist()
