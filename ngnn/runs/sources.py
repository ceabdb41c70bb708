"""Hashes the user's own code that a config names, which is part of a run's identity."""

import hashlib
import sys

from ngnn.config.live_code import LiveCode
from ngnn.config.loaded_source import OURS, reachable, versions
from ngnn.settings.data import metric_function
from ngnn.settings.root import Config
from ngnn.settings.training import UPDATE_SECTIONS


def targets(config: Config) -> set[str]:
    """Return the dotted names of the task, parts and transforms that are not ngnn's own."""
    parts = (config.policy, config.gnn, config.aggregation, *config.dataset.transforms)
    names = {str(name) for name in (config.task, *(part.target for part in parts))}
    return {name for name in names if "." in name and name.partition(".")[0] != OURS}


def scoring_targets(config: Config) -> set[str]:
    """Return the dotted names of the user's loss and metric, which prediction does not need."""
    named = {"loss": config.loss.target, "dataset.metric": metric_function(config.dataset.metric)}
    return {name for key, name in named.items() if name and config.is_read(key)}


def update_targets(config: Config) -> set[str]:
    """Return the dotted names of the optimiser and the scheduler, unless they are torch's own."""
    named = {key: getattr(config, key).target for key in UPDATE_SECTIONS if config.is_read(key)}
    return {name for name in named.values() if name and not name.startswith("torch.")}


def digest(config: Config) -> str | None:
    """Hash the user's modules that the config names or that those import.

    A module counts as it was loaded, whatever its file holds now. Comments and layout do not
    count, and an installed library counts by its version. A class of a script or a notebook
    counts by its bytecode. Return None if the config names only ngnn's own classes.
    """
    return digest_of(targets(config))


def digest_of(named: set[str]) -> str | None:
    """Hash the code behind these dotted names, as `digest` does."""
    if not named:
        return None
    texts = {versions(name.partition(".")[0]) for name in named}
    for name in sorted(filter(is_in_script, named)):
        live = LiveCode("__main__")
        found: object = sys.modules["__main__"]
        for key in name.split(".")[1:]:
            found = getattr(found, key, None)
        texts.add(repr(live.describe(found)))
        named |= live.imports
    texts |= set(reachable(named))
    return hashlib.sha256(repr(sorted(texts)).encode()).hexdigest()[:12]


def is_in_script(target: str) -> bool:
    return target.startswith("__main__.")
