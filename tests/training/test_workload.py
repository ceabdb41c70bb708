"""How many run at a time, on machines that are mocked."""

import os
from dataclasses import replace

import pytest
import torch

from ngnn import data
from ngnn.batch import memory
from ngnn.batch.memory import GB
from ngnn.launch import checks
from ngnn.runtime import allocations, pool, workers
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime
from ngnn.training import workload
from ngnn.training.job import TrainingJob
from tests.training import toy

CPU = Runtime(torch.device("cpu"), "float32", Distributed())
LONG = "train.epochs=10000"


@pytest.fixture
def free(monkeypatch):
    """Eight cores, and the bytes that each device has to spare."""
    free = {"cpu": 100 * GB, "cuda": 20 * GB}
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(workload, "cores", lambda: 8)
    for module in (workload, memory):
        monkeypatch.setattr(module, "budget", lambda _, device: free[device.type])
    return free


@pytest.fixture
def job(graphs, tmp_path, free):
    def make(*changes, runtime=CPU):
        config = checks.compose(toy.command(graphs, tmp_path, *changes))
        dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
        return TrainingJob(config, dataset, runtime)

    return make


def test_only_a_long_job_gets_workers_and_no_more_than_the_cap(job):
    assert job().plan_workers(10, 10) == []
    assert [each.threads for each in job(LONG).plan_workers(10, 10)] == [1] * 8
    assert len(job(LONG).plan_workers(3, 3)) == 3
    capped = job(LONG, "train.at_a_time=2")
    assert len(capped.plan_workers(10, 10)) == 2
    assert capped.manifest.job.run_id == job(LONG).manifest.job.run_id


def test_threads_follow_the_step_and_not_the_seed_or_the_fold(job, monkeypatch):
    unit = job().setup_for(0).extract()._step_values() / 3.5
    monkeypatch.setattr(workload, "VALUES_PER_THREAD_AMONG_FOLDS", unit)
    assert [each.threads for each in job(LONG).plan_workers(10, 10)] == [3, 3]
    assert job("seed=5", "split.only=1", "engine.memory_gb=1").setup_for(1).extract().threads() == 3
    assert job("gnn.width=256").setup_for(1).extract().threads() == 8
    assert job(LONG, "gnn.width=256").plan_workers(10, 10) == []


def test_workers_divide_the_memory_and_each_has_room_for_whole_batches(job, free):
    needed = workload.HEADROOM * job().setup_for(0).extract()._largest_batch_bytes() / GB
    offered = job(LONG, f"engine.memory_gb={3.3 * needed}").plan_workers(10, 10)
    assert [each.memory_gb for each in offered] == pytest.approx([1.1 * needed] * 3)
    with allocations.holding(offered[0]):
        in_worker = job(LONG)
        assert in_worker.setup_for(0).extract().batcher.budget == pytest.approx(1.1 * needed * GB)
    assert in_worker.manifest.config["engine"]["memory_gb"] is None
    free["cpu"] = 0.1 * GB  # less than torch itself takes
    assert job(LONG).plan_workers(10, 10) == []


def test_no_workers_under_torchrun_or_within_a_worker(job):
    assert job(LONG, runtime=replace(CPU, processes=Distributed(0, 2))).plan_workers(10, 10) == []
    with allocations.holding(Allocation()):
        assert job(LONG).plan_workers(10, 10) == []


def test_each_gpu_of_one_model_gets_one_worker_with_its_part_of_the_folds(job, free, monkeypatch):
    load = job(LONG).setup_for(0).extract()
    assert load._step_values()
    monkeypatch.setattr(workload.Workload, "_device", torch.device("cuda", 0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    names = ["A100", "T400", "A100"]
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda i: names[getattr(i, "index", i)])
    first, second = load.plan_workers(5, 5, 40)
    assert [first, second] == [Allocation(4, 18, "4"), Allocation(4, 18, "7")]
    assert pool.groups(range(5), [first, second]) == [[0, 2, 4], [1, 3]]

    assert workers.use_gpu(second.gpu, second.memory_gb)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "7"
    free["cuda"] = 5 * GB  # someone else's job is on it
    assert not workers.use_gpu(second.gpu, second.memory_gb)


def test_nothing_is_forked_once_threads_may_have_started(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("threading.active_count", lambda: 1)
    monkeypatch.setattr(pool, "_numba_started", lambda: False)
    assert [pool.start_method(threads) for threads in (1, 2)] == ["fork", "spawn"]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert pool.start_method(1) == "spawn"
