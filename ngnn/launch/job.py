"""Runs one job, either on its own or as part of a sweep in the process that a launcher chose."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from ngnn.errors import UserError
from ngnn.launch import checks, disk_failures
from ngnn.launch.protocols import task_of
from ngnn.runtime import allocations, workers
from ngnn.settings.root import Config

LOG_FILE = "job.log"
STATUS_FILE = "status"
HYDRAS_FILES = "config.yaml", "hydra.yaml", "overrides.yaml"
"""Hydra writes these if `hydra.output_subdir` is set."""
RUNNING, DONE = "running", "done"

log = logging.getLogger(__name__)


def run_task(config: Config) -> None:
    with disk_failures.explained(config):
        task_of(config).run(config)


def run_in_sweep(composed: DictConfig) -> None:
    """Run a sweep's job. A failure goes to its log and status file, and not to the launcher."""
    from ngnn.output_folder import OutputFolder  # imports NumPy, which --help does not need

    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    set_status = partial(OutputFolder(folder).write_text, STATUS_FILE)
    command = " ".join(hydra.overrides.task)
    with log_to_console(), _log_to(logging.FileHandler(folder / LOG_FILE, encoding="utf-8")):
        set_status(RUNNING)
        log.info("Job %s: %s", hydra.job.num, command)
        try:
            with _in_launchers_worker(hydra, use_gpu=composed.device != "cpu"):
                run_task(checks.validate(composed, hydra.runtime.choices, sweep_job=True))
        except Exception as error:
            expected = isinstance(error, UserError)
            reason = str(error) if expected else f"{type(error).__name__}: {error}"
            log.error("Job %s failed: %s", hydra.job.num, reason, exc_info=not expected)
            if int(os.environ.get("WORLD_SIZE", 1)) > 1:
                # Other ranks may still be in this job, and would mix it up with this rank's next.
                raise SystemExit(1) from None
            set_status(reason)
        else:
            set_status(DONE)


class Turn(logging.FileHandler):
    """The logging context of one of several interleaved jobs. It can be entered many times.

    Within it, log lines also go to that job's log file, and start with its number on the console.
    """

    def __init__(self, root: Path, number: int) -> None:
        (folder := root / str(number)).mkdir(parents=True, exist_ok=True)
        super().__init__(folder / LOG_FILE, encoding="utf-8")
        self.emit(logging.makeLogRecord({"msg": f"Job {number}: training beside other jobs"}))
        self._logger = logging.getLogger("ngnn")
        self._numbered = logging.Formatter(f"[{number}] %(message)s")

    def __enter__(self) -> None:
        for console in self._logger.handlers:
            console.setFormatter(self._numbered)
        self._logger.addHandler(self)

    def __exit__(self, *exception: object) -> None:
        self._logger.removeHandler(self)
        for console in self._logger.handlers:
            console.setFormatter(None)


def runs_in_turn(hydra: HydraConf) -> bool:
    """Return whether the launcher is Hydra's basic one. Others start their own workers."""
    return hydra.launcher._target_.endswith("BasicLauncher")


@contextmanager
def _in_launchers_worker(hydra: HydraConf, use_gpu: bool) -> Iterator[None]:
    if runs_in_turn(hydra):
        yield
        return
    if workers.watch_parent() and use_gpu:
        workers.claim_gpu(Path(hydra.sweep.dir))
    with allocations.holding(allocations.Allocation()):
        yield


def claim_folders(hydra: HydraConf, numbers: Iterable[int]) -> None:
    """Raise if these jobs would overwrite a user's files, and delete old status files."""
    from ngnn.output_folder import OutputFolder, refuse_to_replace  # imports NumPy

    root, key = Path(hydra.sweep.dir), "hydra.sweep.dir"
    folders = [OutputFolder(root / str(number), key) for number in numbers]
    in_the_way = [path for path in (root, *(each.path for each in folders)) if not path.is_dir()]
    in_the_way += [path for path in root.glob(workers.LOCK_FILE.format("*")) if _first_bytes(path)]
    for folder in folders:
        log_file, heading = folder.path / LOG_FILE, f"Job {folder.path.name}: ".encode()
        # A log is appended to, so we recognise ours by its first line and not by a checksum.
        if log_file.is_symlink() or not heading.startswith(_first_bytes(log_file)[: len(heading)]):
            in_the_way.append(log_file)
        if hydra.output_subdir and not log_file.exists():
            in_the_way += [folder.path / hydra.output_subdir / name for name in HYDRAS_FILES]
    refuse_to_replace(in_the_way, key)
    for folder in folders:
        folder.claim([STATUS_FILE])
    for folder in folders:
        folder.remove([STATUS_FILE])


def _first_bytes(path: Path) -> bytes:
    """Return the first bytes of a file, none if it is missing, and a slash for a folder."""
    if not path.is_file():
        return b"/" if path.exists() else b""
    with path.open("rb") as file:
        return file.read(64)


def status(folder: Path) -> str | None:
    """Return RUNNING, DONE, the reason that the job failed, or None if it has not started."""
    path = folder / STATUS_FILE
    return path.read_text(encoding="utf-8") if path.exists() else None


@contextmanager
def log_to_console() -> Iterator[None]:
    if logging.getLogger("ngnn").handlers:  # the basic launcher runs jobs in the main process
        yield
    else:
        with _log_to(logging.StreamHandler(sys.stdout)):
            yield


@contextmanager
def _log_to(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("ngnn")
    logger.setLevel(logging.INFO)
    handler.handleError = partial(_unless_from_disk, handler.handleError)  # type: ignore[method-assign]
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


def _unless_from_disk(report: Callable[[Any], None], record: logging.LogRecord) -> None:
    """Report a logging error, unless the disk is full: then drop the line without a traceback."""
    if not isinstance(sys.exception(), OSError):
        report(record)
