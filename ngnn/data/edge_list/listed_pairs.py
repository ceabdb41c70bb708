"""The rows of an edge list that are not edges, and the user's own split of its pairs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ngnn.data.dataset import ListedPairs
from ngnn.data.edge_list.attributes import column_named
from ngnn.data.edge_list.roster import Roster
from ngnn.data.edge_list.selection import WEIGHTS
from ngnn.data.formats.smiles import PARTS, given_split
from ngnn.data.tabular.labels import comparable_form
from ngnn.data.tabular.numerals import MISSING
from ngnn.data.tabular.text import Column, plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

_NO = re.compile(r"-|[nf]|false|neg(ative)?|none|absent|fake|decoy|inactive|(no|not)( .*)?|non.+")
"""These words, and numbers up to 0, may say that a pair has no edge."""


def linked_rows(
    roster: Roster,
    settings: DatasetSettings,
    targets: Sequence[str],
    earlier: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Returns whether each row of the edge list is an edge, or stops if a column casts doubt.

    `earlier` tells how the training files were read, if a stored run is predicting.
    """
    columns, marks = roster.edges.others, settings.non_edges
    features = (earlier or {}).get("edge_features", settings.edge_features)
    if marks is None and earlier and (trained := earlier.get("non_edges")) is not None:
        marks = trained if trained and plain(trained[0]) in (plain(c.name) for c in columns) else []
    if marks:
        column = column_named(marks[0], columns, roster.edges.path)
        values = set(map(comparable_form, marks[1:]))
        is_edge = {cell: comparable_form(cell) not in values for cell in set(column.cells)}
        linked = np.array([is_edge[cell] for cell in column.cells])
        # Of just two values, the other one marks the edges, even if it is `-` or `none`.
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
                f"{column.name!r}. dataset.non_edges takes the value of pairs without an edge."
            )
        return linked
    if marks is None:
        named = [*(features or ()), *(targets if settings.level == "graph" else ())]
        for column in columns:
            if plain(column.name) not in map(plain, named):
                _ask_if_doubtful(roster, column, settings)
    return np.ones(roster.ends.shape[1], bool)


def _ask_if_doubtful(roster: Roster, column: Column, settings: DatasetSettings) -> None:
    """Stops at a column whose few values may tell edges from pairs without one."""
    values = {comparable_form(cell): cell for cell in sorted(set(column.cells))}
    if len(values) > 2:
        values = {value: cell for value, cell in values.items() if cell.casefold() not in MISSING}
    denials = [
        cell
        for value, cell in values.items()
        if (value <= 0 if isinstance(value, float) else _NO.fullmatch(plain(value) or value))
    ]
    # A third value may stand for a doubt, as in `active`, `inactive` and `inconclusive`.
    with_third = denials and (values.keys() == {-1, 0, 1} or all(map(str.isalpha, denials)))
    if not (len(values) == 2 or (len(values) == 3 and with_third)):
        return
    if settings.level == "graph":
        graph = roster.graph_of(roster.edges).tolist()
        if len(set(zip(graph, column.cells, strict=True))) == len(set(graph)):
            return  # it describes whole graphs
    if not denials:
        # Lists for link prediction mark their negatives in any words, unlike other edge lists.
        header, ends = roster.edges.layout.get("columns"), roster.edges.layout["ends"]
        relation = not header or header.index(column.name) < max(map(header.index, ends))
        numbers = all(isinstance(value, float) for value in values)
        weight = numbers and plain(column.name) in (*WEIGHTS, "column 3")
        split = all(plain(cell) in PARTS for cell in values.values())
        if settings.level != "link" or relation or weight or split:
            return
    choices = denials if len(denials) == 1 else list(values.values())
    advice = " or ".join(f'"dataset.non_edges=[{column.name!r},{cell!r}]"' for cell in choices)
    raise UserError(
        f"{column.place(column.cells.index(choices[0]))}: {column.name!r} is only ever "
        f"{' or '.join(map(repr, values.values()))}, so it may say whether a pair has an edge. To "
        f"mark the pairs without one, add {advice}. If every row is an edge, add "
        '"dataset.non_edges=[]".'
    )


def of(roster: Roster, linked: np.ndarray, settings: DatasetSettings) -> ListedPairs | None:
    """Lists each pair once, if the user gives non-edges or a split. Self-loops are left out."""
    if linked.all() and not settings.split_column:
        return None
    rows = np.flatnonzero(roster.ends[0] != roster.ends[1])
    ends = np.sort(roster.ends[:, rows], axis=0)
    numbers = ends[0] * len(roster.keys) + ends[1]
    _, first, same = np.unique(numbers, return_index=True, return_inverse=True)
    names = roster.edges.names[0].take(rows)

    def require_agreement(values: np.ndarray, how: str) -> None:
        for row in np.flatnonzero(values != values[first][same])[:1]:
            raise UserError(
                f"{names.place(row)}: this pair is also in {names.counting} "
                f"{names.lines[first[same[row]]]}, {how}. Keep one of the rows."
            )

    require_agreement(linked[rows], "and only one of the two is marked as an edge")
    split = None
    if settings.split_column:
        column = column_named(settings.split_column, roster.edges.others, names.path).take(rows)
        split = given_split(column.take(first))
        parts = np.array([PARTS.get(plain(cell), -1) for cell in column.cells])
        require_agreement(parts, "in another part of the split")
    return ListedPairs(np.ascontiguousarray(ends.T[first]), linked[rows][first], split)
