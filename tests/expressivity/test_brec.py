import json
import re
import shutil
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import stats

from ngnn.errors import UserError
from ngnn.expressivity.paired_test import THRESHOLD, Outcome, statistic
from ngnn.launch.checks import compose
from ngnn.tasks import brec
from tests.expressivity.witnesses import ROOK_SHRIKHANDE, rings
from tests.helpers import relabelled
from tests.runtime.teams import LOOPBACK, free_port, print_to
from tests.training import toy

SMALL = "gnn.layers=3", "train.epochs=1", "train.lr=0.01", "device=cpu"


@pytest.fixture
def file(graph6):
    """An easy pair, one that 3-WL cannot separate, and an isomorphic one."""
    return graph6(*rings(3), *ROOK_SHRIKHANDE, nx.bull_graph(), relabelled(nx.bull_graph(), 0))


@pytest.fixture
def run(file, tmp_path):
    def run(*arguments, folder="out"):
        output = f"output_dir={tmp_path / folder}"
        brec.run(compose(["experiment=brec/ds", *file, *SMALL, *arguments, output]))
        return read(tmp_path / folder)

    return run


def read(folder):
    return json.loads((folder / "result.json").read_text())


def test_the_statistic_is_hotellings_without_the_sample_size():
    y = np.random.default_rng(0).normal(size=(64, 16))
    differences = y[::2] - y[1::2]
    mean = differences.mean(axis=0)
    expected = mean @ np.linalg.solve(np.cov(differences.T), mean)
    assert statistic(torch.from_numpy(y)) == pytest.approx(expected)
    assert 31 * stats.f.ppf(0.95, 16, 16) == pytest.approx(THRESHOLD, abs=0.01)


def test_a_model_without_noise_can_pass():
    assert statistic(torch.eye(16)[:2].repeat(32, 1)) > THRESHOLD > statistic(torch.ones(64, 16))


@pytest.mark.parametrize(
    ("values", "separated", "reliable"),
    [
        ((80, 1), True, True),
        ((70, 1), False, True),
        ((80, 80), False, False),
        ((99, 80), True, False),
    ],
)
def test_verdicts(values, separated, reliable):
    outcome = Outcome(*values, epochs=1, loss=0, seconds=0)
    assert (outcome.separated, outcome.reliable) == (separated, reliable)


@pytest.mark.parametrize(("policy", "expected"), [("ego_plus", [0]), ("edge_deleted", [0, 1])])
def test_a_trained_model_separates_what_its_refinement_does(run, policy, expected):
    result = run(f"policy={policy}", "gnn.layers=5", "train.epochs=8", "train.batch_size=16")
    assert result["separated_pairs"] == expected
    assert result["complete"] and not result["reliability_failures"]


def test_magnifying_differences_does_not_separate_isomorphic_graphs(file, tmp_path):
    recipe = "experiment=brec/second_order", "gnn.layers=3", "train.epochs=10", "device=cpu"
    brec.run(compose([*recipe, *file, f"output_dir={tmp_path / 'out'}"]))
    result = read(tmp_path / "out")
    assert (result["separated_pairs"], result["reliability_failures"]) == ([0, 1], [])


def test_pairs_accumulate_and_do_not_depend_on_each_other(run, tmp_path):
    first = run("brec.pairs=2")
    assert (first["complete"], first["run"]["total"], first["separated"]["total"]) == (False, 1, 0)
    resumed, alone = run("brec.pairs=[0,2-2]"), run("brec.pairs=0", folder="other")
    assert resumed["pairs"]["0"] | {"seconds": 0} == alone["pairs"]["0"] | {"seconds": 0}
    assert resumed["pairs"]["2"] == first["pairs"]["2"]

    with pytest.raises(UserError, match="not the result of this run"):
        run("seed=1")
    assert read(tmp_path / "out") == resumed


@pytest.mark.slow
def test_under_torchrun_each_pair_runs_once_and_as_it_does_alone(run, file, tmp_path):
    output = f"output_dir={tmp_path / 'team'}"
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = ["experiment=brec/ds", *file, *SMALL, "brec.pairs=[0,2]", output]
    logs = [tmp_path / rank for rank in "01"]
    processes = [
        toy.start(command, partial(print_to, log), **team, RANK=log.name, LOCAL_RANK=log.name)
        for log in logs
    ]
    alone = run("brec.pairs=[0,2]")["pairs"]
    assert toy.exit_codes(processes) == [0, 0]
    assert [re.findall(r"Pair (\d):", log.read_text()) for log in logs] == [["0"], ["2"]]
    for pair, outcome in read(tmp_path / "team")["pairs"].items():
        assert outcome["statistic"] == pytest.approx(alone[pair]["statistic"], rel=1e-3, abs=1e-3)


def test_a_pair_that_is_too_large_leaves_the_others_their_turn(run, tmp_path):
    with pytest.raises(UserError, match=r"Pairs \[1\] were not run"):
        run("aggregation=sun", "engine.memory_gb=0.05")
    assert list(read(tmp_path / "out")["pairs"]) == ["0", "2"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("brec.pairs=3", "numbers from 0 to 2"),
        ("brec.pairs=cfi", "has no pairs cfi"),
        ("brec.pairs=2-1", "rising ranges"),
        ("train.batch_size=3", "must be even"),
        ("schedule.monitor=valid_loss", "no validation set"),
    ],
)
def test_a_mistake_starts_nothing(run, tmp_path, mistake, message):
    with pytest.raises(UserError, match=message):
        run(mistake)
    assert not (tmp_path / "out").exists()


@pytest.fixture
def make(ngnn, file, tmp_path):
    (tmp_path / "table").mkdir()
    sweep = " ".join(["experiment=brec/ds", *file, *SMALL, "seed=1,2"])
    table = {"parts": {"main": {"title": "Pairs", "sweeps": [sweep]}}}
    (tmp_path / "table/pairs.yaml").write_text(json.dumps(table))

    def make(*arguments):
        command = "task=table", "table=pairs", "table.seeds=[1]"
        return ngnn("--config-dir", tmp_path, *command, *arguments)[1]

    return make


def test_a_table_runs_the_pairs_that_are_left(make):
    assert "not run" in make("brec.pairs=0")
    assert "pairs: 0 of 1 runs left" in make("brec.pairs=0")
    assert "| `seed=1` | `unfinished` |" in make("brec.pairs=0", "budget=null")
    output = make()
    assert "Pair 0" not in output and "| `DS-GNN (EGO+)` | 1 | 3 | 1 | 1.0 |" in output
    assert "| `seed=1` | `full` |" in output


def test_a_table_keeps_the_pairs_that_ran_elsewhere(make):
    make("brec.pairs=[0,1]", "budget=null")
    shutil.rmtree("runs")
    output = make("brec.pairs=2", "budget=null")
    assert "| `DS-GNN (EGO+)` | 1 | 3 | 1 | 1.0 |" in output and "| `seed=1` | `full` |" in output


def test_one_reliability_failure_voids_all_seeds():
    def result(seed, failures):
        counts = {"separated": {"total": 5}, "run": {"total": 9}, "reliability_failures": failures}
        return {"method": "GIN", "settings": {"seed": seed}, **counts}

    summary = brec.summarise({Path("a"): result(0, []), Path("b"): result(1, [7])}, Path())
    assert "| `GIN` | 2 | 9 | void | void |" in summary
