"""Links drawn at random must score as chance, however the user's file presents them.

Each test scores about 400 pairs of each class. Chance then has a standard error of 0.02.
"""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ngnn as api
from ngnn.runs import records

SMALL = "experiment=link/seal dataset.hops=1 gnn=gin aggregation=nested gnn.layers=2 gnn.width=16"
SMALL += " train.lr=0.01 train.epochs=4 train.batch_size=100 device=cpu train.at_a_time=1"
ONE_SPLIT = "split.folds=1 split.test_fraction=0.3"
CHANCE = pytest.approx(0.5, abs=0.07)


def train(folder, table, more=ONE_SPLIT):
    folder.mkdir(exist_ok=True)
    table.to_csv(path := folder / "net.csv", index=False)
    return api.train(f"{SMALL} dataset=edges dataset.path={path} output_dir={folder}/run {more}")


def random_pairs(first, second, count):
    return np.divmod(np.random.RandomState(0).permutation(first * second)[:count], second)


def held_out(run):
    return pd.read_csv(run / "held_out.csv").query("part == 'test'")


def test_a_random_graph_whose_columns_give_away_its_degrees(tmp_path):
    graph = nx.gnm_random_graph(450, 1350, 0)
    table = nx.to_pandas_edgelist(graph.to_directed())
    degree = table.source.map(dict(graph.degree))
    table = table.assign(weight=1 / degree, degree=degree, time=10**9 + table.index)
    table["kind"] = np.take(["rare", "usual", "common"], np.digitize(degree, [5, 8]))
    # Unlike GIN, GINE would read the columns if it were given them.
    assert train(tmp_path, table, f"{ONE_SPLIT} gnn=gine").test.mean == CHANCE
    assert not api.load(tmp_path / "run").network.graphs.edges.columns


def test_random_pairs_of_drugs_and_proteins(tmp_path):
    drugs, proteins = random_pairs(280, 55, 1350)
    table = pd.DataFrame({"drug": drugs, "protein": proteins})
    table = table.apply(lambda column: column.name + column.astype(str))
    [fold] = train(tmp_path, table).runs
    assert [fold.test, fold.baselines["L3"].test["rocauc"]] == [CHANCE, CHANCE]
    model = api.load(tmp_path / "run")
    model.settings = model.settings.model_copy(update={"candidates": 200})
    for pairs in (held_out(tmp_path / "run"), model.predict()):
        assert set(pairs.source.str[:4] + pairs.target.str[:4]) == {"drugprot"}
    found = model.predict([("drug1", "protein1"), ("protein1", "drug1"), ("drug1", "drug2")])
    assert found.score[0] == pytest.approx(found.score[1]) and "same side" in found.problem[2]


@pytest.mark.parametrize("prefix", ["node", "film"])
def test_sparse_random_pairs(tmp_path, prefix):
    """Most nodes have one edge or none, and the file cannot name the latter."""
    first, second = np.random.RandomState(0).randint(
        3000, size=(2, 3000 if prefix == "node" else 4500)
    )
    table = pd.DataFrame({"source": first, "target": second}).astype(str)
    table = table.assign(source="node" + table.source, target=prefix + table.target)
    more = "split.folds=1 split.test_fraction=0.4 train.epochs=2 train.batch_size=200"
    assert train(tmp_path / "usual", table, more).test.mean == CHANCE
    assert train(tmp_path / "all", table, f"{more} split.lone_ends=true").test.mean > 0.55


def test_a_random_two_sided_graph_from_a_format_without_sides(tmp_path):
    graph = nx.bipartite.gnmk_random_graph(280, 55, 1350, seed=0)
    graph.add_edge(335, 336)
    nx.write_graph6(graph, path := tmp_path / "net.g6", header=False)
    more = f"dataset=graph6 dataset.path={path} output_dir={tmp_path}/run {ONE_SPLIT}"
    assert api.train(f"{SMALL} {more}").test.mean == CHANCE
    # Nothing says which way round the last edge lies, so both its ends get a score.
    found = api.load(tmp_path / "run").predict([(0, 335), (0, 336), (0, 1)])
    assert found.score.notna().tolist() == [True, True, False]


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    """Users and films that are both numbered from 0, with random answers and their own split."""
    folder, random = tmp_path_factory.mktemp("screen"), np.random.RandomState(1)
    users, films = random_pairs(200, 90, 2000)
    table = pd.DataFrame({"user": users, "film": films, "liked": random.choice([1, -1], 2000)})
    table["part"] = random.choice(["train", "test"], 2000, p=[0.6, 0.4])
    more = "dataset.ends=[user,film] dataset.bipartite=true dataset.non_edges=[liked,-1]"
    more += " dataset.split_column=part split.kind=given train.ensemble_every=2"
    return table, folder / "run", train(folder, table, more)


def test_listed_non_edges_with_the_user_s_own_split(screen, ngnn, tmp_path):
    table, run, record = screen
    [fold], tested, found = record.runs, table.query("part == 'test'"), held_out(run)
    assert fold.test == CHANCE
    expected = zip(tested.user, tested.film, tested.liked == 1, strict=True)
    scored = zip(found.source, found.target, found.link_measured, strict=True)
    assert sorted(scored) == sorted(expected)
    code, output = ngnn("task=ensemble", f"checkpoint={run}", f"output_dir={tmp_path}/out")
    assert code == 0, output
    [again] = records.load(records.Ensemble, tmp_path / "out/ensemble.json").runs
    assert again.test == pytest.approx(fold.test, abs=2e-3)  # rounding may break ties


def test_a_name_holds_within_its_side(screen, tmp_path):
    table, run, _ = screen
    model, asked = api.load(run), table.query("user < 90")[:30]
    known = (asked.liked == 1).tolist()
    assert model.predict(asked[["user", "film"]].to_numpy()).known.tolist() == known
    asked[["film", "user"]].to_csv(turned := tmp_path / "turned.csv", index=False)
    for source in (turned, asked[["film", "user"]]):
        assert model.predict(source).known.tolist() == known
    assert model.predict([(1, 1), (1, 150)]).problem.fillna("").tolist() == [
        "",
        "row 1: net has no node '150' on its second side",
    ]
