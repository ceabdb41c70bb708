"""The choice of device, on machines made of a mocked `torch.cuda` and a scripted nvidia-smi."""

import logging

import pytest
import torch

from ngnn.batch.memory import GB, budget
from ngnn.errors import UserError
from ngnn.runtime import devices
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime

ARCHITECTURES = {
    None: "",
    "12.6": "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90",
    "13.0": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(cuda, driver, capability):
        script = tmp_path / "nvidia-smi"
        script.write_text(
            f"#!/bin/sh\ncase $1 in *=name) echo Card; echo Other;; *=driver_version) "
            f"echo {driver}.54.03;; *) [ {driver} -ge 510 ] && echo {capability};; esac\n"
        )
        script.chmod(0o755)
        starts = bool(cuda) and driver >= {"12.6": 525, "13.0": 580}[cuda]
        card = tuple(map(int, str(capability).split(".")))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(cuda)))
        monkeypatch.setattr(torch.cuda, "get_arch_list", ARCHITECTURES[cuda].split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: card)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Card")
        return script

    return install


@pytest.mark.parametrize(
    ("cuda", "driver", "capability", "advice"),
    [
        (None, 580, 9.0, r"use\. Install .*\+cu130 --index-url \S+/whl/cu130"),
        (None, 580, 7.0, r"use\. Install .*cu126"),
        ("13.0", 535, 8.0, r"use\. Install .*cu126"),
        ("13.0", 580, 7.0, r"use\. Install .*cu126"),
        ("13.0", 470, 8.0, "from 470 to 525 or later. Install .*cu126"),
        ("13.0", 570, 12.0, "from 570 to 580 or later. To go on"),
        ("12.6", 580, 12.0, r"use\. Install .*cu130"),
        ("12.6", 535, 3.7, "No build"),
    ],
)
def test_an_unusable_gpu_stops_the_run_with_advice(machine, cuda, driver, capability, advice):
    machine(cuda, driver, capability)
    for name in ("auto", "cuda"):
        with pytest.raises(UserError, match=f"GPU, Card, that .*{advice}.*device=cpu"):
            devices.choose(name)
    assert devices.choose("cpu").type == "cpu"


@pytest.mark.parametrize("setup", [("13.0", 580, 8.9), ("13.0", 590, 13.0), ("12.6", 535, 6.1)])
def test_a_usable_gpu_is_taken(machine, setup):
    machine(*setup)
    assert devices.choose("auto") == torch.device("cuda", 0)


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles"])
def test_hiding_the_gpus_chooses_the_cpu(machine, monkeypatch, visible):
    machine(None, 580, 9.0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.choose("auto").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(UserError, match="cu130"):
        devices.choose("auto")


def test_a_machine_without_a_gpu_takes_the_cpu(machine):
    script = machine(None, 580, 9.0)
    script.write_text("#!/bin/sh\necho No devices were found; exit 6\n")
    assert devices.choose("auto").type == "cpu"
    script.unlink()
    assert devices.choose("auto").type == "cpu"
    with pytest.raises(UserError, match="sees 0 GPUs"):
        devices.choose("cuda")


@pytest.mark.parametrize(
    ("team", "lines"),
    [
        (Distributed(), ["Device: cpu"]),
        (Distributed(0, 2), ["Device: cpu, in each of 2 processes"]),
        (Distributed(1, 2), []),
    ],
)
def test_the_leader_names_the_device(monkeypatch, caplog, team, lines):
    monkeypatch.setattr(Distributed, "join", lambda device: team)
    with caplog.at_level(logging.INFO, "ngnn"):
        Runtime.start("cpu", "float32")
    assert caplog.messages == lines


def test_what_this_process_holds_counts_as_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2 * GB, 16 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 9 * GB)
    assert budget(None, torch.device("cuda", 0)) == pytest.approx(0.7 * 11 * GB)
