"""On random labels, no column that is accepted by default lifts the score above chance."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from ngnn.runs.folder import RunFolder

TRAINING = [
    *("dataset=edges", "dataset.path=edges.csv", "policy.hops=1", "device=cpu"),
    *("split.folds=1", "split.test_fraction=0.5", "gnn.width=16", "gnn.layers=1"),
    *("train.epochs=6", "train.lr=0.03", "train.batch_size=32"),
]


def with_extras(table, random):
    """The table is sorted by class and was filtered, so anything that follows its rows leaks."""
    size = len(table)
    kept = np.sort(random.choice(3 * size, size, replace=False))
    return table.set_axis(kept).assign(
        height=random.normal(size=size),
        visits=random.poisson(3, size),
        member=random.integers(2, size=size),
        town=random.choice(["Oslo", "Lima", "Pune", ""], size),
        serial=kept,
        email=[f"u{row}@example.org" for row in kept],
        part=random.choice(["train", "test"], size),
        verdict=np.where(table.label == "p", "yes", "no"),
    )


def extra_edges(edges, random):
    size = len(edges)
    return edges.assign(
        weight=random.exponential(size=size),
        time=np.arange(size),
        kind=random.choice(["mail", "call", "visit"], size),
    )


def of_nodes(random):
    nodes = pd.DataFrame({"node": random.permutation(400), "label": np.repeat(["p", "q"], 200)})
    edges = nx.to_pandas_edgelist(nx.gnm_random_graph(400, 800, seed=0))
    return edges, nodes


def of_graphs(random):
    label = dict(zip(random.permutation(400), np.repeat(["p", "q"], 200), strict=True))
    edges = [(g, v, random.integers(v)) for g in label for v in range(1, 4)]
    nodes = [(g, v, label[g]) for g in label for v in range(4)]
    return (
        pd.DataFrame(edges, columns=["graph", "source", "target"]),
        pd.DataFrame(nodes, columns=["graph", "node", "label"]),
    )


@pytest.mark.parametrize(("level", "make"), [("node", of_nodes), ("graph", of_graphs)])
def test_the_score_is_chance(ngnn, level, make):
    random = np.random.default_rng(0)
    edges, nodes = make(random)
    extra_edges(edges, random).to_csv("edges.csv")
    with_extras(nodes, random).to_parquet("nodes.parquet")

    def score(folder, *more):
        given = f"dataset.level={level}", "dataset.nodes=nodes.parquet", f"output_dir={folder}"
        code, output = ngnn(*TRAINING, *given, *more)
        assert code == 0, output
        return RunFolder(Path(folder)).finished_record().runs[0].test

    # On 200 test examples, chance has a standard deviation of 0.04.
    assert score("usual") == pytest.approx(0.5, abs=0.12)
    assert score("leaky", "dataset.features=[serial]") > 0.9  # so a leak would have shown


def test_a_parquet_table_with_an_index_equals_its_csv_twin(read, tmp_path):
    random = np.random.default_rng(0)
    edges, nodes = of_nodes(random)
    nodes = with_extras(nodes, random).sample(frac=1, random_state=0)
    nodes.to_parquet(tmp_path / "nodes.parquet")
    text, parquet = edges.to_csv(index=False), f"dataset.nodes={tmp_path / 'nodes.parquet'}"
    twin = read(text, nodes=nodes.to_csv(), level="node")
    assert read(text, parquet, level="node").fingerprint == twin.fingerprint
    assert "" not in twin.encoding.node_columns
