"""Finds the rows of an edge list that are non-edges, and the user's own split of its pairs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ngnn.data.dataset import ListedPairs
from ngnn.data.edge_list.attributes import column_named
from ngnn.data.edge_list.feature_selection import WEIGHTS
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.formats.smiles import PARTS, given_split
from ngnn.data.tabular.labels import comparable_form
from ngnn.data.tabular.numerals import MISSING
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

_NEGATIVE = re.compile(
    r"-|[nf]|false|neg(ative)?|none|absent|fake|decoy|inactive|(no|not)( .*)?|non.+"
)
"""Matches words that may mark a pair as having no edge. Numbers up to 0 may do so too."""


def linked_rows(
    index: NodeIndex,
    settings: DatasetSettings,
    targets: Sequence[str],
    earlier: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Return a mask of the rows that are edges, following `dataset.non_edges`.

    If that key is not set and some column might mark non-edges, raise an error that asks for it.
    `earlier` says how the training files were read, if a stored run is predicting.
    """
    columns, marks = index.edges.others, settings.non_edges
    features = (earlier or {}).get("edge_features", settings.edge_features)
    if marks is None and earlier and (trained := earlier.get("non_edges")) is not None:
        marks = trained if trained and plain(trained[0]) in (plain(c.name) for c in columns) else []
    if marks:
        column = column_named(marks[0], columns, index.edges.path)
        values = set(map(comparable_form, marks[1:]))
        is_edge = {cell: comparable_form(cell) not in values for cell in set(column.cells)}
        linked = np.array([is_edge[cell] for cell in column.cells])
        # If there are only two values, the other one marks the edges, even if it is `-` or `none`.
        gaps = MISSING if len(is_edge) > 2 else {""}
        for row, cell in enumerate(column.cells):
            if is_edge[cell] and cell.casefold() in gaps:
                raise UserError(
                    f"{column.place(row)}: {column.name!r} does not say if this is an edge. Fill "
                    "it in, or delete the row."
                )
        if not linked.any() or (linked.all() and not earlier):
            raise UserError(
                f"{column.path}: {'no' if linked.any() else 'every'} row has {marks[1]!r} in "
                f"{column.name!r}. Give dataset.non_edges the value that marks pairs with no edge."
            )
        return linked
    if marks is None:
        named = [*(features or ()), *(targets if settings.level == "graph" else ())]
        for column in columns:
            if plain(column.name) not in map(plain, named):
                _reject_possible_marker(index, column, settings)
    return np.ones(index.ends.shape[1], bool)


def _reject_possible_marker(index: NodeIndex, column: Column, settings: DatasetSettings) -> None:
    """Raise an error if the column's two or three values might separate edges from non-edges."""
    values = {comparable_form(cell): cell for cell in sorted(set(column.cells))}
    if len(values) > 2:
        values = {value: cell for value, cell in values.items() if cell.casefold() not in MISSING}
    negatives = [
        cell
        for value, cell in values.items()
        if (value <= 0 if isinstance(value, float) else _NEGATIVE.fullmatch(plain(value) or value))
    ]
    # A third value may mean uncertain, as in `active`, `inactive` and `inconclusive`.
    with_third = negatives and (values.keys() == {-1, 0, 1} or all(map(str.isalpha, negatives)))
    if not (len(values) == 2 or (len(values) == 3 and with_third)):
        return
    if settings.level == "graph":
        graph = index.graph_of(index.edges).tolist()
        if len(set(zip(graph, column.cells, strict=True))) == len(set(graph)):
            return  # it describes whole graphs
    if not negatives:
        # No value reads as "no". Ask only for link prediction, where any word may mark negatives.
        header, ends = index.edges.layout.get("columns"), index.edges.layout["ends"]
        relation = not header or header.index(column.name) < max(map(header.index, ends))
        numbers = all(isinstance(value, float) for value in values)
        weight = numbers and plain(column.name) in (*WEIGHTS, "column 3")
        split = all(plain(cell) in PARTS for cell in values.values())
        if settings.level != "link" or relation or weight or split:
            return
    choices = negatives if len(negatives) == 1 else list(values.values())
    advice = " or ".join(f'"dataset.non_edges=[{column.name!r},{cell!r}]"' for cell in choices)
    raise UserError(
        f"{column.place(column.cells.index(choices[0]))}: {column.name!r} is only ever "
        f"{' or '.join(map(repr, values.values()))}, so it may say whether a pair has an edge. To "
        f"mark the pairs without one, add {advice}. If every row is an edge, add "
        '"dataset.non_edges=[]".'
    )


def collect(index: NodeIndex, linked: np.ndarray, settings: DatasetSettings) -> ListedPairs | None:
    """Return each pair once, without self-loops, if the user lists non-edges or a split."""
    if linked.all() and not settings.split_column:
        return None
    rows = np.flatnonzero(index.ends[0] != index.ends[1])
    ends = np.sort(index.ends[:, rows], axis=0)
    numbers = ends[0] * len(index.keys) + ends[1]
    _, first, same = np.unique(numbers, return_index=True, return_inverse=True)
    names = index.edges.names[0].take(rows)

    def require_agreement(values: np.ndarray, how: str) -> None:
        for row in np.flatnonzero(values != values[first][same])[:1]:
            raise UserError(
                f"{names.place(row)}: this pair is also in {names.counting} "
                f"{names.lines[first[same[row]]]}, {how}. Keep one of the rows."
            )

    require_agreement(linked[rows], "and only one of the two is marked as an edge")
    split = None
    if settings.split_column:
        column = column_named(settings.split_column, index.edges.others, names.path).take(rows)
        split = given_split(column.take(first))
        parts = np.array([PARTS.get(plain(cell), -1) for cell in column.cells])
        require_agreement(parts, "in another part of the split")
    return ListedPairs(np.ascontiguousarray(ends.T[first]), linked[rows][first], split)
