import logging

import networkx as nx
import numpy as np
import pytest

from ngnn.bags import Ego, NodeMarked, extraction, resistance
from ngnn.bags.copies import Copies
from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.bags.extraction import Extraction
from tests.helpers import flat


def from_roots(graphs, policy, slots=slice(None)):
    whole, taken = Copies.of(flat(graphs)), Extraction(policy, labels=frozenset({"resistance"}))
    copies = taken.extract(whole, taken.slots(whole)[slots])
    return copies, copies.labels["resistance"][:, 0] / RESISTANCE_GRID


def by_pseudoinverse(graph):
    inverse = np.linalg.pinv(nx.laplacian_matrix(graph).toarray(), hermitian=True, rtol=1e-9)
    return inverse.diagonal()[:, None] + inverse.diagonal() - 2 * inverse


@pytest.mark.parametrize(
    "graphs",
    [
        [nx.gnp_random_graph(40, 0.5, seed) for seed in range(2)],
        [nx.wheel_graph(130), nx.complete_bipartite_graph(2, 120)],
        [nx.convert_node_labels_to_integers(nx.grid_2d_graph(7, 9))],
    ],
    ids=["dense, so reused", "hubs", "grid"],
)
def test_resistances_are_those_of_the_pseudoinverse(graphs):
    expected = np.concatenate([by_pseudoinverse(graph).ravel() for graph in graphs])
    assert from_roots(graphs, NodeMarked())[1] == pytest.approx(expected, abs=1 / RESISTANCE_GRID)


def test_equal_dense_ego_networks_are_eliminated_once(monkeypatch):
    graph, calls, eliminate = nx.gnp_random_graph(40, 0.5, 0), [], resistance._eliminate
    monkeypatch.setattr(extraction, "resistances", resistance.resistances.py_func)
    monkeypatch.setattr(resistance, "_eliminate", lambda *a: calls.append(1) or eliminate(*a))
    copies, ohms = from_roots([graph], Ego(3))
    expected = by_pseudoinverse(graph)[np.repeat(np.arange(40), 40), copies.node]
    assert ohms == pytest.approx(expected, abs=1 / RESISTANCE_GRID)
    assert len(calls) == 1


def test_a_star_too_large_for_a_matrix_costs_only_its_edges():
    _, ohms = from_roots([nx.star_graph(100_000)], Ego(2), slice(1, 3))
    assert np.bincount(ohms.astype(int)).tolist() == [2, 2, 2 * 99_999]


def test_long_work_says_how_far_it_has_come(monkeypatch, caplog):
    work = extraction.with_progress(lambda part: part.stop, "Counting", 5000)
    with caplog.at_level(logging.INFO):
        assert work(slice(0, 2000)) == 2000
        monkeypatch.setattr(extraction, "SECONDS_BETWEEN_LOGS", 0)
        work(slice(2000, 5000))
    assert caplog.messages == ["Counting: 2,000 of 5,000 subgraphs"]
