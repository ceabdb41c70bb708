import errno
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import ANY, Mock, call

import pytest
import torch

from ngnn.runs import checkpoints, records
from ngnn.runtime.distributed import Distributed
from tests.runtime.teams import LOOPBACK, free_port, print_to
from tests.training import toy

# Without batch norm, the number of processes must not show in the numbers. 17 training graphs
# leave a last batch of one, so that one process has nothing of its own to train on.
RECIPE = (
    *("gnn.mlp=[linear,relu,linear]", "gnn.after=[relu]", "precision=float64", "split.only=[0,1]"),
    *("train.ensemble_every=2", "train.eval_batch_size=13", "train.limit=17"),
)


def assert_close(folder, alone):
    together = records.read(folder / "result.json")
    assert together.environment["processes"] == 2
    for ours, theirs in zip(toy.numbers(together), toy.numbers(alone), strict=True):
        for key, value in theirs.items():
            expected, actual = (
                (value["test"], ours[key]["test"]) if key == "scores" else (value, ours[key])
            )
            assert actual == pytest.approx(expected, abs=1e-8), key


def test_two_processes_match_one_on_uneven_batches(graphs, tmp_path):
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = toy.command(graphs, tmp_path / "two", *RECIPE)
    processes = [toy.start(command, **team, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
    alone = toy.train(graphs, tmp_path / "one", *RECIPE)
    assert toy.exit_codes(processes) == [0, 0]
    assert_close(tmp_path / "two", alone)


def test_the_others_wait_for_days_while_the_leader_waits_for_a_fold(monkeypatch):
    distributed = Mock(**{"is_initialized.return_value": False})
    monkeypatch.setattr("ngnn.runtime.distributed.dist", distributed)
    monkeypatch.setenv("WORLD_SIZE", "2")
    Distributed.join(torch.device("cuda"))
    assert distributed.init_process_group.call_args == call("nccl", timeout=ANY)
    assert distributed.init_process_group.call_args.kwargs["timeout"].days >= 7


@pytest.mark.slow
def test_torchrun(graphs, tmp_path):
    recipe = (*RECIPE, "optimizer=asam")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = Path(__file__).parents[2] / "train.py"
    command = [*torchrun, *address, script, *toy.command(graphs, tmp_path / "two", *recipe)]
    subprocess.run(command, env=os.environ | LOOPBACK, check=True, timeout=300)
    assert_close(tmp_path / "two", toy.train(graphs, tmp_path / "one", *recipe))


def test_two_processes_evaluate_with_the_statistics_that_one_finds(graphs, tmp_path):
    """The weights hardly move, so only the statistics could tell the runs apart."""
    recipe = "precision=float64", "split.only=0", "train.epochs=1", "train.lr=1e-14"
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = toy.command(graphs, tmp_path / "two", *recipe)
    processes = [toy.start(command, **team, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
    alone = toy.train(graphs, tmp_path / "one", *recipe)
    assert toy.exit_codes(processes) == [0, 0]
    together = records.read(tmp_path / "two/result.json")
    assert together.runs[0].valid_loss == pytest.approx(alone.runs[0].valid_loss, abs=1e-9)


def fill_the_disk(output):
    """For the first checkpoint only, so that a sweep's next job could go on."""
    save = checkpoints.save

    def full(state, path):
        checkpoints.save = save
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    checkpoints.save = full
    print_to(output)
    sys.stderr = sys.stdout


@pytest.mark.parametrize("sweep", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_full_disk_on_the_leader_ends_all_with_messages(graphs, tmp_path, sweep):
    def command(*more):
        recipe = "split.only=0", "train.epochs=2", "train.ensemble_every=1"
        return toy.command(graphs, tmp_path / "run", *recipe, *more)

    two_jobs = "train.lr=0.1,0.2", f"output_dir={tmp_path}/${{train.lr}}"
    line = ["-m", *command(*two_jobs, f"hydra.sweep.dir={tmp_path}/logs")] if sweep else command()
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    processes = [
        toy.start(line, partial(fill_the_disk, tmp_path / rank), **team, RANK=rank, LOCAL_RANK=rank)
        for rank in "01"
    ]
    assert toy.exit_codes(processes) == [1, 1]
    leader, other = ((tmp_path / rank).read_text() for rank in "01")
    assert "Free some space" in leader and "Rank 1 stops" in other
    assert "Traceback" not in leader + other and not [*tmp_path.glob("*/result.json")]
