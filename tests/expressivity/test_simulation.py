import json
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from ngnn.expressivity import simulation
from ngnn.settings.expressivity import SimulateSettings


def test_the_oracle_counts_degrees_as_networkx_does():
    counts = simulation.degree_counts(simulation.regular_graphs(2, 14, 4), max_hops=3)
    for hops, seed, root in np.ndindex(3, 2, 14):
        ball = nx.ego_graph(nx.random_regular_graph(4, 14, seed), root, hops + 1)
        degrees = Counter(degree for _, degree in ball.degree)
        assert counts[hops, 14 * seed + root].tolist() == [degrees[d] for d in (1, 2, 3, 4)]


def test_the_network_collides_exactly_where_the_oracle_does():
    cells = list(simulation.simulate(SimulateSettings(graphs=12, max_hops=8), nodes=40, seed=0))
    assert [cell.network for cell in cells] == [cell.oracle for cell in cells]
    nodes = [cell.network for cell in cells if cell.level == "node"]
    assert nodes[0] > 0.5 and nodes[3] < 0.02 and nodes[7] > 0.9


def test_rounding_noise_collides_and_small_differences_do_not():
    vectors = 1e6 * np.array([[1, 2], [1 + 1e-15, 2], [1, 2 + 1e-9], [2, 1]])
    assert simulation.colliding(simulation.snapped(vectors)) == pytest.approx(1 / 6)


def test_a_size_without_regular_graphs_is_refused(ngnn):
    code, output = ngnn("task=simulate", "simulate.sizes=[10,11]")
    assert code == 1 and "no graph of 11 nodes is 3-regular" in output


def test_the_plot_is_rebuilt_from_the_record(ngnn):
    small = "simulate.sizes=[10,20]", "simulate.graphs=3", "simulate.max_hops=2", "budget=small"
    assert ngnn("task=table", "table=figure3", *small)[0] == 0
    [drawn], [record] = Path("runs").rglob("*.png"), Path("results").rglob("result.json")
    assert json.loads(record.read_text())["num_equal_to_oracle"] == 8

    record.with_name("cell.json").write_text('{"job": "as if in full", "budget": null}')
    assert ngnn("task=table", "table=figure3", "table.run=false")[0] == 0
    assert record.with_name("figure3.png").read_bytes() == drawn.read_bytes()
    assert "figure3.png)" in Path("results/figure3/main/report.md").read_text()
