"""What makes two runs the same run: their data, and the settings that affect their numbers."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from ngnn.config.root import RUNS, Config, flatten, is_under, sections

WITHOUT_EFFECT_ON_NUMBERS = (
    "brec.pairs",
    "budget",
    "cache_dir",
    "checkpoint",
    "data_dir",
    "dataset.path",
    "device",
    "engine.memory_gb",
    "experiment",
    "output_dir",
    "split.only",
    "train.checkpoint_seconds",
    "wandb",
)


def unused(config: Config) -> dict[str, str]:
    """The dotted keys that the task would read but that have no effect, each with the reason."""
    reasons = {
        f"{section}.{key}": reason
        for section in sections()
        if config.is_read(section)
        for key, reason in getattr(config, section).unused().items()
    }
    if config.is_read("gnn.name"):
        from ngnn import assembly  # imports torch, which reports do without

        reasons |= assembly.unused(config)
    return reasons


def settings(config: Config) -> dict[str, Any]:
    """The settings that affect the numbers, as JSON values by dotted key."""
    ignored = [*WITHOUT_EFFECT_ON_NUMBERS, *unused(config)]
    values = flatten(config.model_dump(mode="json", by_alias=True))
    return {
        key: value
        for key, value in values.items()
        if config.is_read(key) and not is_under(key, ignored)
    }


def run_id(config: Config, fingerprint: str) -> str:
    """Defaults are left out of the hash, so that a key added later keeps the ids of old runs."""
    changed = flatten(config.model_dump(by_alias=True, exclude_defaults=True))
    own = {key: value for key, value in settings(config).items() if key in changed}
    text = json.dumps([config.task, fingerprint, own], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def run_name(config: Config) -> str:
    """The readable start of a run folder's name, such as `mutag-ego-gin-nested-seed0`."""
    axes = ["dataset", "policy", "gnn", "aggregation"]
    words = [] if config.task == "train" else [config.task]
    words += [getattr(config, axis).name for axis in axes if config.is_read(f"{axis}.name")]
    words += [f"seed{config.seed}"] if config.is_read("seed") else []
    return re.sub(r"[^\w-]", "_", "-".join(words))


def run_folder(config: Config, fingerprint: str) -> Path:
    if config.output_dir and not config.sweep_job:
        return config.output_dir
    return (config.output_dir or RUNS) / f"{run_name(config)}-{run_id(config, fingerprint)}"
