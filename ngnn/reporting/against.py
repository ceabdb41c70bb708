"""Finds the rows that `report.against` names, and tests every other row against them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.errors import HydraException

from ngnn.config.composer import parse
from ngnn.errors import UserError
from ngnn.reporting.rows import Row, typed
from ngnn.reporting.significance import PairedTest, paired_test
from ngnn.settings.root import flatten, is_under

TEST_EXAMPLES = ("split", "dataset.split_column", "train.eval_limit")
"""The settings that decide which examples a fold is tested on."""
_OVERRIDE = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\S)+""")


@dataclass(frozen=True)
class RowTest:
    """Holds the outcome of testing one row against the reference."""

    row: Row
    test: PairedTest | None
    obstacle: str = ""
    """The reason why there is no p-value, if there is none."""


@dataclass(frozen=True)
class Reference:
    """Holds what one entry of `report.against` names on one leaderboard."""

    name: str
    matches: list[Row]

    @property
    def row(self) -> Row | None:
        """The row to test against, or None unless exactly one row matches."""
        return self.matches[0] if len(self.matches) == 1 else None

    @property
    def obstacle(self) -> str:
        """The reason why there is no row to test against."""
        if not self.matches:
            return "it matches no finished run on this data set"
        return f"it matches {len(self.matches)} rows: {_listed(self.matches)}"

    def tests(self, rows: Sequence[Row]) -> list[RowTest]:
        """Return the test of each of the other `rows` against this one."""
        if (reference := self.row) is None:
            return []
        return [_test(row, reference) for row in rows if row is not reference]


def find_references(name: str, boards: Sequence[Sequence[Row]]) -> list[Reference]:
    """Find the row that an entry of `report.against` names on each leaderboard.

    Args:
        name: A run's id, or overrides that are separated by spaces.
        boards: The rows of each leaderboard.

    Returns:
        One reference for each leaderboard.

    Raises:
        UserError: If `name` singles out a row on none of the leaderboards.
    """
    boards = [[row for row in rows if row.result and not row.ensemble] for rows in boards]
    matches = _by_overrides(name, boards) if "=" in name else _by_run_id(name, boards)
    if any(len(rows) == 1 for rows in matches):
        return [Reference(name, rows) for rows in matches]
    if several := next(filter(None, matches), None):
        raise UserError(
            f"report.against names '{name}', which matches {len(several)} rows: "
            f"{_listed(several)}. Give a run id, or more overrides in the same string."
        )
    finished = [row for rows in boards for row in rows]
    raise UserError(
        f"report.against names '{name}', which matches no finished run. Give a run id, or "
        f"overrides such as aggregation=sun. The finished rows are: {_listed(finished) or 'none'}."
    )


def _listed(rows: Sequence[Row], limit: int = 12) -> str:
    names = [f"{row.label} (run {min(row.run_ids)})" for row in rows[:limit]]
    return ", ".join(names) + (f" and {len(rows) - limit} more" if len(rows) > limit else "")


def _by_run_id(run_id: str, boards: Sequence[Sequence[Row]]) -> list[list[Row]]:
    """Return the run's own row, and on the other leaderboards the rows with the same settings."""

    def design(row: Row) -> tuple[str | None, dict[str, Any]]:
        return row.budget, {k: v for k, v in row.settings.items() if not k.startswith("dataset.")}

    own = [[row for row in rows if run_id in row.run_ids] for rows in boards]
    designs = [design(row) for rows in own for row in rows]
    return [
        found or [row for row in rows if design(row) in designs]
        for found, rows in zip(own, boards, strict=True)
    ]


def _by_overrides(text: str, boards: Sequence[Sequence[Row]]) -> list[list[Row]]:
    wanted = _parse(text)
    return [
        [row for row in rows if all(_has(row, key, value) for key, value in wanted.items())]
        for rows in boards
    ]


def _parse(text: str) -> dict[str, Any]:
    try:
        overrides = [parse(override) for override in _OVERRIDE.findall(text)]
    except HydraException:
        overrides = []
    if not overrides or any(each.is_sweep_override() or each.is_delete() for each in overrides):
        raise UserError(
            f"report.against names '{text}', which cannot be read as overrides. Give one value "
            "for each key, and separate them by spaces, as in 'aggregation=sun policy.hops=3'."
        )
    # A row holds all of its seeds and folds, so a pasted command may name any of them.
    ignored = ("seed", "split.only")
    return {o.key_or_group: o.value() for o in overrides if o.key_or_group not in ignored}


def _has(row: Row, key: str, value: Any) -> bool:
    """Return whether a row was trained with `key=value`, where `key` may also be a group."""
    for record in row.candidates:
        # The config also has the keys that a run's identity omits at their defaults. It has those
        # that the model's parts ignore as well, which must not match.
        config = flatten(record.config)
        known = {
            k: v for k, v in config.items() if not is_under(k, ["policy", "gnn", "aggregation"])
        }
        known |= record.settings | {"experiment": row.experiment, "budget": row.budget}
        for name in (f"{key}.name", key):
            if name in known and (known[name] == value or typed(known[name]) == typed(value)):
                return True
    return False


def _test(row: Row, reference: Row) -> RowTest:
    if not row.result or not reference.result:
        return RowTest(row, None, "it has no finished run")
    own, other = row.settings, reference.settings
    differing = [
        f"{key}={typed(own.get(key))} against {typed(other.get(key))}"
        for key in own | other
        if is_under(key, TEST_EXAMPLES) and own.get(key) != other.get(key)
    ]
    if differing:
        return RowTest(
            row, None, f"the two are split or scored differently ({', '.join(differing)})"
        )
    ours, theirs = (
        {unit: score for unit, score in result.scores("test").items() if math.isfinite(score)}
        for result in (row.result, reference.result)
    )
    if test := paired_test(ours, theirs):
        constant = "the difference is the same in every pair" if test.p_value is None else ""
        return RowTest(row, test, constant)
    common = "only one" if ours.keys() & theirs.keys() else "no"
    return RowTest(
        row,
        None,
        f"the two have scores for {common} common seed and fold, and a test needs at least two",
    )
