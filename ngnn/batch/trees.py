"""Visiting the leaves of a batch, which is a tree of dataclasses, tuples and dicts."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")


def mapped(tree: T, change: Callable[[Any], Any]) -> T:
    """Return a copy with `change` applied to each leaf. A repeated object is changed only once."""
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if node is not None and id(node) not in done:
            if type(node) is tuple:
                done[id(node)] = tuple(map(visit, node))
            elif isinstance(node, dict):
                done[id(node)] = {key: visit(value) for key, value in node.items()}
            elif is_dataclass(node):
                done[id(node)] = type(node)(*map(visit, vars(node).values()))  # type: ignore[misc]
            else:
                done[id(node)] = change(node)
        return done.get(id(node))

    return visit(tree)


def tensors(tree: object) -> list[Tensor]:
    leaves: list[Any] = []
    mapped(tree, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
