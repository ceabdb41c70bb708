"""What Hydra's submitit launcher leaves to its caller."""

import shutil
import subprocess

from omegaconf import DictConfig

from ngnn.errors import UserError

OTHER_WAYS_TO_ASK = ("mem", "mem_per_cpu", "mem_per_gpu")


def prepare(launcher: DictConfig) -> None:
    """Slurm takes one request for memory, so the default gives way to any other."""
    if not shutil.which("sbatch"):
        raise UserError("hydra/launcher: there is no sbatch here. Run this on a Slurm login node.")
    extra = {key.replace("-", "_") for key in launcher.additional_parameters}
    if any(key in extra or launcher.get(key) for key in OTHER_WAYS_TO_ASK):
        launcher.mem_gb = None


def raise_if_refused(error: Exception) -> None:
    """Submitit has one error for a job that failed and for one that `sbatch` did not take."""
    if isinstance(cause := error.__cause__, subprocess.CalledProcessError):
        said = cause.stderr or cause.stdout or f"It ended with {cause.returncode}."
        raise UserError(
            f"Slurm refused the jobs, so none was queued.\n{said}\n"
            "The keys of hydra.launcher, such as partition and mem_gb, set the request."
        ) from None
