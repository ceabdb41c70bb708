import os
from types import SimpleNamespace

import psutil
import pytest
import torch

from ngnn.batch import ceilings
from ngnn.batch.memory import GB, budget

CPU = torch.device("cpu")
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """500 GB are free, and the process holds 1 GB in an address space of 3."""
    used = SimpleNamespace(rss=GB, vms=3 * GB, data=2 * GB)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: used)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(ceilings, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(ceilings, "CGROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("files", "left"),
    [
        ({}, 500),
        ({"self": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": 9 * GB}, 8),
        ({"self": "0::/", "memory.max": 9 * GB, "memory.high": 5 * GB}, 4),
        ({"self": "0::/", "memory.max": 9 * GB, "memory.stat": f"anon {3 * GB}\nfile {GB}"}, 6),
        (
            {
                "self": "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/slurm/job_7/memory.limit_in_bytes": 4 * GB,
                "memory/slurm/job_7/memory.stat": f"rss 0\ntotal_rss {2 * GB}\ntotal_cache {GB}",
            },
            2,
        ),
        ({"self": "4:memory:/docker/f00", "memory/memory.limit_in_bytes": 3 * GB}, 2),
    ],
    ids=["none", "v2 above", "v2 high", "v2 shared", "v1 Slurm", "v1 container"],
)
def test_the_budget_follows_the_lowest_cgroup(tmp_path, files, left):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert budget(None, CPU) == pytest.approx(0.7 * left * GB)


@pytest.mark.parametrize(
    ("environment", "left"),
    [
        ({"SLURM_MEM_PER_NODE": 4096}, 3),
        ({"SLURM_MEM_PER_NODE": 0}, 500),
        ({"SLURM_MEM_PER_CPU": 2048, "SLURM_CPUS_ON_NODE": 4}, 7),
        ({"SLURM_MEM_PER_GPU": 8192, "SLURM_GPUS_ON_NODE": 2}, 15),
        ({"LOCAL_WORLD_SIZE": 4}, 125),
    ],
)
def test_the_budget_follows_slurm_and_torchrun(monkeypatch, environment, left):
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    assert budget(None, CPU) == pytest.approx(0.7 * left * GB)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces it")
def test_no_setting_lifts_the_budget_over_the_address_space(monkeypatch):
    def rlimit(self, kind):
        return (5 * GB if kind == psutil.RLIMIT_AS else psutil.RLIM_INFINITY,) * 2

    monkeypatch.setattr(psutil.Process, "rlimit", rlimit)
    assert [budget(asked, CPU) / GB for asked in (None, 1, 64)] == pytest.approx([1.4, 1, 2])
