"""The summary of the data that a run logs at its start, so that a misread file is noticed."""

import numpy as np

from ngnn.data.dataset import Dataset

MAX_CLASSES_SHOWN = 10
MAX_TARGETS_SHOWN = 20


def describe(dataset: Dataset) -> list[str]:
    """Return the reader's remarks, a line on repeated molecules, and a line for each target."""
    lines = list(dataset.remarks)
    if counts := dataset.repeats:
        lines.append(
            f"repeats: {counted(counts['molecules'], 'molecule')} listed more than once, in "
            f"{counts['rows']} rows; the labels of {counts['disagreeing']} disagree. "
            "A split made here keeps each one's rows together."
        )
    elif dataset.packed_table is not None:  # the data came from a table of molecules
        lines.append("repeats: none")
    described = [describe_target(dataset, column) for column in range(len(dataset.targets))]
    if (more := len(described) - MAX_TARGETS_SHOWN) > 0:
        described[MAX_TARGETS_SHOWN:] = [f"and {more} more targets"]
    return lines + (described or ["no labels"])


def describe_target(dataset: Dataset, column: int) -> str:
    y, classes = dataset.y[:, column], dataset.targets[column].classes
    if classes:
        shown = [f"{name}: {(y == i).sum()}" for i, name in enumerate(classes[:MAX_CLASSES_SHOWN])]
        shown += ["…"] * (len(classes) > len(shown))
        holds = f"{len(classes)} classes ({', '.join(shown)})"
        holds += f", positive class {classes[-1]!r}" if len(classes) == 2 else ""
    else:
        sides = np.zeros(len(y)) if dataset.bounds is None else dataset.bounds[:, column]
        holds = f"real values{_range(y[sides == 0])}"
        for side, name in ((1, "lower"), (-1, "upper")):
            if len(bounds := y[sides == side]):
                holds += f", {counted(len(bounds), f'{name} bound')}{_range(bounds)}"
        if dataset.targets[column].log:
            holds += ", fitted as logarithms (dataset.scale=linear turns that off)"
    name = dataset.targets[column].name
    return f"{name!r} holds {holds}, {np.isnan(y).sum()} of {len(y)} missing"


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, in the plural where needed: "3 nodes"."""
    return f"{number} {noun}{'s' * (number != 1)}"


def _range(y: np.ndarray) -> str:
    if not len(y := y[~np.isnan(y)]):
        return ""
    return f" from {y.min():.6g} to {y.max():.6g}" if np.ptp(y) else f" at {y[0]:.6g}"
