"""Turns overrides into a validated config, with a short message for each kind of mistake."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import yaml
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ngnn.config import choices as parts
from ngnn.config import torch_classes
from ngnn.config.composer import Choices, Composer, defaults, parse, resolved, shipped
from ngnn.config.quoting import as_typed
from ngnn.errors import UnusedSettingError, UserError
from ngnn.runs import identity
from ngnn.settings.data import metric_function
from ngnn.settings.model import AXES
from ngnn.settings.root import Config, flatten, is_under, sections
from ngnn.settings.training import UPDATE_SECTIONS

# These describe the machine, so a script may pass them to every task.
ALWAYS_ACCEPTED = ("task", "device", "data_dir", "cache_dir", "wandb")
OFF_AT_ONE = ("policy.sample", "policy.order")
"""For these keys, the value that turns the feature off is 1."""
NEAR = 0.8
"""The `difflib` similarity from which an unknown key counts as a typo of a known one."""


def compose(overrides: Sequence[str], config_dir: str | None = None) -> Config:
    """Return the validated config for these command-line overrides."""
    composer = Composer(config_dir) if config_dir else shipped()
    overrides = list(map(as_typed, overrides))
    with explained(composer, overrides):
        composed, choices = composer.preview(overrides)
    config = validate(composed, choices)
    refuse_unused(overrides, [config])
    return config


def validate(composed: DictConfig, choices: Choices, sweep_job: bool = False) -> Config:
    """Check a composed config, and return it as a `Config` with all defaults filled in."""
    tree = plain_values(composed)
    tree |= {"experiment": choices.get("experiment"), "sweep_job": sweep_job}
    tree["table"]["name"] = choices.get("table")
    try:
        config = _to_config(tree)
        if not config.is_read("gnn.name"):  # the task builds no model, but may read some parts
            read = {key.partition(".")[0] for key in config.reads}
            return parts.completed(config, [axis for axis in AXES if axis in read])
        config = parts.completed(config)
    except ValidationError as error:
        raise UserError(_summary(error)) from None
    from ngnn.config.model_builder import ModelBuilder  # imports torch, which reports do not need

    try:
        ModelBuilder(config).check()
    except UserError as error:  # a PyG layer's TypeError names the keyword that it rejects
        cause = str(error.__context__)
        named = [key for key in config.gnn.model_extra or () if repr(key) in cause]
        hints = [suggestion(f"gnn.{key}", flatten(defaults())) for key in named]
        raise UserError("".join([str(error), *hints])) from None
    if config.is_read("optimizer") and (config.optimizer.target or config.schedule.target):
        from ngnn.engine.update_check import check_updates

        check_updates(config := torch_classes.completed(config))
    from ngnn.runs import sources

    _check_loss_and_metric(config)
    sources.digest_of(sources.scoring_targets(config))
    sources.digest_of(sources.update_targets(config))
    sources.digest(config)  # hash the user's source files now, before they can be edited
    return config


def _check_loss_and_metric(config: Config) -> None:
    """Import the user's loss and metric, so that a mistake shows before any data is read."""
    from ngnn.engine.losses import imported
    from ngnn.scoring.plugin_metric import PluginMetric

    if config.is_read("loss") and config.loss.target:
        imported("loss._target_", config.loss.target)
    if config.is_read("dataset.metric") and metric_function(config.dataset.metric):
        PluginMetric(str(config.dataset.metric))


