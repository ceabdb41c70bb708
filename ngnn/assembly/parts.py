"""The classes that a config names, and the settings that each one is given."""

import inspect
from dataclasses import fields
from typing import Any

import torch
from hydra.utils import get_class

from ngnn.bags import Policy, Whole
from ngnn.config.base import Pluggable
from ngnn.config.root import Config
from ngnn.errors import UserError
from ngnn.nn import BaseGNN, Scheme

AXES = ("policy", "gnn", "aggregation")
BASE_GNN_KEYS = frozenset(field.name for field in fields(BaseGNN))


def classes(config: Config) -> tuple[type[Policy], type[torch.nn.Module], type[Scheme]]:
    """The classes of the policy, the convolution and the scheme."""
    return (
        _locate("policy", config.policy.target, Policy),
        _locate("gnn", config.gnn.target, torch.nn.Module),
        _locate("aggregation", config.aggregation.target, Scheme),
    )


def foreign_targets(config: Config) -> list[str]:
    """The named classes that are not this package's public ones, found without importing them."""
    from ngnn import bags, nn

    ours = {f"{package.__name__}.{name}" for package in (bags, nn) for name in package.__all__}
    targets = [getattr(config, axis).target for axis in AXES]
    return [target for target in targets if target and target not in ours]


def parameters(cls: type) -> frozenset[str]:
    return frozenset(inspect.signature(cls).parameters)


def arguments_for(cls: type, section: Pluggable) -> dict[str, Any]:
    declared = section.model_dump(include=set(parameters(cls)) - {"name", "target"})
    return declared | (section.model_extra or {})


def is_plain(config: Config) -> bool:
    return issubclass(classes(config)[0], Whole)


def order(config: Config) -> int:
    return 1 if is_plain(config) else config.policy.order


def layout_of(config: Config) -> str:
    return config.policy.layout or classes(config)[2].layouts[0]


def subgraph_pool(config: Config) -> str:
    """A plain GNN's one subgraph is its graph."""
    settings = config.aggregation
    pool = settings.graph_pool if is_plain(config) else settings.subgraph_pool
    return "centre" if pool == "center" else pool


def _locate(axis: str, target: str | None, base: type) -> Any:
    try:
        cls = get_class(target or "")
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise UserError(f"{axis}._target_={target} is not a class that imports: {cause}") from None
    if not issubclass(cls, base):
        raise UserError(f"{axis}._target_={target} must be a subclass of {base.__name__}.")
    return cls
