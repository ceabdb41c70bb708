"""Finds the run that `train.init` names, and hashes its weights for the new run's identity."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from ngnn.errors import UserError
from ngnn.runs import checkpoints, records
from ngnn.runs.folder import RunFolder
from ngnn.settings.root import RUNS, Config

KEY = "train.init"


def find(config: Config) -> RunFolder | None:
    """Return the folder that `train.init` names by its path or its id, or None if there is none."""
    given = str(config.train.init)
    if (path := Path(given).expanduser()).exists():
        return RunFolder(path)
    if not re.fullmatch("[0-9a-f]{12}", given):
        return None
    paths = sorted(RUNS.rglob(records.MANIFEST_FILE))
    for parent in (config.output_dir, config.output_dir.parent) if config.output_dir else ():
        paths += sorted(parent.glob(f"*/{records.MANIFEST_FILE}"))
    found = (path for path, job, _ in _manifests(paths) if job.get("run_id") == given)
    return next((RunFolder(path.parent) for path in found), None)


def digest(config: Config, is_this_run: Callable[[Mapping[str, Any]], bool]) -> str:
    """Return a hash of the weights of the source's finished folds.

    If the source is gone, the hash comes from the run that this command has already begun.

    Args:
        config: A config that sets `train.init`.
        is_this_run: Says whether a stored run's settings are this config's, but for `train.init`.

    Returns:
        The value of `train.init` in the run's identity.
    """
    if folder := find(config):
        folder.manifest()
        folds = [run.fold for run in folder.finished_record().runs]
        hashes = [(fold, _hash_of(folder.fold(fold).selected)) for fold in folds]
        return "weights-" + hashlib.sha256(repr(hashes).encode()).hexdigest()[:12]
    single = config.output_dir and not config.sweep_job
    paths = (config.output_dir or RUNS).glob(("" if single else "*/") + records.MANIFEST_FILE)
    begun = {
        job["settings"][KEY]
        for _, job, train in _manifests(sorted(paths))
        if train.get("init") == config.train.init and is_this_run(job["settings"])
    }
    if len(begun) > 1:
        raise UserError(
            f"train.init={config.train.init} is gone, and several runs with these settings "
            "started from that path. Name the one to resume with output_dir."
        )
    if not begun:
        raise UserError(
            f"train.init={config.train.init} is neither a folder nor the id of a run in {RUNS}/ or "
            "beside output_dir. Name the folder that task=train printed."
        )
    return str(begun.pop())


def _manifests(paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any], dict[str, Any]]]:
    """Yield the path, the job and the `train` section of each manifest that can be read."""
    for path in paths:
        if (fields := records.content_if_intact(path)) and fields.get("kind") == "manifest":
            yield path, fields["job"], fields["config"]["train"]


def _hash_of(path: Path) -> str:
    stat = path.stat() if path.exists() else None
    return _cached_hash(path.absolute(), stat and (stat.st_ino, stat.st_ctime_ns, stat.st_size))


@lru_cache(maxsize=256)
def _cached_hash(path: Path, version: object) -> str:
    hashed = hashlib.sha256()
    for name, value in sorted(checkpoints.load_finished(path)["model"].items()):
        if isinstance(value, torch.Tensor):
            hashed.update(f"{name} {value.dtype} {list(value.shape)}".encode())
            hashed.update(value.contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return hashed.hexdigest()
