"""Checks and error messages around Hydra's submitit launcher for Slurm."""

import shutil
import subprocess

from omegaconf import DictConfig

from ngnn.errors import UserError

OTHER_MEMORY_KEYS = ("mem", "mem_per_cpu", "mem_per_gpu")


def prepare(launcher: DictConfig) -> None:
    """Check that `sbatch` exists, and drop the default `mem_gb` if another key requests memory.

    Slurm accepts only one memory request for a job.
    """
    if not shutil.which("sbatch"):
        raise UserError("hydra/launcher: there is no sbatch here. Run this on a Slurm login node.")
    extra = {key.replace("-", "_") for key in launcher.additional_parameters}
    if any(key in extra or launcher.get(key) for key in OTHER_MEMORY_KEYS):
        launcher.mem_gb = None


def raise_if_refused(error: Exception) -> None:
    """Raise a `UserError` if `sbatch` rejected the jobs. Submitit reports that as a failed job."""
    if isinstance(cause := error.__cause__, subprocess.CalledProcessError):
        said = cause.stderr or cause.stdout or f"It ended with {cause.returncode}."
        raise UserError(
            f"Slurm refused the jobs, so none was queued.\n{said}\n"
            "The keys of hydra.launcher, such as partition and mem_gb, set the request."
        ) from None
