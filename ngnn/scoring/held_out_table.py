"""Writes `held_out.csv`: a run's held-out predictions, with one row for each example."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data import censoring
from ngnn.data.dataset import Dataset, Split, Target
from ngnn.data.tabular.text import csv_cell
from ngnn.files import csv_writer
from ngnn.runs.held_out import HeldOutAnswers
from ngnn.scoring.predictions import NamedColumns, softmax, with_unique_names

PARTS = ("train", "valid", "test")
ROWS_AT_A_TIME = 4096
Cells = Iterator[tuple[str, list[Any]]]


def write(
    path: Path, dataset: Dataset, splits: Sequence[Split], folds: Mapping[int, HeldOutAnswers]
) -> None:
    """Write each example once, in the fold that tested it, or else validated or trained on it."""
    fold_of, part_of = np.full((2, len(dataset.y)), -1)
    for number, part in enumerate(PARTS):
        for fold in sorted(folds, reverse=True):
            ids = getattr(splits[fold], part)
            fold_of[ids], part_of[ids] = fold, number
    with csv_writer(path) as writer:
        for block, ids in enumerate(ragged.batched(np.flatnonzero(fold_of >= 0), ROWS_AT_A_TIME)):
            columns = [
                *_identifiers(dataset, ids),
                ("fold", fold_of[ids].tolist()),
                ("part", [PARTS[number] for number in part_of[ids]]),
                *_labels(dataset, ids, _answers(ids, fold_of[ids], folds)),
            ]
            columns += with_unique_names(set(dict(columns)), "input_", _users_columns(dataset, ids))
            names, cells = zip(*columns, strict=True)
            if block == 0:
                writer.writerow(map(csv_cell, names))
            writer.writerows(map(csv_cell, row) for row in zip(*cells, strict=True))


def _identifiers(dataset: Dataset, ids: np.ndarray) -> Cells:
    yield "row", ((ids if dataset.rows is None else dataset.rows[ids]) + 1).tolist()
    ptr, of_nodes, of_graphs = dataset.graphs.node_ptr, dataset.node_names, dataset.graph_names
    if dataset.level == "node":
        graph = np.searchsorted(ptr, ids, side="right") - 1
        yield "input", list(map(str, ids - ptr[graph] if of_nodes is None else of_nodes[ids]))
        if of_graphs is not None or len(dataset.graphs) > 1:
            yield "graph", (graph if of_graphs is None else of_graphs[graph]).tolist()
    elif of_graphs is not None:
        yield "input", of_graphs[ids].tolist()
    elif dataset.smiles is not None:
        yield "input", [str(dataset.smiles[i]) for i in ids]


def _answers(
    ids: np.ndarray, fold_of: np.ndarray, folds: Mapping[int, HeldOutAnswers]
) -> list[np.ndarray]:
    """Return each target's predictions, taking each example's from its own fold, or NaN."""
    merged = [np.full((len(ids), *a.shape[1:]), np.nan) for a in folds[min(folds)].selected]
    for fold, held_out in folds.items():
        rows = np.searchsorted(held_out.ids, ids).clip(max=len(held_out.ids) - 1)
        found = (fold_of == fold) & (held_out.ids[rows] == ids)
        for into, answers in zip(merged, held_out.selected, strict=True):
            into[found] = answers[rows[found]]
    return merged


def _labels(dataset: Dataset, ids: np.ndarray, answers: list[np.ndarray]) -> Cells:
    for column, (target, answer) in enumerate(zip(dataset.targets, answers, strict=True)):
        measured = _named(target, dataset.y[ids, column])
        if dataset.bounds is not None:
            for row in np.flatnonzero(sides := dataset.bounds[ids, column]):
                measured[row] = censoring.SIGNS[sides[row]] + csv_cell(measured[row])
        yield f"{target.name}_measured", measured
        if not target.classes:
            yield f"{target.name}_predicted", answer.tolist()
            continue
        best = np.where(np.isnan(answer[:, 0]), np.nan, answer.argmax(axis=1))
        yield f"{target.name}_predicted", _named(target, best)
        with np.errstate(invalid="ignore"):  # a row that was never held out is NaN
            probabilities = softmax(answer)
        for name, probability in zip(target.classes, probabilities.T, strict=True):
            yield f"{target.name}_p_{name}", probability.tolist()


def _users_columns(dataset: Dataset, ids: np.ndarray) -> NamedColumns:
    if dataset.table is None:
        return []
    table = dataset.table.take(ids)
    return [(name, table.column_at(index).cells) for index, name in enumerate(table.header)]


def _named(target: Target, y: np.ndarray) -> list[Any]:
    return [target.classes[int(v)] if target.classes and v == v else v for v in y.tolist()]
