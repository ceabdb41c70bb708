"""Derives a run's id and folder from its data, its settings and the user's own code."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ngnn.config.choices import shipped_targets
from ngnn.runs import sources
from ngnn.settings.data import RELATIVE_ERROR
from ngnn.settings.loss import VALUE_LOSSES
from ngnn.settings.model import AXES
from ngnn.settings.root import RUNS, Config, flatten, is_under, sections
from ngnn.settings.training import UPDATE_SECTIONS

if TYPE_CHECKING:
    from ngnn.data import Dataset

REVISION = 1
"""Increase this when a change to ngnn alters the results of the same settings and data."""
WITHOUT_EFFECT_ON_NUMBERS = (
    "brec.pairs",
    "budget",
    "cache_dir",
    "checkpoint",
    "data_dir",
    "dataset.baseline",
    "dataset.bipartite",
    "dataset.ends",
    "dataset.header",
    "dataset.non_edges",
    "dataset.nodes",
    "dataset.path",
    "dataset.scale",
    "dataset.sheet",
    "device",
    "engine.compile",
    "engine.memory_gb",
    "engine.release_mb",
    "engine.replay",
    "engine.resident",
    "engine.workers",
    "experiment",
    "output_dir",
    "split.only",
    "train.at_a_time",
    "train.checkpoint_seconds",
    "wandb",
)


def unused(config: Config) -> dict[str, str]:
    """Return the config keys that have no effect on this run, each with the reason."""
    reasons = {
        f"{section}.{key}": reason
        for section in sections()
        if config.is_read(section)
        for key, reason in getattr(config, section).unused().items()
    }
    if config.dataset.level == "link":
        reasons = {key: why for key, why in reasons.items() if not key.startswith("split.")}
        reasons["split.validation"] = "links are split at random or as given, never into folds"
        if config.split.kind == "given":
            fixed = ["split.folds", "split.test_fraction"]
            reasons |= dict.fromkeys(fixed, "split.kind=given is one fixed split")
    if config.loss.target or config.loss.name in VALUE_LOSSES:
        reasons["train.regression_loss"] = "the loss group chooses the loss"
    if config.is_read("gnn.name"):
        from ngnn.config.model_builder import ModelBuilder  # imports torch, which is slow

        reasons |= ModelBuilder(config).unused()
    return reasons


def settings(config: Config) -> dict[str, Any]:
    """Return the settings that affect the run's results, as JSON values by dotted key."""
    ignored = [*WITHOUT_EFFECT_ON_NUMBERS, *unused(config)]
    # Some stored runs predate dataset.level and split.kind for links. Their ids must not change.
    if config.dataset.level == "graph":
        ignored.append("dataset.level")
    if config.dataset.level == "link" and config.split.kind == "auto":
        ignored.append("split.kind")
    if config.dataset.parent:  # its effect is already in the data's fingerprint
        ignored.append("dataset.parent")
    values = flatten(config.model_dump(mode="json", by_alias=True))
    used = {
        key: value
        for key, value in values.items()
        if config.is_read(key) and not is_under(key, ignored)
    }
    # `canonical` drops None and []. For a user's own class they may differ from the default, so
    # they are kept as strings.
    for axis in AXES:
        if (part := getattr(config, axis)).target not in shipped_targets(axis):
            own = {f"{axis}.{key}" for key in part.model_extra or ()} & used.keys()
            used |= {key: json.dumps(used[key]) for key in own if used[key] in (None, [])}
    used = _with_loss(used, config)
    if used.get("gnn.parameters") and config.encoder.width == config.gnn.width:
        used["encoder.width"] = "${gnn.width}"  # the fitted width depends on the data
    if used.get("split.kind") == "scaffold":  # release 0.2.0 made other scaffold folds
        used["split.scaffolds"] = "without stereochemistry"
    used |= {"code.revision": REVISION, "code.source": sources.digest(config)}
    if used.get("train.freeze"):
        used["train.freeze"] = sorted(set(used["train.freeze"]))
    if used.get("train.init"):  # the source counts by its weights, not by its path
        from ngnn.runs import init_source  # imports torch, which is slow

        used["train.init"] = init_source.digest(
            config,
            lambda there: canonical({**there, "train.init": config.train.init}) == canonical(used),
        )
    return used


