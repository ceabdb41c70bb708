"""Holds fixed the parts of a model that `train.freeze` names."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial

from torch import nn

from ngnn.errors import UserError
from ngnn.ops.norm import NORMS

BODY = "body"
"""The name that stands for everything but the head."""
HEADS = ("head", "side_head")


def freeze(model: nn.Module, parts: Sequence[str]) -> None:
    """Stop the parts' parameters from learning, and keep their batch norms in evaluation mode.

    A parameter without a gradient is skipped by torch's optimisers, weight decay included.

    Args:
        model: The model, which is changed in place.
        parts: The value of `train.freeze`.

    Raises:
        UserError: If a name matches nothing, or nothing is left to train.
    """
    if not parts:
        return
    frozen = matching(model, parts)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if name in frozen and parameter.requires_grad:
            vars(parameter.requires_grad_(False))["frozen"] = True
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UserError(f"train.freeze=[{','.join(parts)}] leaves nothing to train. Name less.")
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, NORMS) and f"{name}.running_mean" in frozen:
            # A hook would prevent fusing the norm. Unlike a lambda, a partial is deep-copied.
            vars(module.eval()).update(frozen=True, train=partial(_stay_in_evaluation, module))


def matching(model: nn.Module, parts: Sequence[str]) -> set[str]:
    """Return the entries of the model's `state_dict` that lie in these parts."""
    names, frozen = list(model.state_dict()), set[str]()
    for part in parts:
        if not (matched := {name for name in names if _matches(name, part)}):
            known = dict.fromkeys(".".join(name.split(".")[:-1][:3]) or name for name in names)
            raise UserError(
                f"train.freeze: {part} matches no part with weights. The parts are "
                f"{', '.join(known)}. A name also covers all that is inside it, and {BODY} is "
                "everything but the head."
            )
        frozen |= matched
    return frozen


def count_parameters(model: nn.Module) -> int:
    """Return the number of parameters that learn, or that would without `train.freeze`."""
    return sum(p.numel() for p in model.parameters() if p.requires_grad or hasattr(p, "frozen"))


def outermost(chosen: Collection[str], names: Iterable[str]) -> list[str]:
    """Return the fewest parts that cover the `chosen` entries, and no other of `names`."""
    mixed = {part for name in names if name not in chosen for part in _enclosing(name)}
    covering = (next(p for p in _enclosing(name) if p not in mixed) for name in sorted(chosen))
    return list(dict.fromkeys(covering))


def is_in_head(name: str) -> bool:
    return name.partition(".")[0] in HEADS


def _enclosing(name: str) -> list[str]:
    words = name.split(".")
    return [".".join(words[: count + 1]) for count in range(len(words))]


def _matches(name: str, part: str) -> bool:
    return not is_in_head(name) if part == BODY else fnmatchcase(f".{name}.", f"*.{part}.*")


def _stay_in_evaluation(norm: nn.Module, mode: bool = True) -> nn.Module:
    return norm
