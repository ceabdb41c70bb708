"""Chooses what a run predicts: the label columns, their scale, the metric and the positive
class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ngnn.data import account
from ngnn.data.dataset import Dataset, Target
from ngnn.data.tabular.labels import comparable_form, usual_metric
from ngnn.data.tabular.text import column_index
from ngnn.errors import UserError
from ngnn.settings.data import (
    BINARY_METRICS,
    CLASS_METRICS,
    RELATIVE_ERROR,
    VALUE_METRICS,
    Metric,
    metric_function,
)

POSITIVE = (1, "true", "yes")
LOG_SPAN = 1000
"""Skewed values are fitted as logarithms if the largest is this many times the smallest."""


def select(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Keep the named targets, or all if none is named."""
    if not names:
        return dataset
    known = [target.name for target in dataset.targets]
    chosen = list(dict.fromkeys(column_index(name, known, dataset.name) for name in names))
    targets = tuple(dataset.targets[index] for index in chosen)
    # If the columns were of mixed kinds, the chosen ones may suit a more specific metric.
    alike = len({len(target.classes) for target in dataset.targets}) == 1
    metric = dataset.metric if alike else usual_metric(targets)
    bounds = None if dataset.bounds is None else dataset.bounds[:, chosen]
    return replace(dataset, y=dataset.y[:, chosen], bounds=bounds, targets=targets, metric=metric)


def with_positive_last(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Reorder the classes of each binary target so that the positive one is last.

    `names` holds one positive class for all targets, or one for each. If it is empty, a class such
    as `true` or `yes` is positive, or else the rarer class.
    """
    targets = list(dataset.targets)
    if names and not any(len(target.classes) == 2 for target in targets):
        held = "; ".join(account.describe_target(dataset, column) for column in range(len(targets)))
        raise UserError(f"dataset.positive needs a column of two classes: {held or 'no labels'}.")
    binary = [column for column, target in enumerate(targets) if len(target.classes) == 2]
    if len(names) not in (0, 1, len(binary), len(targets)):
        raise UserError(
            f"dataset.positive has {len(names)} names for {len(binary)} targets of two classes. "
            "Give one name, or one for each of them."
        )
    for column, (target, y) in enumerate(zip(dataset.targets, dataset.y.T, strict=True)):
        if len(target.classes) == 2:
            place = binary.index(column) if len(names) == len(binary) else column
            name = names[place % len(names)] if names else _usual_positive(target, y)
            if _class_number(target, name) == 0:
                targets[column] = replace(target, classes=target.classes[::-1])
    return ordered_as(dataset, targets)


def ordered_as(dataset: Dataset, wanted: Sequence[Target]) -> Dataset:
    """Give each target the order of two classes, or the log scale, that it has in `wanted`."""
    targets, y = list(dataset.targets), np.array(dataset.y)
    for column, (own, other) in enumerate(zip(dataset.targets, wanted, strict=False)):
        if len(own.classes) == 2 and own.classes == other.classes[::-1]:
            targets[column], y[:, column] = other, 1 - y[:, column]
        elif other.log:
            targets[column] = replace(own, log=True)
    return replace(dataset, targets=tuple(targets), y=y)


def with_scale(dataset: Dataset, scale: Literal["linear", "log"] | None) -> Dataset:
    """Mark the real targets that are fitted as logarithms. Without `scale`, their values decide."""
    if scale == "log" and all(target.classes for target in dataset.targets):
        raise UserError(
            f"dataset.scale=log applies to real values, and {dataset.name} has no such target. "
            "Leave it out, or set dataset.label_kind=values."
        )
    targets = list(dataset.targets)
    for column, (target, y) in enumerate(zip(dataset.targets, dataset.y.T, strict=True)):
        if scale == "linear" or target.classes or np.isnan(y).all():
            continue
        if scale == "log" and (low := np.nanmin(y)) <= 0:
            raise UserError(
                f"dataset.scale=log needs positive values, but {target.name!r} has "
                f"{(y <= 0).sum()} that are not, down to {low:.6g}. Correct those labels, or "
                "leave dataset.scale out."
            )
        if scale == "log" or _suit_logarithms(y):
            targets[column] = replace(target, log=True)
    return replace(dataset, targets=tuple(targets))


def _suit_logarithms(y: np.ndarray) -> bool:
    """Return whether the values are positive, span three orders of magnitude and are skewed."""
    values = np.unique(y[~np.isnan(y)])  # an assay's limit counts once, however often it is reached
    # The tolerance keeps 0.001 to 1 at three orders of magnitude after rounding to float32.
    if values[0] <= 0 or values[-1] < LOG_SPAN * values[0] * (1 - 1e-6):
        return False
    # Box and Cox's test: a log-normal law is likelier than a normal one. It fails for percentages
    # that owe their span to a few values near zero.
    logs = np.log(values)
    return bool(logs.std() * np.exp(logs.mean()) < values.std())


def _usual_positive(target: Target, y: np.ndarray) -> str:
    size = {name: (y == number).sum() for number, name in enumerate(target.classes)}
    # In a tie, the longer name is likelier to be the negation: `inactive`, `non-toxic`.
    return min(
        reversed(target.classes),
        key=lambda name: (comparable_form(name) not in POSITIVE, size[name], len(name)),
    )


def _class_number(target: Target, name: str) -> int:
    forms = list(map(comparable_form, target.classes))
    if comparable_form(name) not in forms:
        raise UserError(
            f"dataset.positive={name} is no class of {target.name!r}, which has "
            f"{' and '.join(target.classes)}. Give one of those, or a list with one class for "
            "each target."
        )
    return forms.index(comparable_form(name))


def applicable(target: Target) -> tuple[str, ...]:
    """Return the names of the built-in metrics that suit a target."""
    return {0: VALUE_METRICS, 2: BINARY_METRICS}.get(len(target.classes), CLASS_METRICS)


def with_metric(dataset: Dataset, metric: Metric | None) -> Dataset:
    """Set the metric, or keep the data set's own, and check that it can score every target."""
    if usual_metric(dataset.targets) == RELATIVE_ERROR:
        if metric not in (None, RELATIVE_ERROR):
            raise UserError(
                f"dataset.metric={metric} cannot score both classes and values. Leave it out: "
                "each target is then scored in its own way, and all together by relative_error."
            )
        return replace(dataset, metric=RELATIVE_ERROR)
    metric = metric or dataset.metric
    for target in dataset.targets:
        suitable = applicable(target)
        if metric not in suitable and not metric_function(metric):
            raise UserError(
                f"dataset.metric={metric} cannot score {target.name!r}. "
                f"Use {' or '.join(suitable)}."
            )
    return replace(dataset, metric=metric)
