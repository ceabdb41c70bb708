"""Chooses the device, and explains what to do if torch cannot use the machine's NVIDIA GPU."""

import os
import re
import shutil
import subprocess

import torch

from ngnn.errors import UserError

BUILDS = {"13.0": (580, 7.5, float("inf")), "12.6": (525, 5.0, 10.0)}
"""Maps each CUDA build of torch to the oldest driver that runs it, the lowest compute capability
that it supports, and the first higher capability that it does not support."""


def choose(name: str) -> torch.device:
    """Return the device for the setting `device`. Raise rather than ignore an unusable GPU."""
    if name == "cpu":
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available():
        if index >= torch.cuda.device_count():
            raise _missing_gpu_error(name, index)
        if _has_code_for(index):
            return torch.device("cuda", index)
        major, minor = torch.cuda.get_device_capability(index)
        card, capability = torch.cuda.get_device_name(index), major + minor / 10
    else:
        card, capability = _ask_driver("name"), None
    if card and not _gpus_are_hidden():
        raise UserError(
            f"This machine has a GPU, {card}, that torch {torch.__version__} cannot use. "
            f"{_remedy(capability)} To go on without the GPU, add device=cpu."
        )
    if name != "auto":
        raise _missing_gpu_error(name, index)
    return torch.device("cpu")


def visible_gpus() -> list[str]:
    """Return the visible GPUs' ids, as `CUDA_VISIBLE_DEVICES` takes them, without starting CUDA."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else map(str, range(count))
    return [name.strip() for name in names]


def gpus_like(device: torch.device) -> list[str]:
    """Return the visible GPUs of the same model as `device`. Other models round differently."""
    model = torch.cuda.get_device_name(device)
    return [gpu for i, gpu in enumerate(visible_gpus()) if torch.cuda.get_device_name(i) == model]


def _missing_gpu_error(name: str, index: int) -> UserError:
    return UserError(
        f"device={name} needs GPU {index}, but torch {torch.__version__} sees "
        f"{torch.cuda.device_count()} GPUs. Use device=cpu, or a CUDA build of torch with one "
        "GPU for each process."
    )


def _has_code_for(index: int) -> bool:
    """Return whether this build of torch has kernels for a GPU.

    Machine code (sm) runs on later cards of its major version, and PTX on all later cards.
    """
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability(index)
    return not built or any(  # a ROCm build names its targets otherwise
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )


def _gpus_are_hidden() -> bool:
    """Return whether `CUDA_VISIBLE_DEVICES` hides all GPUs, as "", -1 and NoDevFiles do."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))


def _ask_driver(field: str) -> str:
    """Return a field of `nvidia-smi` for the first GPU, or "" if there is no driver or GPU."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if answer.returncode else answer.stdout.partition("\n")[0].strip()


def _remedy(capability: float | None) -> str:
    """Return advice on the driver and the build of torch that the GPU needs."""
    driver = _leading_number(_ask_driver("driver_version"))
    # Old drivers do not report the capability.
    capability = capability or _leading_number(_ask_driver("compute_cap"))
    fitting = {
        cuda: oldest
        for cuda, (oldest, low, high) in BUILDS.items()
        if not capability or low <= capability < high
    }
    if not fitting:
        return f"No build of torch supports its compute capability, {capability}."
    cuda = next((cuda for cuda in fitting if fitting[cuda] <= driver), list(fitting)[-1])
    tag, release = f"cu{cuda.replace('.', '')}", torch.__version__.partition("+")[0]
    steps = []
    if 0 < driver < fitting[cuda]:  # without nvidia-smi, the driver is unknown
        steps.append(f"Update its driver from {int(driver)} to {fitting[cuda]} or later.")
    if torch.version.cuda != cuda:
        steps.append(
            f"Install the build for CUDA {cuda}: "
            f"`pip install torch=={release}+{tag} --index-url https://download.pytorch.org/whl/{tag}`."
        )
    return " ".join(steps) or "The build suits it, so check CUDA_VISIBLE_DEVICES and the driver."


def _leading_number(text: str) -> float:
    found = re.match(r"\d+(\.\d+)?", text)
    return float(found[0]) if found else 0
