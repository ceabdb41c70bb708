"""Lists the jobs of a table: all that it defines, and those that a command asks for."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ngnn.config.composer import Composer, parse, quoted
from ngnn.errors import UserError
from ngnn.launch import checks, sweep
from ngnn.runs import identity
from ngnn.settings.root import Config, is_under
from ngnn.settings.tables import TableSettings


@dataclass(frozen=True)
class TableJob:
    """Holds the job that fills one cell of a table. A table is divided into named parts."""

    part: str
    label: dict[str, str]
    """The overrides in which this job differs from others of its part, by key."""
    overrides: list[str]
    config: Config


def defined(composer: Composer, table: TableSettings) -> list[TableJob]:
    """Return every job that the table's YAML file defines."""
    cells = []
    for name, part in table.parts.items():
        lines = [
            line
            for text in part.sweeps
            for line in sweep.expand(composer, shlex.split(f"{table.common} {text}"))
        ]
        common = set(lines[0]).intersection(*lines)
        for line in lines:
            label = _by_key([override for override in line if override not in common])
            cells.append(TableJob(name, label, line, config_of(composer, line)))
    return cells


def requested(
    composer: Composer, table: TableSettings, cells: list[TableJob], extra: Sequence[str]
) -> list[TableJob]:
    """Return the jobs that the command selects, with its seeds and `extra` overrides applied."""
    changes = []
    if table.quick:
        changes += [*shlex.split(table.quick_overrides), "budget=quick"]
    elif departures := _departures(extra):
        changes.append(f"budget={quoted(' '.join(departures))}")
    changes += [f"seed={','.join(map(str, table.seeds))}"] if table.seeds else []
    chosen = _matching(composer, table, _on_datasets(table, _in_parts(table, cells)))
    if changes or extra:
        # Overriding the seed can turn several cells into the same job, which is kept once.
        changed = {
            (cell.part, *sorted(_by_key(line).values())): (cell, line)
            for cell in chosen
            for line in sweep.expand(composer, [*cell.overrides, *changes, *extra])
        }
        chosen = [
            TableJob(cell.part, _with_seed(cell.label, line), line, config_of(composer, line))
            for cell, line in changed.values()
        ]
    checks.refuse_unused(extra, [cell.config for cell in chosen])
    return chosen


def _with_seed(label: dict[str, str], line: Sequence[str]) -> dict[str, str]:
    return label | {"seed": _by_key(line)["seed"]} if "seed" in label else label


def _departures(extra: Sequence[str]) -> list[str]:
    """Return the overrides that change the recipe's results. They become the `budget` label."""
    harmless = {*identity.WITHOUT_EFFECT_ON_NUMBERS, "seed"}
    harmless -= {"split.only", "brec.pairs", "experiment", "dataset.path", "dataset.nodes"}
    return [override for override in extra if not is_under(parse(override).key_or_group, harmless)]


def _in_parts(table: TableSettings, cells: list[TableJob]) -> list[TableJob]:
    for name in table.only_parts:
        if name not in table.parts:
            raise UserError(f"{table.name} has no part {name}. It has {', '.join(table.parts)}.")
    return [cell for cell in cells if cell.part in (table.only_parts or table.parts)]


def _on_datasets(table: TableSettings, cells: list[TableJob]) -> list[TableJob]:
    names = list(dict.fromkeys(cell.config.dataset.name for cell in cells))
    for name in table.datasets:
        if name not in names:
            raise UserError(f"{table.name} has no data set {name}. It has {', '.join(names)}.")
    return [cell for cell in cells if cell.config.dataset.name in (table.datasets or names)]


def _matching(composer: Composer, table: TableSettings, cells: list[TableJob]) -> list[TableJob]:
    wanted = [set(line) for line in sweep.expand(composer, table.only.split())]
    chosen = [cell for cell in cells if any(line.issubset(cell.overrides) for line in wanted)]
    if not chosen:
        raise UserError(
            f"No job of {table.name} has {table.only}. One of them is: "
            + " ".join(cells[0].overrides)
        )
    return chosen


def config_of(composer: Composer, overrides: list[str]) -> Config:
    job = sweep.plan(composer, overrides)
    if job.config is None:
        raise UserError(f"{job.refusal}\nThis is about the job {' '.join(overrides)}")
    return job.config


def _by_key(overrides: Sequence[str]) -> dict[str, str]:
    return {parse(override).key_or_group: override for override in overrides}
