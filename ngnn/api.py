"""`ngnn.load` and `ngnn.train`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ngnn.errors import UserError
from ngnn.settings.root import Config

if TYPE_CHECKING:
    from ngnn.prediction.missing_links import LinkPredictor
    from ngnn.prediction.predictor import Predictor
    from ngnn.runs.records import Record

Folder = str | PathLike[str]


def load(
    run: Folder | Sequence[Folder], device: str = "auto", **settings: Any
) -> Predictor | LinkPredictor:
    """The models of a run's folder, or of several. `settings` are the keys of `predict`."""
    from ngnn.prediction.missing_links import LinkPredictor
    from ngnn.prediction.predictor import Predictor
    from ngnn.prediction.saved_run import open_runs

    folders = [run] if isinstance(run, str | PathLike) else list(run)
    given = {"task": "predict", "checkpoint": folders, "device": device, "predict": settings}
    try:
        config = Config.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = next(part for part in first["loc"] if part != "predict")
        raise UserError(f"ngnn.load: {key}={first['input']!r}: {first['msg']}.") from None
    runs = open_runs(config)
    return LinkPredictor(runs) if runs[0].config.dataset.level == "link" else Predictor(runs)


def train(overrides: str | Sequence[str] = (), config_dir: str | None = None) -> Record:
    """Train as the command line does with these overrides, and return the run's record."""
    from ngnn import cli
    from ngnn.launch import disk_failures
    from ngnn.launch.job import log_to_console
    from ngnn.tasks.train import trained

    lines = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    config = cli.compose(lines, config_dir)
    if config.task != "train":
        raise UserError(f"ngnn.train only trains. Run task={config.task} from the command line.")
    with log_to_console(), disk_failures.explained(config), _script_hidden(config):
        return trained(config).finished_record()


@contextmanager
def _script_hidden(config: Config) -> Iterator[None]:
    """Hide the caller's script, which a spawned worker would otherwise run again."""
    script = sys.modules["__main__"]
    if "__main__." not in config.model_dump_json():
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script
