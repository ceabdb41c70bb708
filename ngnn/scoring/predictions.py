"""Turns the outputs of an ensemble's models into the columns of a table of predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ngnn.data.dataset import Target

NamedColumns = list[tuple[str, list[Any]]]


def target_columns(target: Target, members: np.ndarray) -> NamedColumns:
    """Return one target's columns from `members`, of the shape `[models, examples(, classes)]`."""
    name = target.name
    if not target.classes:
        return [(name, target.mean(members).tolist()), (f"{name}_spread", _spread(members))]
    probability = softmax(members.mean(axis=0))
    best = probability.argmax(axis=1)
    columns: NamedColumns = [
        (name, [target.classes[number] for number in best]),
        (f"{name}_spread", _spread(softmax(members)[:, np.arange(len(best)), best])),
        *(
            (f"{name}_p_{c}", p.tolist())
            for c, p in zip(target.classes, probability.T, strict=True)
        ),
    ]
    if len(target.classes) == 2:
        columns.append((f"{name}_positive_{target.classes[-1]}", probability[:, -1].tolist()))
    return columns


def softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def _spread(members: np.ndarray) -> list[Any]:
    """Return the sample standard deviation over the models, or Nones if there is only one."""
    return members.std(axis=0, ddof=1).tolist() if len(members) > 1 else [None] * members.shape[1]


def with_unique_names(taken: set[str], prefix: str, columns: NamedColumns) -> Iterator[tuple]:
    """Yield the columns, prefixing each name until it is not in `taken`, and add it to `taken`."""
    for name, cells in columns:
        while name in taken:
            name = prefix + name
        taken.add(name)
        yield name, cells
