"""Tests of `train.init` and `train.freeze`."""

import shutil
from copy import deepcopy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn.data import matching
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.nn.steps import Steps
from ngnn.runs import checkpoints, records
from ngnn.training import freezing
from ngnn.training.trainer import Trainer
from tests.training import toy

FORMATS = Path(__file__).parents[1] / "formats"
SHORT = "train.epochs=1"


def weights(folder, fold=0):
    return checkpoints.load(folder / f"fold-{fold}" / "selected.pt")["model"]


def changed(before, after):
    return {name.partition(".")[0] for name in before if not before[name].equal(after[name])}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    data = toy.write_graphs(folder / "graphs.g6")
    return data, folder / "run", toy.train(data, folder / "run", SHORT)


def test_each_fold_starts_from_its_own_and_frozen_parts_stay(source, tmp_path):
    data, run, trained = source
    frozen = "train.freeze=[body]", "optimizer.weight_decay=0.1"
    record = toy.train(data, tmp_path / "new", SHORT, f"train.init={run}", *frozen)
    assert [(r.init.fold, r.init.overlap, r.init.left) for r in record.runs] == [
        (fold, 0, {}) for fold in range(3)
    ]
    assert record.num_parameters == trained.num_parameters
    for fold in range(3):
        assert changed(weights(run, fold), weights(tmp_path / "new", fold)) == {"head"}


def test_other_classes_get_a_new_head_and_renumbered_graphs_overlap(source, tmp_path):
    _, run, _ = source
    lines = []
    for i, graph in enumerate(toy.graphs()[::-1]):
        turned = nx.empty_graph(len(graph))
        turned.add_edges_from((len(graph) - 1 - u, len(graph) - 1 - v) for u, v in graph.edges)
        lines.append(f"{nx.to_graph6_bytes(turned, header=False).decode().strip()} {'ab'[i % 2]}")
    (data := tmp_path / "other.g6").write_text("\n".join(lines))
    new = tmp_path / "new"
    [fold] = toy.train(data, new, SHORT, f"train.init={run}", "split.only=0").runs
    assert fold.init.left == {"head": "the targets differ"}
    trained = np.load(run / "folds.npz")["parts"][fold.init.fold] & 1
    seen = [graph for graph, flag in zip(toy.graphs(), trained, strict=True) if flag]
    tested = np.flatnonzero(np.load(new / "folds.npz")["parts"][0] & 4)
    graphs = [toy.graphs()[::-1][i] for i in tested]
    count = sum(any(nx.is_isomorphic(graph, other) for other in seen) for graph in graphs)
    assert fold.init.overlap == count > 0
    assert f"trained on {count} of the {len(tested)}" in (new / "report.html").read_text()


def test_a_run_resumes_without_its_source_whose_path_does_not_count(source, tmp_path, monkeypatch):
    data, run, trained = source
    options = "train.epochs=2", "split.only=1", "train.checkpoint_seconds=0"
    moved = shutil.copytree(run, tmp_path / "moved")
    whole = toy.train(data, tmp_path / "whole", f"train.init='{trained.run_id}'", *options)
    run_epoch = Trainer.run_epoch

    def failing(self, advance):
        if self.epoch:
            raise KeyError
        return run_epoch(self, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(Trainer, "run_epoch", failing)
        toy.train(data, tmp_path / "new", f"train.init={moved}", *options)
    shutil.rmtree(moved)
    resumed = toy.train(data, tmp_path / "new", f"train.init={moved}", *options)
    assert (resumed.run_id, toy.numbers(resumed)) == (whole.run_id, toy.numbers(whole))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.freeze=[nothing]", "nothing matches no part.*head"),
        ("train.freeze=[body,head]", "nothing to train"),
        ("train.init=nowhere", "neither a folder"),
        (f"train.init={FORMATS / '2' / 'molecules'}", "not a run's folder"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(source, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        toy.train(source[0], tmp_path / "new", change)
    assert not (tmp_path / "new").exists()


def test_a_fold_that_the_source_lacks_is_refused(source, tmp_path):
    toy.train(source[0], tmp_path / "part", SHORT, "split.only=0")
    with pytest.raises(UserError, match="not finished fold 1, 2"):
        toy.train(source[0], tmp_path / "new", f"train.init={tmp_path / 'part'}")


def test_regular_graphs_match_only_if_isomorphic():
    def packed(*graphs):
        edges = np.array(nx.disjoint_union_all(graphs).edges).T
        return Graphs.from_edges(np.array([len(graph) for graph in graphs]), edges)

    sets = (
        packed(nx.circulant_graph(7, [1])),
        packed(nx.circulant_graph(7, [2]), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(4))),
    )
    old, new = matching.graph_keys(sets, [np.zeros(7, int), np.zeros(14, int)])
    assert np.isin(new, old).tolist() == [True, False]


def test_gradients_pass_through_a_frozen_norm_of_a_fused_chain():
    torch.manual_seed(0)
    model = Steps(["linear", "norm", "relu", "linear", "norm"], 4, 4).double()
    x = torch.randn(100, 4, dtype=torch.float64)
    model(x)
    name, norm = next((n, m) for n, m in model.named_modules() if hasattr(m, "running_mean"))
    freezing.freeze(model, [name])
    model, mean = deepcopy(model).train(), norm.running_mean.clone()
    assert torch.autograd.gradcheck(model, x[:6].requires_grad_())
    assert model.get_submodule(name).running_mean.equal(mean)


def write_network(folder, colours):
    """Write a ring whose nodes have a colour and a label, and return the settings that read it."""
    folder.mkdir()
    (folder / "edges.csv").write_text(
        "source,target\n" + "".join(f"n{i},n{(i + 1) % 30}\n" for i in range(30))
    )
    rows = (f"n{i},{colours[i % 3]},{('low', 'high')[i % 2]}\n" for i in range(30))
    (folder / "nodes.csv").write_text("node,colour,label\n" + "".join(rows))
    nodes = f"dataset.nodes={folder / 'nodes.csv'}", "dataset.targets=[label]", "dataset.level=node"
    return folder / "edges.csv", folder / "run", "dataset=edges", *nodes, "split.only=0", SHORT


def test_embeddings_follow_their_categories_names(tmp_path):
    options = "encoder.width=4", "dataset.baseline="
    toy.train(*write_network(tmp_path / "a", ["blue", "green", "red"]), *options)
    init = f"train.init={tmp_path / 'a' / 'run'}", "train.freeze=[encoder]"
    record = toy.train(*write_network(tmp_path / "b", ["green", "red", "white"]), *options, *init)
    assert list(record.runs[0].init.left.values()) == ["only 2 of its 3 categories were taken"]
    old, new = (
        next(v for k, v in weights(tmp_path / each / "run").items() if "encoder.embedding" in k)
        for each in "ab"
    )
    assert new[:2].equal(old[1:]) and not new[2].equal(old[0])


def test_a_run_of_the_first_release_is_a_source(tmp_path):
    run = FORMATS / "1" / "tu" / "run"
    stored = records.read(run / "result.json").settings
    keys = "gnn.width", "gnn.layers", "split.folds", "split.kind"
    options = [f"{key}={stored[key]}" for key in keys]
    options += [f"{axis}={stored[f'{axis}.name']}" for axis in ("policy", "gnn", "aggregation")]
    data = "dataset=tu", f"dataset.path={run.parent / 'toy'}", "split.only=0", "device=cpu"
    toy.run(
        *data, *options, SHORT, f"train.init={run}", "train.freeze=[body]", f"output_dir={tmp_path}"
    )
    assert changed(weights(run), weights(tmp_path)) == {"head"}
