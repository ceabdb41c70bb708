"""Links from the command line: training, reports, ensembles and predictions."""

import csv
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import ngnn as api
from ngnn import data
from ngnn.data.links import named_pairs
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.runs import records
from tests.helpers import flat

SEAL = "experiment=link/seal dataset=graph6 dataset.hops=1 gnn.layers=2 gnn.width=8 train.lr=0.01"
SEAL += " device=cpu train.at_a_time=1"
CAVES = nx.caveman_graph(10, 5)
MISSING = [(0, 1), (5, 6)]
CAVES.remove_edges_from(MISSING)


def train(folder, graph, more):
    nx.write_graph6(graph, folder / "net.g6", header=False)
    return api.train(f"{SEAL} dataset.path={folder}/net.g6 output_dir={folder}/run {more}")


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    train(folder, CAVES, "split.folds=2 train.epochs=6 train.ensemble_every=3")
    return folder / "run"


def test_a_random_graph_gives_chance_where_structure_gives_more(tmp_path, run):
    more = "split.folds=1 split.test_fraction=0.4 train.epochs=3"
    [fold] = train(tmp_path, nx.gnm_random_graph(300, 900, 0), more).runs
    for score, of_each_class in ((fold.test, 360), (fold.valid, 54)):
        assert score == pytest.approx(0.5, abs=3 * (1 / (6 * of_each_class)) ** 0.5)
    assert records.read(run / "result.json").test.mean > 0.95


def test_the_heuristics_are_scored_on_the_model_s_pairs_without_the_test_edges(run, ngnn):
    held_out = rows(run / "held_out.csv")
    for fold in records.read(run / "result.json").runs:
        test = [r for r in held_out if (r["fold"], r["part"]) == (str(fold.fold), "test")]
        pairs = [(int(r["source"]), int(r["target"])) for r in test]
        y = [CAVES.has_edge(*pair) for pair in pairs]
        assert y == [r["link_measured"] == "1" for r in test]
        assert roc_auc_score(y, [float(r["link_p_1"]) for r in test]) == pytest.approx(fold.test)
        observed = nx.restricted_view(CAVES, [], pairs)
        expected = roc_auc_score(y, [s for *_, s in nx.adamic_adar_index(observed, pairs)])
        assert fold.baselines["Adamic-Adar"].test["rocauc"] == pytest.approx(expected)
    code, output = ngnn("task=report", f"report.folders=[{run}]")
    assert code == 0, output
    assert all(word in output for word in ("SEAL", "Common neighbours", "Adamic-Adar"))


def test_the_ensemble_task_repeats_the_scores_of_training(run, ngnn):
    code, output = ngnn("task=ensemble", f"checkpoint={run}", "output_dir=out")
    assert code == 0, output
    again = records.load(records.Ensemble, Path("out/ensemble.json")).runs
    for fold, trained in zip(again, records.read(run / "result.json").runs, strict=True):
        assert (fold.test, fold.valid_ensemble) == (trained.test, trained.valid_ensemble)


def test_an_ensemble_hides_the_user_s_test_edges_that_are_not_scored(ngnn):
    edges = enumerate(nx.gnm_random_graph(200, 240, 0).edges)
    lines = (f"{v},{w},{'train' if row % 3 else 'test'}\n" for row, (v, w) in edges)
    Path("net.csv").write_text("source,target,part\n" + "".join(lines))
    more = "dataset=edges dataset.path=net.csv dataset.split_column=part output_dir=run"
    [fold] = api.train(f"{SEAL} {more} train.epochs=2 train.ensemble_every=1").runs
    code, output = ngnn("task=ensemble", "checkpoint=run")
    assert code == 0, output
    [again] = records.load(records.Ensemble, Path("run/ensemble.json")).runs
    assert again.test == pytest.approx(fold.test, abs=2e-3)


def test_a_user_s_network_in_any_format_leaves_out_lone_ends(run):
    assert api.load(run).network.encoding.lone_ends is False


def test_a_file_of_pairs_gets_a_row_for_each(run, ngnn):
    Path("pairs.txt").write_text("a b\n0 1\n1 0\n0 20\n2 3\n0 zed\n4 4\n7\n")
    code, output = ngnn(
        "task=predict", f"checkpoint={run}", "dataset.path=pairs.txt", "output_dir=o"
    )
    assert code == 0, output
    near, turned, far, known, *bad = rows("o/predictions.csv")
    assert float(near["score"]) > 0.5 > float(far["score"])
    assert float(near["score"]) == pytest.approx(float(turned["score"]))
    assert (near["known"], known["known"], near["common_neighbours"]) == ("0", "1", "3")
    assert [(row["score"], row["problem"]) for row in bad] == [
        ("", "pairs.txt, line 6: net has no node 'zed'"),
        ("", "pairs.txt, line 7: both ends are one node"),
        ("", "pairs.txt, line 8: a pair needs two node names"),
    ]
    assert api.load(run).predict([(0, 1)]).score[0] == pytest.approx(float(near["score"]))


