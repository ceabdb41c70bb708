"""The command `ngnn`, which `train.py` also runs."""

import argparse
import atexit
import gc
import io
import logging
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ngnn.config.composer import (
    CONFIG_MODULE,
    CONFIG_NAME,
    HYDRA_VERSION_BASE,
    Composer,
    parse,
    without_hydra,
)
from ngnn.config.quoting import as_typed
from ngnn.errors import UserError
from ngnn.launch import checks, disk_failures, job, sweep

EXIT_INTERRUPTED = 130
_IN_PARAMS = re.compile(r"""^\+*hydra\.sweeper\.params\.([^=]+)=(['"]?)(.*)\2$""")

log = logging.getLogger(__name__)


def main() -> None:
    """Run the command in `sys.argv`. Print a `UserError` as a message, without a traceback."""
    atexit.register(gc.freeze)  # spares the exit several collections over all of torch's objects
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe may not be able to encode δ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with job.log_to_console(), disk_failures.explained():
            _run()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise SystemExit(EXIT_INTERRUPTED) from None


def _print_config(composed: DictConfig, resolve: bool, package: str | None) -> None:
    """Print the config for `--cfg job`, without validating its values."""
    shown = checks.with_defaults(without_hydra(composed))
    if package and package != "_global_":
        if (shown := OmegaConf.select(shown, package)) is None:
            raise UserError(f"--package: nothing is set at {package}.")
        if not OmegaConf.is_config(shown):
            print(shown)
            return
        print(f"# @package {package}")
    print(OmegaConf.to_yaml(shown, resolve=resolve), end="")


def _print_help(composer: Composer) -> None:
    """Print `--help`. Hydra's own version takes two seconds to list the options."""
    lines = [f"{group}: {', '.join(composer.options(group))}" for group in composer.groups]
    groups = "".join(f"{textwrap.fill(line, 100, subsequent_indent='  ')}\n" for line in lines)
    print(composer.load([]).hydra.help.template.replace("$APP_CONFIG_GROUPS", groups), end="")


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which otherwise takes a fifth of the time to import torch."""
    imported = "torch" in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if not imported and "torch" in sys.modules:
            gc.freeze()
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    """Build a parser for the Hydra flags that this module handles itself."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    command = parser.add_mutually_exclusive_group()
    command.add_argument("--run", "-r", action="store_true")
    command.add_argument("--multirun", "-m", action="store_true")
    command.add_argument("--cfg", "-c")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--package", "-p")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--config-name", "-cn", default=CONFIG_NAME)
    parser.add_argument("--config-path", "-cp", "--experimental-rerun", dest="unsupported")
    return parser


def _multirun(composer: Composer, overrides: Sequence[str]) -> None:
    # Rewrite `hydra.sweeper.params.KEY=a,b` as `KEY=a,b`. Hydra would read the former as a sweep
    # over its own settings.
    overrides = [_IN_PARAMS.sub(r"\1=\3", override) for override in overrides]
    with checks.explained(composer, overrides):
        master = composer.load(overrides, RunMode.MULTIRUN)
    if master.hydra.sweeper._target_ == "ngnn.tuning":
        from ngnn.tuning import study  # imports Optuna and torch

        HydraConfig.instance().set_config(master)
        study.run(composer, master, sweep.split_overrides(overrides)[0])
    else:
        sweep.multirun(composer, master.hydra.sweeper, overrides)


def _run() -> None:
    flags, other_flags = _parser().parse_known_intermixed_args()
    if flags.unsupported:
        raise UserError("Add config files with --config-dir, and resume by repeating a command.")
    composer = Composer(flags.config_dir, flags.config_name)
    if flags.help:
        with checks.explained(composer, []), suppress(BrokenPipeError):  # `ngnn --help | head`
            _print_help(composer)
        return
    if other_flags or flags.cfg not in (None, "job"):
        # Hydra handles these flags itself, and starts no job.
        by_hydra = hydra.main(f"pkg://{CONFIG_MODULE}", CONFIG_NAME, HYDRA_VERSION_BASE)
        with suppress(BrokenPipeError):
            by_hydra(job.run_in_sweep)()
        return

    overrides = list(map(as_typed, flags.overrides))
    if flags.cfg:
        with checks.explained(composer, overrides), suppress(BrokenPipeError):
            whole = composer.load(overrides)
            HydraConfig.instance().set_config(whole)
            _print_config(whole, flags.resolve, flags.package)
        return
    with _gc_paused(), checks.explained(composer, overrides):
        # With task=table, an override such as seed=0,1 is passed on to the table's jobs.
        swept = [o for o in overrides if "task=table" in overrides and parse(o).is_sweep_override()]
        single = [override for override in overrides if override not in swept]
        many = flags.multirun or "hydra/sweeper=optuna" in overrides
        composed = None if many else composer.load(single)
    if composed is None or composed.hydra.mode == RunMode.MULTIRUN:
        _multirun(composer, overrides)
        return
    composed.hydra.overrides.task.extend(swept)
    HydraConfig.instance().set_config(composed)
    with _gc_paused():
        config = checks.validate(without_hydra(composed), composed.hydra.runtime.choices)
    checks.refuse_unused(overrides, [config])
    _, for_hydra = sweep.split_overrides(overrides)
    if set(for_hydra) - {"hydra.mode=RUN"} and config.task != "table":
        log.warning("Without --multirun, %s is ignored; see output_dir.", " ".join(for_hydra))
    job.run_task(config)
