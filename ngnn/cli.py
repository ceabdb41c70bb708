"""The command `ngnn`, which `train.py` also runs."""

import errno
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from ngnn.config.composer import (
    CONFIG_NAME,
    CONFIG_PATH,
    HYDRA_VERSION_BASE,
    Composer,
    parse,
    shipped,
)
from ngnn.config.root import Config
from ngnn.errors import UserError
from ngnn.launch import checks, job, sweep

EXIT_INTERRUPTED = 130
USERS_TO_MEND = {
    errno.EACCES,
    errno.EDQUOT,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENOSPC,
    errno.ENOTDIR,
    errno.EROFS,
}

log = logging.getLogger(__name__)


def main() -> None:
    try:
        with job.log_to_console():
            _run()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except OSError as error:
        if error.errno not in USERS_TO_MEND:
            raise
        print(f"error: Cannot use {error.filename or 'a file'}: {error.strerror}.", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("Interrupted. The same command carries on from here.", file=sys.stderr)
        raise SystemExit(EXIT_INTERRUPTED) from None


def compose(overrides: Sequence[str], config_dir: str | None = None) -> Config:
    """The checked config that these command-line overrides give."""
    composer = Composer(config_dir) if config_dir else shipped()
    with checks.explained(composer, overrides):
        composed, choices = composer.preview(overrides)
    config = checks.validate(composed, choices)
    checks.refuse_unused(overrides, [config])
    return config


def _run() -> None:
    flags = get_args_parser().parse_intermixed_args()
    if flags.config_path or flags.experimental_rerun:
        raise UserError("Add config files with --config-dir, and resume by repeating a command.")
    composer = Composer(flags.config_dir, flags.config_name or CONFIG_NAME)
    if flags.help or flags.hydra_help or flags.cfg or flags.info or flags.shell_completion:
        # Hydra answers these itself, and calls nothing.
        with suppress(BrokenPipeError):  # as from `ngnn --help | head`
            hydra.main(CONFIG_PATH, CONFIG_NAME, HYDRA_VERSION_BASE)(job.run_in_sweep)()
        return

    overrides = flags.overrides
    with checks.explained(composer, overrides):
        # A table hands its sweeps on to its jobs.
        swept = [o for o in overrides if "task=table" in overrides and parse(o).is_sweep_override()]
        single = [override for override in overrides if override not in swept]
        composed = None if flags.multirun else composer.load(single)
    if composed is None or composed.hydra.mode == RunMode.MULTIRUN:
        sweep.multirun(composer, overrides)
        return
    composed.hydra.overrides.task.extend(swept)
    HydraConfig.instance().set_config(composed)
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    config = checks.validate(own, composed.hydra.runtime.choices)
    checks.refuse_unused(overrides, [config])
    _, for_hydra = sweep.split_overrides(overrides)
    if for_hydra and config.task != "table":
        log.warning("Without --multirun, %s is ignored; see output_dir.", " ".join(for_hydra))
    job.run_task(config)
