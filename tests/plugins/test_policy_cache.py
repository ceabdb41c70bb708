"""A user's policy is run only on the graphs in use, and only again when something has changed."""

import importlib
import sys
import threading

import networkx as nx
import numpy as np
import pytest

from ngnn.bags import CustomPolicy, Ego, Reads, Tie
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagStore
from ngnn.config import policy_code
from ngnn.runs import records
from tests.helpers import flat, labelled
from tests.training import toy

POLICY = """
import os

import networkx as nx

import cached_helper
from ngnn.bags import CustomPolicy

MOTIF = nx.cycle_graph(3)


class Balls(CustomPolicy):
    def __init__(self, hops=1):
        self._hops = hops

    def subgraphs(self, graph):
        with open(os.environ["SEEN"], "a") as seen:
            print(len(graph), file=seen)
        hops = self._hops + cached_helper.extra() + int(os.environ.get("MORE", 0))
        return [nx.ego_graph(graph, v, hops) for v in list(graph)[: len(MOTIF)]]
"""
HELPER = "EXTRA = 0\n\n\ndef extra():\n    return EXTRA\n"
GRAPHS = flat([nx.path_graph(size) for size in range(2, 42)])


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "cached_policy.py").write_text(POLICY)
    (tmp_path / "cached_helper.py").write_text(HELPER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    yield importlib.import_module("cached_policy")
    del sys.modules["cached_policy"], sys.modules["cached_helper"]


def seen(folder):
    """Return the sizes of the graphs that the policy has been given since the last call."""
    sizes = [int(line) for line in (folder / "seen").read_text().split()]
    (folder / "seen").unlink()
    return sizes


def prepared(policy, used, folder):
    store = BagStore(GRAPHS, Extraction(policy), Reads(), 2)
    store.restrict(used, folder)
    store.prepare(folder)
    return store


def test_the_hash_follows_arguments_code_and_values(module, tmp_path):
    hashes = [policy_code.digest(module.Balls())]
    assert hashes == [policy_code.digest(module.Balls())]
    hashes.append(policy_code.digest(module.Balls(2)))
    module.MOTIF.add_edge(0, 3)
    hashes.append(policy_code.digest(module.Balls()))
    module.cached_helper.EXTRA = 1
    hashes.append(policy_code.digest(module.Balls()))
    (tmp_path / "cached_helper.py").write_text(HELPER.replace("return", "return 2 +"))
    assert policy_code.digest(module.Balls()) == hashes[-1]  # the edit is not loaded yet
    importlib.reload(module.cached_helper)
    hashes.append(policy_code.digest(module.Balls()))
    assert len(set(hashes) - {None}) == 5


def test_a_policy_that_cannot_be_inspected_has_no_hash(module):
    assert policy_code.digest(module.Balls(threading.Lock())) is None


def test_only_used_graphs_are_extracted_and_then_only_a_sample(module, tmp_path):
    used = np.arange(0, 40, 2)
    prepared(module.Balls(), used, tmp_path)
    assert set(seen(tmp_path)) == set(used + 2)
    assert prepared(module.Balls(), used, tmp_path).prepared
    assert len(set(seen(tmp_path))) == 8


def test_a_change_outside_the_code_shows_in_the_sample(module, tmp_path, monkeypatch):
    before = prepared(module.Balls(), np.arange(40), tmp_path).key()
    monkeypatch.setenv("MORE", "1")
    assert prepared(module.Balls(), np.arange(40), tmp_path).key() != before


@pytest.mark.parametrize("ids", [[4, 30, 2], [4, 7]], ids=["used", "partly unused"])
@pytest.mark.parametrize("custom", [False, True])
def test_a_restricted_store_gives_the_same_classes(module, tmp_path, ids, custom):
    policy, found = module.Balls() if custom else Ego(2), []
    for used in (np.arange(40), np.arange(0, 40, 2)):
        store = prepared(policy, used, tmp_path)
        sizes = store.shared(store.choose(np.array(ids))).classes.sizes()
        found.append([sorted(each) for each in sizes])
    assert found[0] == found[1]


@pytest.mark.parametrize("tie", [Tie.NONE, Tie.NODE])
def test_restricted_classes_have_the_features_of_their_own_graphs(tie):
    graphs = flat([labelled(nx.gnp_random_graph(5 + i, 0.4, seed=i), i) for i in range(8)])
    found = []
    for prepare in (False, True):
        store = BagStore(graphs, Extraction(Ego(1)), Reads(edges=True, tie=tie), 1)
        store.restrict(np.array([1, 4, 6]), None)
        if prepare:
            store.prepare(None)
        arrays = store.shared(store.choose(np.array([6, 4])))
        rows = (
            arrays.nodes.take(arrays.classes.node),
            arrays.edges.take(arrays.classes.layers[0].edge),
        )
        found.append([sorted(np.hstack([each.codes, each.values]).tolist()) for each in rows])
    assert found[0] == found[1]


def test_a_run_extracts_what_it_uses_and_a_second_run_reuses_it(module, ngnn, tmp_path):
    codes = [nx.to_graph6_bytes(nx.path_graph(size), header=False) for size in range(5, 205)]
    data = tmp_path / "paths.g6"
    data.write_text("\n".join(f"{code.decode().strip()} {i % 2}" for i, code in enumerate(codes)))
    changes = "policy._target_=cached_policy.Balls", "policy.name=balls", "split.only=0"
    changes += "train.epochs=1", "train.limit=40", "train.eval_limit=4", f"cache_dir={tmp_path}"
    calls, scores = [], []
    for folder in ("one", "two"):
        code, output = ngnn(*toy.command(data, tmp_path / folder, *changes))
        assert code == 0, output
        calls.append(seen(tmp_path))
        scores.append(records.read(tmp_path / folder / "result.json").test)
    assert len(set(calls[0])) == len(calls[0]) <= 3 * (40 + 4 + 4) + 2
    assert len(calls[1]) < len(calls[0]) and scores[0] == scores[1]


def test_a_remembered_bag_gives_the_same_subgraphs_in_any_order():
    class Trees(CustomPolicy):
        def subgraphs(self, graph):
            return [nx.bfs_tree(graph, v, depth_limit=2).to_undirected() for v in graph]

    graphs = [nx.wheel_graph(5), nx.petersen_graph(), nx.wheel_graph(5)]
    whole, policy = Copies.of(flat(graphs)), Trees().for_data(flat(graphs).summary)
    parent, number = np.array([2, 1, 0, 2, 1]), np.array([3, 9, 0, 1, 0])
    found = policy.select(whole, parent, number)
    for s, (p, root) in enumerate(zip(parent, number, strict=True)):
        tree, first = Trees().subgraphs(graphs[p])[root], whole.ptr[p]
        lost = nx.difference(graphs[p].subgraph(tree), tree).edges
        assert list(found.members[found.ptr[s] : found.ptr[s + 1]] - first) == sorted(tree)
        cuts = found.cuts[found.cuts[:, 0] == s, 1:] - first
        assert cuts.tolist() == sorted(map(sorted, lost))