def _to_config(tree: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        wrong = [detail["input"] for detail in error.errors()]
        for axis in AXES:  # if `${...}` copied the value from a part's key, report that key
            if any(v in wrong for k, v in tree[axis].items() if k not in parts.common_keys(axis)):
                parts.choice(axis, tree[axis].get("_target_")).complete(tree[axis])
        raise


def plain_values(composed: DictConfig) -> dict[str, Any]:
    """Return the config as plain dictionaries, with every `${...}` resolved.

    A typo such as `gnn.layrs` is reported here, so that the user need not wait for torch to load.
    """
    try:
        tree = resolved(composed, parts.defaults_of)
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    for axis in AXES:
        common = parts.common_keys(axis)
        for key in tree[axis].keys() - common.keys():
            close = difflib.get_close_matches(key, common, 1, NEAR)
            if close and tree[axis].get("_target_") in parts.shipped_targets(axis):
                raise UserError(
                    f"There is no setting {axis}.{key}. Did you mean {axis}.{close[0]}?"
                )
    for section in UPDATE_SECTIONS:
        if not tree[section].get("_target_"):
            for key in sorted(tree[section].keys() - defaults(sections()[section]).keys()):
                raise UserError(_unknown_key(f"{section}.{key}"))
    return tree


def with_defaults(composed: DictConfig) -> DictConfig:
    """Add the defaults of the chosen policy, GNN and scheme, to print the config unvalidated."""
    tree = plain_values(composed)
    for axis in AXES:
        chosen, others = parts.choice(axis, tree[axis].get("_target_")), parts.shipped_keys(axis)
        filled = parts.common_keys(axis) | chosen.defaults
        filled |= chosen.defaults_at(tree["dataset"]["level"], tree["policy"]["name"])
        for key in tree[axis].keys() - {*filled, *chosen.keys, *others}:
            if not chosen.takes_any:
                raise UserError(_unknown_key(f"{axis}.{key}"))
        # A key that belongs to other parts is shown only if a `${...}` refers to it.
        filled |= {
            k: v for k, v in others.items() if k not in filled and f"{axis}.{k}}}" in str(composed)
        }
        composed[axis] = filled | cast(dict, OmegaConf.to_container(composed[axis]))
    for section in UPDATE_SECTIONS:
        if not tree[section].get("_target_"):
            given = cast(dict, OmegaConf.to_container(composed[section]))
            composed[section] = defaults(sections()[section]) | given
    return composed


def refuse_unused(overrides: Sequence[str], configs: Sequence[Config]) -> None:
    """Raise an error if an override has no effect on any of the command's jobs."""
    typed = {o.key_or_group: o.input_line for o in map(parse, overrides)}
    for axis in AXES:
        if f"{axis}.name" in typed and f"{axis}._target_" not in typed:
            line = str(typed[f"{axis}.name"])
            raise UserError(f"{line} only renames the option; choose {line.replace('.name', '')}.")
    unused = {key: "" for key in typed if not is_under(key.replace("/", "."), ["hydra"])}
    harmless = {o.key_or_group for o in map(parse, overrides) if _turns_off(o)}
    for config in configs:
        unused = {k: why for k, why in unused.items() if not (k in harmless and config.is_read(k))}
        if not unused:
            return
        unused = {key: reason for key in unused if (reason := _why_unused(key, config))}
    if unused:
        lines = [f"{typed[key]} would have no effect: {reason}" for key, reason in unused.items()]
        raise UnusedSettingError("\n".join(f"{line.rstrip('.')}. Leave it out." for line in lines))


def _turns_off(override: Override) -> bool:
    """Return whether an override only turns off a feature, as `gnn.dropout=0` does.

    Such an override is accepted even if the model lacks the feature. `gnn.after=[]` does not
    count, because it removes steps that are there by default.
    """
    key, value = override.key_or_group, override.value()
    if key in OFF_AT_ONE:
        return value == 1
    if override.is_sweep_override() or override.is_delete() or value:
        return False
    section, _, name = key.partition(".")
    default = flatten(defaults()).get(key, True)
    if section in AXES and name not in parts.common_keys(section):
        default = parts.shipped_keys(section).get(name, True)
    return not default or key.endswith("dropout")


def _why_unused(key: str, config: Config) -> str | None:
    if is_under(key, ALWAYS_ACCEPTED) or config.task == "table":  # a table checks its own jobs
        return None
    if key == "preset":  # a preset has no section, and matters only to tasks that train
        key = "train.epochs"
    if not (config.is_read(key) or config.is_read(f"{key}.name")):  # `gnn=gcn` sets `gnn.name`
        return f"task={config.task} reads only {', '.join(config.reads)}"
    reasons = identity.unused(config)
    key = "gnn._target_" if key == "gnn" else key  # a user's scheme may build no layer
    return next((reason for unused, reason in reasons.items() if is_under(key, [unused])), None)


@contextmanager
def explained(composer: Composer, overrides: Sequence[str]) -> Iterator[None]:
    """Turn Hydra's errors about these overrides into short `UserError` messages."""
    try:
        _require_names(composer, overrides)
        yield
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read the argument {error.override!r}. Write key=value, a list as key=[a,b], "
            "and text with special characters as \"key='text'\"."
        ) from None
    except yaml.YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {error}") from None
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error) or str(error.__cause__)
        if misspelt := re.match(r"Could not override '([^']+)'", message):
            raise UserError(_unknown_key(misspelt[1], composer.groups)) from None
        reworded = _unknown_option(composer, overrides)
        raise UserError(reworded or message.partition("\nConfig search path")[0].strip()) from None


def _require_names(composer: Composer, overrides: Sequence[str]) -> None:
    """Reject `group=[a,b]`, for which Hydra would merge both options into one job."""
    for override in map(parse, overrides):
        group = override.key_or_group
        single = not (override.is_sweep_override() or override.is_delete())
        if group in composer.groups and single and not isinstance(override.value(), str):
            raise UserError(
                f"{override.input_line}: {group} takes the name of one option. "
                f"To run several, write --multirun {group}=a,b."
            )


def _unknown_option(composer: Composer, overrides: Sequence[str]) -> str | None:
    for override in map(parse, overrides):
        group, option = override.key_or_group, override.value()
        if override.is_sweep_override() or group not in [*composer.groups, "hydra/launcher"]:
            continue
        if option not in (options := composer.options(group)):
            hint = suggestion(str(option).lower(), options)
            return f"There is no {override.input_line}.{hint} The options: {', '.join(options)}."
    return None


def _unknown_key(key: str, groups: Collection[str] = ()) -> str:
    known = [*flatten(defaults()), *groups]
    section, near = key.partition(".")[0], difflib.get_close_matches(key, known, 1, NEAR)
    for axis in AXES:  # the parts take a second to import, so look only where it can help
        if section == axis or not (near or section in AXES):
            known += [f"{axis}.{name}" for name in parts.shipped_keys(axis)]
    same_ending = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else suggestion(key, known)
    return f"There is no setting {key}.{hint or ' `--cfg job` lists the settings.'}"


def suggestion(word: str, known: Collection[str]) -> str:
    """Return " Did you mean X?" for the closest known word, or "" if none is close."""
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _summary(error: ValidationError) -> str:
    """Return one line for each invalid key. Pydantic gives one for each member of a union."""
    lines: dict[str, str] = {}
    for detail in error.errors():
        depth = 2 if isinstance(defaults().get(str(detail["loc"][0])), dict) else 1
        whole = detail["type"] in ("extra_forbidden", "missing")
        key = ".".join(map(str, detail["loc"] if whole else detail["loc"][:depth]))
        lines.setdefault(key, _line(key, detail))
    return "\n".join(lines.values())


def _line(key: str, detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return _unknown_key(key)
    if detail["type"] == "value_error":
        return f"{key}: {detail['ctx']['error']}"
    if detail["type"] == "missing":
        return f"{key} is required."
    if detail["type"] == "list_type":
        return f"{key} must be a list, as in {key}=[{detail['input']}]."
    return f"{key}: {detail['msg']}, but got {detail['input']!r}."