def test_arrays_and_tensors_hold_pairs_either_way_round(run):
    model, pairs = api.load(run), [(0, 1), (0, 20), (7, 9)]
    expected, array = model.predict(pairs), np.array(pairs)
    assert expected.score.notna().all()
    for given in (
        array,
        array.T,
        torch.tensor(array),
        torch.tensor(array.T),
        list(torch.tensor(array)),
    ):
        assert model.predict(given).equals(expected)
    for given, cause in (
        (array[:2], "ambiguous"),
        (tuple(torch.tensor(array[:2].T)), "ambiguous"),
        (np.eye(3), r"shape \[N, 2\]"),
        (array.T.tolist(), "more than a pair"),
        ((0, 1), "single pair goes in a list"),
    ):
        with pytest.raises(UserError, match=cause):
            model.predict(given)
    with pytest.raises(UserError, match="cannot explain"):
        model.explain(pairs)


def test_the_best_missing_links_need_only_the_run_s_folder(run, ngnn):
    shutil.copytree(run, "moved")
    code, output = ngnn("task=predict", "checkpoint=moved", "predict.top=2", "output_dir=out")
    assert code == 0, output
    best = rows("out/predictions.csv")
    assert sorted((int(row["source"]), int(row["target"])) for row in best) == MISSING
    Path("moved/network.npz").write_bytes(b"PK")
    with pytest.raises(UserError, match="Repeat the run's training command"):
        api.load("moved")


def test_names_reach_the_predictions_under_any_model(tmp_path, monkeypatch):
    names = [f"=Zoë {v}" for v in CAVES]
    monkeypatch.setattr("ngnn.data.load", lambda *_: Network.of("people", flat([CAVES]), names))
    model = "policy=ego policy.hops=1 gnn=gin aggregation=nested gnn.parameters=900"
    more = f"{model} split.folds=1 train.epochs=1 output_dir={tmp_path}"
    assert api.train(f"experiment=link/seal device=cpu {more}").method == "Nested GIN in SEAL"
    table = api.load(tmp_path).predict([names[:2]])
    assert table.source[0] == "=Zoë 0" and np.isfinite(table.score[0])
    assert rows(tmp_path / "held_out.csv")[0]["source"].startswith("'=Zoë")


@pytest.mark.parametrize(
    "text",
    [
        "New York,b\nb,#c\n",
        '\ufeffsource;target;note\r\n"New York"; b;1,5\r\n\r\nb;#c;\r\n',
        "sep=;\nMy pairs, as of today\n;\nfrom;to\nNew York;b\n;\nb;#c\n",
        "# From\tTo\nNew York\tb\n# more, later\nb\t#c",
        '"New York"   b\n  b\t#c  \n',
    ],
)
def test_pairs_as_people_save_them(tmp_path, text):
    (path := tmp_path / "pairs").write_bytes(text.encode())
    found = named_pairs.read(path, ["New York", "b", "#c"])
    assert [(pair.source, pair.target) for pair in found] == [("New York", "b"), ("b", "#c")]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("dataset=molhiv", "the features of atoms"),
        ("dataset.transforms=[{_target_:torch_geometric.transforms.LocalDegreeProfile}]", "give"),
        ("split.validation=held_out", "split.validation"),
    ],
)
def test_what_would_leak_is_refused(ngnn, setting, cause):
    code, output = ngnn("experiment=link/seal", setting)
    assert code and cause in output


def looped_ring():
    from torch_geometric.utils import from_networkx

    return from_networkx(nx.Graph([*nx.cycle_graph(8).edges, (0, 0)]))


def test_a_self_loop_brings_no_degrees_of_the_whole_network(tmp_path):
    (tmp_path / "ring_A.txt").write_text(
        "".join(f"{v + 1}, {w + 1}\n" for v, w in looped_ring().edge_index.T.tolist())
    )
    (tmp_path / "ring_graph_indicator.txt").write_text("1\n" * 8)
    for source in (f"tu dataset.path={tmp_path}", f"pyg dataset._target_={__name__}.looped_ring"):
        settings = compose(f"dataset.level=link dataset={source}".split()).dataset
        network = data.load(settings, tmp_path, tmp_path / "cache")
        assert len(network.edges) == 8 and not network.graphs.nodes.columns


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("usair", 332, 2126), ("ns", 1589, 2742), ("pb", 1222, 16714), ("yeast", 2375, 11693),
        ("celegans", 297, 2148), ("power", 4941, 6594), ("router", 5022, 6258),
        ("ecoli", 1805, 14660),
    ],
)  # fmt: skip
def test_the_networks_have_their_published_sizes(data_dir, tmp_path, name, nodes, edges):
    network = data.load(compose([f"dataset={name}"]).dataset, data_dir, tmp_path)
    assert (len(network.names), len(network.edges)) == (nodes, edges)
