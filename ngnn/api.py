"""The Python entry points, `ngnn.train` and `ngnn.load`."""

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


def load(
    run: str | PathLike[str] | Sequence[str | PathLike[str]], device: str = "auto", **settings: Any
) -> Predictor | LinkPredictor:
    """Load the trained models of a finished run, to predict on new data.

    Args:
        run: The run's folder, or a list of folders whose predictions are averaged.
        device: `"cpu"`, `"cuda"`, or `"auto"` to use a GPU if there is one.
        **settings: Keys of the config's `predict` section, such as `coverage=0.8`.

    Returns:
        A `LinkPredictor` if the run was trained on links, and otherwise a `Predictor`.
    """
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
    """Train a model, as the command `ngnn` does.

    Args:
        overrides: Command-line overrides, as a list or as one string such as
            `"dataset=csl train.epochs=5"`.
        config_dir: A folder with your own config files, like `--config-dir`.

    Returns:
        The run's record, which holds its settings and the scores of each fold.
    """
    from ngnn.launch import checks, disk_failures
    from ngnn.launch.job import log_to_console
    from ngnn.tasks.train import trained

    lines = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    config = checks.compose(lines, config_dir)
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
