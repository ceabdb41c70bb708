"""One awkward graph among ordinary ones."""

import csv
import re
import tracemalloc

import networkx as nx
import numpy as np
import pytest

from ngnn import bags, data, nn
from ngnn.bags.density import densest_degrees
from ngnn.bags.store import BagStore
from ngnn.batch.memory import GB
from ngnn.data.chem.molecules import scaffolds
from ngnn.data.naming import graph_name
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from tests.helpers import batcher, flat, make
from tests.training import toy

SMALL = toy.graphs(30)
BRIEFLY = "dataset=tu", "split.only=0", "train.epochs=1"


def write_tu(folder, graphs):
    folder.mkdir()
    parts = {
        "A": np.add(nx.disjoint_union_all(graphs).to_directed().edges, 1),
        "graph_indicator": np.repeat(np.arange(len(graphs)) + 1, list(map(len, graphs))),
        "graph_labels": np.arange(len(graphs)) % 2,
    }
    for part, numbers in parts.items():
        np.savetxt(folder / f"{folder.name}_{part}.txt", numbers, "%d", ", ")
    return folder


def test_a_dense_core_is_found_under_a_sparse_mean():
    graphs = flat([nx.lollipop_graph(30, 3000), nx.star_graph(500), nx.cycle_graph(9)])
    assert densest_degrees(graphs) == pytest.approx([29, 2, 2], abs=0.01)


@pytest.mark.parametrize(
    ("policy", "graph"),
    [
        (bags.NodeDeleted(), nx.gnp_random_graph(120, 0.5, 0)),
        (bags.Ego(1), nx.disjoint_union(nx.gnp_random_graph(130, 0.9, 0), nx.path_graph(3000))),
    ],
)
@pytest.mark.parametrize("misjudged", [False, True])
def test_extraction_keeps_within_the_budget(monkeypatch, policy, graph, misjudged):
    graphs, memory_gb = flat([*SMALL, graph]), 0.01
    model = make(nn.Nested, graphs, policy, inputs={"degrees": True})
    batcher(model, flat(SMALL), policy)  # compiles the kernels
    if misjudged:
        monkeypatch.setattr(BagStore, "estimate_fraction", lambda *arguments: 1e-6)
    tracemalloc.start()
    try:
        made = batcher(model, graphs, policy, memory_gb=memory_gb)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < memory_gb * GB
    assert not made.store.prepared


def test_a_refusal_gives_the_users_number_and_advice_that_works(tmp_path):
    source = write_tu(tmp_path / "mine", [*SMALL, nx.gnp_random_graph(150, 0.05, 0)])
    changes = *BRIEFLY, "policy.hops=2", "engine.memory_gb=0.004", "train.batch_size=31"
    changes += ("split.only=1",)
    with pytest.raises(UserError, match="Graph 31 has 150 nodes") as refusal:
        toy.train(source, tmp_path / "refused", *changes)
    advice = str(refusal.value)
    assert "policy=ego" not in advice and "batch_size" not in advice
    followed = ["policy.hops=1", "policy.max_per_hop=3", "policy.sample=0.2"]
    followed += ["engine.piece_size=500", re.search(r"engine\.memory_gb=[\d.]+", advice)[0]]
    for number, change in enumerate(followed):
        assert change.partition("=")[0] in advice
        assert toy.train(source, tmp_path / str(number), *changes, change).complete


def test_a_graph_that_cannot_fit_costs_only_its_own_prediction(tmp_path):
    def predict(source, *changes):
        paths = f"checkpoint={tmp_path}/run", f"dataset.path={source}", f"output_dir={tmp_path}/out"
        toy.run("task=predict", "device=cpu", *paths, *changes)
        with (tmp_path / "out/predictions.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    small = write_tu(tmp_path / "small", SMALL)
    toy.train(small, tmp_path / "run", *BRIEFLY, "aggregation=sun", "engine.memory_gb=1")
    rows = predict(write_tu(tmp_path / "mixed", [*SMALL, nx.star_graph(5000)]))
    assert rows[:30] == predict(small)
    assert "5,001 nodes" in rows[30]["problem"] and "the 1.0 GB allowed" in rows[30]["problem"]

    alone = write_tu(tmp_path / "alone", [nx.star_graph(100)])
    [refused] = predict(alone, "engine.memory_gb=0.001")
    [row] = predict(alone, re.search(r"engine\.memory_gb=[\d.]+\d", refused["problem"])[0])
    assert not row["problem"]


@pytest.mark.parametrize("policy", ["ego", "edge_deleted"])
def test_a_set_without_any_edge_trains(tmp_path, policy):
    source = write_tu(tmp_path / "bare", [nx.empty_graph(2 + i % 4) for i in range(30)])
    record = toy.train(source, tmp_path / "run", *BRIEFLY, f"policy={policy}", "policy.hops=")
    assert np.isfinite(record.runs[0].train_loss).all()


def test_one_long_smiles_costs_only_its_own_length(tmp_path):
    """RDKit's canonical form of so long a chain would overflow the stack."""
    cells = [*("C" * (1 + i % 9) + "O" for i in range(300)), "C" * 25_000]
    table = tmp_path / "long.csv"
    table.write_text("smiles,y\n" + "".join(f"{cell},{len(cell)}.5\n" for cell in cells))
    config = compose(["dataset=smiles", f"dataset.path={table}"])
    dataset = data.load(config.dataset, tmp_path, tmp_path / "cache")
    assert dataset.smiles.tolist() == cells and dataset.graphs.num_nodes[-1] == 25_000
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.npy")) < 2_000_000
    assert len(set(scaffolds(dataset.smiles))) == 2
    assert graph_name(config.dataset, dataset, 300).endswith("long.csv, line 302,")


@pytest.mark.parametrize(
    ("model", "leaves", "cause"),
    [
        ("aggregation=sun", 200, "past the limit of 30,000"),
        ("aggregation=sun", 150, "GB allowed"),
        ("aggregation=nested", 500, "GB allowed"),
    ],
)
def test_so_it_does_in_predicting_for_nodes(tmp_path, monkeypatch, model, leaves, cause):
    def predict(graphs, memory_gb=0.0005 if "sun" in model else 0.0001):
        (tmp_path / "new.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)))
        paths = f"checkpoint={tmp_path}/run", f"dataset.path={tmp_path}/new.g6"
        rest = f"output_dir={tmp_path}/out", f"engine.memory_gb={memory_gb}"
        toy.run("task=predict", "device=cpu", *paths, *rest)
        with (tmp_path / "out/predictions.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    monkeypatch.setattr("ngnn.batch.node_batcher.MOST_COPIES_IN_EVERY_STEP", 30_000)
    own = "dataset=pyg dataset.path= dataset.level=node dataset._target_=tests.data.networks"
    toy.train(tmp_path, tmp_path / "run", *BRIEFLY, *f"{own}.several {model}".split())
    *rows, refused = predict([*SMALL[:3], nx.star_graph(leaves)])
    assert rows == predict(SMALL[:3]) and not any(row["problem"] for row in rows)
    assert f"{leaves + 1:,} nodes" in refused["problem"] and cause in refused["problem"]
    if advised := re.search(r"engine\.memory_gb=([\d.]+\d)", refused["problem"]):
        rows = predict([*SMALL[:3], nx.star_graph(leaves)], advised[1])
        assert not any(row["problem"] for row in rows)
