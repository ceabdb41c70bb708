"""From the outputs of many models to one table of predictions."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data.dataset import NewGraphs, Target
from ngnn.data.text import inert
from ngnn.files import atomic
from ngnn.training.objective import Objective

Columns = list[tuple[str, list[Any]]]


def answers(objective: Objective, outputs: np.ndarray) -> list[np.ndarray]:
    """For each target, `[graphs, classes]` logits or `[graphs]` values in the user's units."""
    if objective.targets[0].classes:
        return objective.logits(outputs)
    return list(objective.values(outputs).T)


def target_columns(target: Target, members: np.ndarray) -> Columns:
    """A target's columns, from the stacked answers of the ensemble's members."""
    name = target.name
    if not target.classes:
        return [(name, members.mean(axis=0).tolist()), (f"{name}_spread", _spread(members))]
    probability = _softmax(members.mean(axis=0))
    best = probability.argmax(axis=1)
    columns: Columns = [
        (name, [target.classes[number] for number in best]),
        (f"{name}_spread", _spread(_softmax(members)[:, np.arange(len(best)), best])),
        *(
            (f"{name}_p_{c}", p.tolist())
            for c, p in zip(target.classes, probability.T, strict=True)
        ),
    ]
    if len(target.classes) == 2:
        columns.append((f"{name}_positive_{target.classes[-1]}", probability[:, -1].tolist()))
    return columns


def write_table(path: Path, new: NewGraphs, columns: Columns, unseen: Mapping[int, str]) -> None:
    """One row for each input row. `columns` has one entry for each graph; `unseen` goes by row."""
    names, values = zip(*columns, strict=True)
    cells = dict(zip(new.rows.tolist(), zip(*values, strict=True), strict=True))
    headers, empty = ["input", *names, "problem", "unseen"], [""] * len(names)
    for other in new.other_columns:
        name = other.name
        while name in headers:
            name = f"input_{name}"
        headers.append(name)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_printable(headers))
        for row, identifier in enumerate(new.identifiers):
            remarks = new.problems.get(row, ""), unseen.get(row, "")
            others = (other.cells[row] for other in new.other_columns)
            writer.writerow(_printable([identifier, *cells.get(row, empty), *remarks, *others]))


def _softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def _spread(members: np.ndarray) -> list[Any]:
    """The sample standard deviation. A single model has none."""
    return members.std(axis=0, ddof=1).tolist() if len(members) > 1 else [""] * members.shape[1]


def _printable(cells: Iterable[str | float]) -> list[str]:
    return [inert(cell) if isinstance(cell, str) else f"{cell:.9g}" for cell in cells]
