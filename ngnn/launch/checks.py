"""From a composed config to a valid one, with a short message for each kind of mistake."""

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
from ngnn.config.composer import Choices, Composer, defaults, parse, resolved
from ngnn.errors import UserError
from ngnn.runs import identity
from ngnn.settings.model import AXES
from ngnn.settings.root import Config, flatten, is_under

# These describe the machine, so a script may pass them to every task.
ALWAYS_ACCEPTED = ("task", "device", "data_dir", "cache_dir", "wandb")
WHOLE_BAG_ONCE = ("policy.sample", "policy.order")
"""At 1, these ask for nothing."""
NEAR = 0.8


def validate(composed: DictConfig, choices: Choices, sweep_job: bool = False) -> Config:
    tree = plain_values(composed)
    tree |= {"experiment": choices.get("experiment"), "sweep_job": sweep_job}
    tree["table"]["name"] = choices.get("table")
    try:
        config = _typed(tree)
        if not config.is_read("gnn.name"):  # it builds no model, but may read some of the parts
            read = {key.partition(".")[0] for key in config.reads}
            return parts.completed(config, [axis for axis in AXES if axis in read])
        config = parts.completed(config)
    except ValidationError as error:
        raise UserError(_summary(error)) from None
    from ngnn.config.model_builder import ModelBuilder  # imports torch, which reports do without

    try:
        ModelBuilder(config).check()
    except UserError as error:  # a PyG layer names the keyword that it does not take
        named = [key for key in config.gnn.model_extra or () if repr(key) in str(error)]
        hints = [suggestion(f"gnn.{key}", flatten(defaults())) for key in named]
        raise UserError("".join([str(error), *hints])) from None
    from ngnn.runs import sources

    sources.digest(config)  # reads the files of the parts right after their import
    return config


def _typed(tree: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        wrong = [detail["input"] for detail in error.errors()]
        for axis in AXES:  # the value may have come by `${...}` from a part's own key
            if any(v in wrong for k, v in tree[axis].items() if k not in parts.common_keys(axis)):
                parts.choice(axis, tree[axis].get("_target_")).complete(tree[axis])
        raise


def plain_values(composed: DictConfig) -> dict[str, Any]:
    """With `${...}` resolved. A near miss of a common key is refused without waiting for torch."""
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
    return tree


def with_defaults(composed: DictConfig) -> DictConfig:
    """For showing: with the keys of the chosen parts, whether or not the values are valid."""
    tree = plain_values(composed)
    for axis in AXES:
        chosen, others = parts.choice(axis, tree[axis].get("_target_")), parts.shipped_keys(axis)
        filled = parts.common_keys(axis) | chosen.defaults
        filled |= chosen.defaults_at(tree["dataset"]["level"], tree["policy"]["name"])
        for key in tree[axis].keys() - {*filled, *chosen.keys, *others}:
            if not chosen.takes_any:
                raise UserError(_unknown_key(f"{axis}.{key}"))
        # A key for other parts shows only if `${...}` needs it.
        filled |= {
            k: v for k, v in others.items() if k not in filled and f"{axis}.{k}}}" in str(composed)
        }
        composed[axis] = filled | cast(dict, OmegaConf.to_container(composed[axis]))
    return composed


def refuse_unused(overrides: Sequence[str], configs: Sequence[Config]) -> None:
    """Refuse a typed setting that has no effect on any of the command's jobs."""
    typed = {o.key_or_group: o.input_line for o in map(parse, overrides)}
    for axis in AXES:
        if f"{axis}.name" in typed and f"{axis}._target_" not in typed:
            line = str(typed[f"{axis}.name"])
            raise UserError(f"{line} only renames the option; choose {line.replace('.name', '')}.")
    idle = {key: "" for key in typed if not is_under(key.replace("/", "."), ["hydra"])}
    harmless = {o.key_or_group for o in map(parse, overrides) if _asks_for_nothing(o)}
    for config in configs:
        idle = {k: why for k, why in idle.items() if not (k in harmless and config.is_read(k))}
        if not idle:
            return
        idle = {key: reason for key in idle if (reason := _why_unused(key, config))}
    if idle:
        lines = [f"{typed[key]} would have no effect: {reason}" for key, reason in idle.items()]
        raise UserError("\n".join(f"{line.rstrip('.')}. Leave it out." for line in lines))


def _asks_for_nothing(override: Override) -> bool:
    """Such as `gnn.dropout=0`, which a model without dropout does as told.

    `gnn.after=[]` does ask for something: to go without what is usually there.
    """
    key, value = override.key_or_group, override.value()
    if key in WHOLE_BAG_ONCE:
        return value == 1
    if override.is_sweep_override() or override.is_delete() or value:
        return False
    section, _, name = key.partition(".")
    usual = flatten(defaults()).get(key, True)
    if section in AXES and name not in parts.common_keys(section):
        usual = parts.shipped_keys(section).get(name, True)
    return not usual or key.endswith("dropout")


def _why_unused(key: str, config: Config) -> str | None:
    if is_under(key, ALWAYS_ACCEPTED) or config.task == "table":  # a table checks its own jobs
        return None
    if key == "preset":  # it has no section, but sets keys of the model and its training
        key = "train.epochs"
    if not (config.is_read(key) or config.is_read(f"{key}.name")):  # an option sets a name
        return f"task={config.task} reads only {', '.join(config.reads)}"
    reasons = identity.unused(config)
    key = "gnn._target_" if key == "gnn" else key  # a user's scheme may build no layer
    return next((reason for idle, reason in reasons.items() if is_under(key, [idle])), None)


@contextmanager
def explained(composer: Composer, overrides: Sequence[str]) -> Iterator[None]:
    """Reword Hydra's refusal of these overrides."""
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
    """Hydra would merge a list of options into one job."""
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
    for axis in AXES:  # only where they can help, since the parts take a second to import
        if section == axis or not (near or section in AXES):
            known += [f"{axis}.{name}" for name in parts.shipped_keys(axis)]
    same_ending = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else suggestion(key, known)
    return f"There is no setting {key}.{hint or ' `--cfg job` lists the settings.'}"


def suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _summary(error: ValidationError) -> str:
    """One line for each key. A value that fits no member of a union has several complaints."""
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