def _with_loss(used: dict[str, Any], config: Config) -> dict[str, Any]:
    """Give each loss one spelling, that of earlier releases if they had it, and add its code."""
    used = {k: v for k, v in used.items() if not (k.startswith("loss.") and v is None)}
    if used.get("loss.name") in ("l1", "mse"):
        used["train.regression_loss"] = used.pop("loss.name")
    elif used.get("loss.name") in ("auto", "cross_entropy"):
        del used["loss.name"]
    if used.get("loss._target_"):  # None or [] may differ from the argument's default
        empty = {key: value for key, value in config.loss.arguments.items() if value in (None, [])}
        used |= {f"loss.{key}": json.dumps(value) for key, value in empty.items()}
    if code := sources.digest_of(sources.scoring_targets(config)):
        used["code.scoring"] = code
    for section in UPDATE_SECTIONS:  # here too, None or [] may differ from a default
        if used.get(f"{section}._target_"):
            own = {f"{section}.{key}" for key in getattr(config, section).model_extra}
            used |= {key: json.dumps(used[key]) for key in own if used[key] in (None, [])}
    if code := sources.digest_of(sources.update_targets(config)):
        used["code.updates"] = code
    return used


def canonical(settings: Mapping[str, Any]) -> str:
    """Return a string that is equal for equal settings.

    Keys whose value is None or [] are left out, so a new key with that default changes no run's id.
    """
    given = {key: value for key, value in settings.items() if value not in (None, [])}
    return json.dumps(given, sort_keys=True)


def data_key(config: Config, dataset: Dataset) -> str:
    """Return what identifies the data in the id of this config's run.

    The fingerprint covers the numbers. A model of a user's data also depends on the names of the
    columns and categories, since it reads new data by them.
    """
    from ngnn.data import loading  # imports NumPy, which --help does not need

    names = dataset.encoding.feature_names() if dataset.encoding else {}
    if dataset.metric == RELATIVE_ERROR:  # release 0.2.0 divided by the error of the mean
        names["relative_to"] = "median"
    if config.task == "train" and names and loading.is_own(config.dataset):
        return dataset.fingerprint + json.dumps(names)
    return dataset.fingerprint


def run_id(config: Config, fingerprint: str) -> str:
    """Return a hash of the task, the settings and `fingerprint`, which is as in `run_folder`."""
    text = json.dumps([config.task, fingerprint, canonical(settings(config))])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    """Describe how a stored run's settings (`there`) differ from this job's (`here`)."""
    changed = [
        "your own classes' code has changed"
        if key == "code.source"
        else "the code of your loss or metric has changed"
        if key == "code.scoring"
        else "your own optimiser's or scheduler's code has changed"
        if key == "code.updates"
        else f"{key} is {there.get(key)} there and {here.get(key)} here"
        for key in sorted(
            {*there, *here}, key=lambda key: (key not in there or key not in here, key)
        )
        if canonical({key: there.get(key)}) != canonical({key: here.get(key)})
    ]
    return "; ".join(changed[:5])


def run_name(config: Config) -> str:
    """Return the readable start of a run folder's name, such as `mutag-ego-gin-nested-seed0`."""
    axes = ["dataset", "policy", "gnn", "aggregation"]
    words = [] if config.task == "train" else [config.task]
    words += [getattr(config, axis).name for axis in axes if config.is_read(f"{axis}.name")]
    words += [f"seed{config.seed}"] if config.is_read("seed") else []
    return re.sub(r"[^\w-]", "_", "-".join(words))


def run_folder(config: Config, fingerprint: str) -> Path:
    """Return the folder that a run writes to, without creating it.

    Args:
        config: The run's validated config.
        fingerprint: What identifies the task's input, or `""` if it reads none. For training, this
            is `data_key(config, dataset)`.

    Returns:
        `output_dir`, if a single run was given one. Otherwise a folder inside `output_dir` or
        `runs/`, whose name ends with a hash of the settings and the data.
    """
    if config.output_dir and not config.sweep_job:
        return config.output_dir
    return (config.output_dir or RUNS) / f"{run_name(config)}-{run_id(config, fingerprint)}"
