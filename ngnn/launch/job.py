"""Running one job: on its own, or as part of a sweep in whichever process a launcher chose."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from ngnn.errors import UserError
from ngnn.launch import checks, disk_failures, workers
from ngnn.launch.protocols import task_of
from ngnn.runtime import shares
from ngnn.settings.root import Config

LOG_FILE = "job.log"
STATUS_FILE = "status"
RUNNING, DONE = "running", "done"

log = logging.getLogger(__name__)


def run_task(config: Config) -> None:
    with disk_failures.explained(config):
        task_of(config).run(config)


def run_in_sweep(composed: DictConfig) -> None:
    """A failure goes to the job's own log and status file, and never to the launcher."""
    from ngnn.output_folder import OutputFolder  # imports NumPy, which --help does without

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
                # The others may still be in this job, and would join the next with its settings.
                raise SystemExit(1) from None
            set_status(reason)
        else:
            set_status(DONE)


class Turn(logging.FileHandler):
    """The context of one of several jobs that take turns in a process. It can be entered again.

    Within it, lines also go to that job's log, and start with its number on the console.
    """

    def __init__(self, root: Path, number: int) -> None:
        (folder := root / str(number)).mkdir(parents=True, exist_ok=True)
        super().__init__(folder / LOG_FILE, encoding="utf-8")
        self._logger, self._headed = (
            logging.getLogger("ngnn"),
            logging.Formatter(f"[{number}] %(message)s"),
        )

    def __enter__(self) -> None:
        for console in self._logger.handlers:
            console.setFormatter(self._headed)
        self._logger.addHandler(self)

    def __exit__(self, *exception: object) -> None:
        self._logger.removeHandler(self)
        for console in self._logger.handlers:
            console.setFormatter(None)


def runs_in_turn(hydra: HydraConf) -> bool:
    """Whether the launcher is the basic one. Any other shares out the machine itself."""
    return hydra.launcher._target_.endswith("BasicLauncher")


@contextmanager
def _in_launchers_worker(hydra: HydraConf, use_gpu: bool) -> Iterator[None]:
    if runs_in_turn(hydra):
        yield
        return
    workers.prepare(Path(hydra.sweep.dir), use_gpu)
    with shares.holding(shares.Share()):
        yield


def status(folder: Path) -> str | None:
    """RUNNING, DONE or why the job failed. None if it has not started."""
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
    """A line that a full disk does not take is dropped, where `logging` would print a traceback."""
    if not isinstance(sys.exception(), OSError):
        report(record)
