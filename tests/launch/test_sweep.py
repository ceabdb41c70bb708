import ctypes
import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import joblib
import numba
import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor

from ngnn.config.composer import Composer
from ngnn.launch import sweep
from ngnn.runtime import workers

PARALLEL = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def results(folder="runs"):
    return [json.loads(path.read_text()) for path in Path(folder).glob("*/result.json")]


def squares(folder="runs"):
    return sorted(result["square"] for result in results(folder))


def job_logs(folder="runs"):
    return [path.read_text() for path in sorted(Path(folder).glob("sweeps/*/*/job.log"))]


@pytest.fixture
def fresh_workers():
    """Joblib keeps its workers, and with them the working directory of an earlier test."""
    yield
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def test_a_grid_has_the_last_values_of_each_key():
    overrides = ["seed=7", "optimizer=glob(s*)", "+gnn.mlp=[a,b],[c]", "seed=range(2)", "x='a,b'"]
    assert [" ".join(line) for line in sweep.expand(Composer(), overrides)] == [
        f"seed={seed} optimizer=sgd +gnn.mlp={mlp} x='a,b'"
        for seed in (0, 1)
        for mlp in ("[a,b]", "[c]")
    ]


def test_hydras_callbacks_are_called_around_each_job(ngnn, probe):
    saves = "+hydra.callbacks.save._target_=hydra.experimental.callbacks.PickleJobInfoCallback"
    assert ngnn(*probe, "-m", "task=probe", "seed=1,2", saves, "hydra.output_subdir=saved")[0] == 0
    saved = sorted(path.name for path in Path("runs").glob("sweeps/*/*/saved/*.pickle"))
    assert saved == ["config.pickle"] * 2 + ["job_return.pickle"] * 2


def test_workers_compose_a_key_that_no_file_has(ngnn, probe, fresh_workers):
    mine = [
        "task=probe",
        "reads=[reads,gnn._target_,gnn.own]",
        "gnn._target_=tests.launch.probe.layer.Layer",
        "gnn.own=1,2",
    ]
    code, output = ngnn(*probe, "-m", *mine, *PARALLEL)
    assert code == 0, output
    assert len(results()) == 2


def test_a_failure_is_in_its_own_log_and_stops_no_other_job(ngnn, probe):
    code, output = ngnn(*probe, "-m", "task=probe", "seed=1,13,2")
    assert code == 1
    assert "1 of 3 jobs failed" in output
    assert squares() == [1, 4]
    assert ["Traceback" in log and "unlucky" in log for log in job_logs()] == [False, True, False]


def test_an_invalid_job_fails_alone_and_without_a_traceback(ngnn, probe):
    code, output = ngnn(*probe, "-m", "task=probe", "seed=1,-1,2")
    assert (code, squares()) == (1, [1, 4])
    assert "Traceback" not in output
    assert "greater than or equal to 0" in job_logs()[1]


@pytest.mark.parametrize(
    "mistake", ["seed=-1,-2", "optimizer=adam,adma", "sede=1,2", "optimizer.momentum=0.1,0.2"]
)
def test_a_mistyped_sweep_starts_nothing(ngnn, probe, mistake):
    code, output = ngnn(*probe, "-m", "task=probe", mistake)
    assert code == 1
    assert output.startswith("error: ")
    assert not any(Path().iterdir())


def test_a_key_that_some_jobs_ignore_repeats_none_of_them(ngnn, probe):
    code, output = ngnn(
        *probe, "-m", "task=probe", "optimizer=adam,sgd", "optimizer.momentum=.1,.2"
    )
    assert code == 0
    assert "Starting 3 jobs" in output
    assert [path.read_text() for path in Path("runs").glob("*/attempts.txt")] == ["x"] * 3


def test_output_dir_is_the_parent_of_the_runs_and_their_logs(ngnn, probe):
    assert ngnn(*probe, "-m", "task=probe", "seed=1,2", "output_dir=my out")[0] == 0
    assert squares("my out") == [1, 4]
    assert len(job_logs("my out")) == 2
    assert not Path("runs").exists()


@pytest.mark.parametrize("jobs", [["seed=1"], ["-m", "seed=1,2"]])
def test_ctrl_c_inside_a_kernel_ends_the_command(ngnn, probe, monkeypatch, request, jobs):
    send = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("raise", ctypes.CDLL(None)))

    @numba.njit
    def interrupted(number):
        send(number)
        return np.zeros(1), np.zeros(1)

    interrupted(0)  # sends nothing; Numba loses a signal while it returns its very first array
    # A shell's background jobs ignore Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    task = SimpleNamespace(run=lambda config: interrupted(int(signal.SIGINT)))
    monkeypatch.setattr("ngnn.launch.job.task_of", lambda config: task)
    code, output = ngnn(*probe, "task=probe", *jobs)
    assert code == 130
    assert "failed" not in output and "Job 1" not in output


def test_workers_share_the_cores_and_outlive_a_killed_one(ngnn, probe, monkeypatch, fresh_workers):
    limits = ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    for name in limits:
        monkeypatch.delenv(name, raising=False)
    code, output = ngnn(*probe, "-m", "task=probe", "seed=1,9,2,3", *PARALLEL)
    assert code == 1
    assert "1 of 4 jobs failed" in output and "killed" in output
    assert squares() == [1, 4, 9]
    share = str(max(joblib.cpu_count() // 2, 1))
    for result in results():
        assert result["pid"] != os.getpid()
        assert [result["threads"][name] for name in limits] == [share] * len(limits)


def test_workers_take_the_visible_gpus_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)

    def start_worker():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
        lock = workers.claim_gpu.__wrapped__(tmp_path)
        return os.environ["CUDA_VISIBLE_DEVICES"], lock

    gpus, locks = zip(*(start_worker() for _ in range(3)), strict=True)
    assert gpus == ("4", "7", "4")
    locks[1].release()
    assert start_worker()[0] == "7"
