"""Finding the records below some folders, and the holes between them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ngnn.errors import UserError
from ngnn.reporting import records
from ngnn.reporting.records import Failure, Record


@dataclass(frozen=True)
class Missing:
    """A run that a table expects and that has no result."""

    method: str
    dataset: str
    command: str = ""
    """The command that would fill the hole."""
    targets: Sequence[str] = ()
    """Needed only where one data set has several leaderboards, as QM9 has."""
    budget: str | None = None
    experiment: str | None = None
    settings: dict[str, Any] | None = None
    """With these, the hole is put in the very row that it belongs to."""
    fingerprint: str = ""
    """That of the data, if it has been read."""
    error: str = ""
    """Why the run failed, if it was tried."""


@dataclass
class Gathered:
    records: list[Record] = field(default_factory=list)
    failures: list[Missing] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def gather(folders: Iterable[Path]) -> Gathered:
    """Read every record. Of several copies of a run, the one in the first folder is kept."""
    folders = list(folders)
    found = Gathered()
    seen: set[tuple[str, str | None, int, int]] = set()
    for path in _files(folders, records.RESULT_FILE):
        try:
            if _from_another_task(path):
                continue
            record = records.read(path)
        except (UserError, OSError) as error:
            found.unreadable.append(str(error))
            continue
        keys = {(record.run_id, record.budget, run.seed, run.fold): run for run in record.runs}
        if fresh := [run for key, run in keys.items() if key not in seen]:
            found.records.append(record.model_copy(update={"runs": fresh}))
            seen.update(keys)

    failures: dict[str, Failure] = {}
    for path in _files(folders, records.FAILURE_FILE):
        try:
            failure = records.read_failure(path)
        except (UserError, OSError) as error:
            found.unreadable.append(str(error))
            continue
        if not _made_good(failure, found.records):
            failures.setdefault(failure.run_id, failure)
    found.failures = [_as_missing(failure) for failure in failures.values()]
    return found


def _files(folders: list[Path], name: str) -> Iterator[Path]:
    for folder in folders:
        yield from sorted(folder.rglob(name))


def _from_another_task(path: Path) -> bool:
    """Tasks that train no model also write a result.json, without runs."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return False
    return isinstance(content, dict) and not {"runs", "num_parameters"} <= content.keys()


def _made_good(failure: Failure, finished: list[Record]) -> bool:
    attempts = [record for record in finished if record.run_id == failure.run_id]
    folds = {run.fold for record in attempts for run in record.runs}
    return failure.fold in folds or any(len(folds) >= record.num_folds for record in attempts)


def _as_missing(failure: Failure) -> Missing:
    place = f"seed {failure.settings.get('seed', '?')}"
    if failure.fold is not None:
        place += f", fold {failure.fold}"
    return Missing(
        method=failure.method,
        dataset=failure.dataset.name,
        fingerprint=failure.dataset.fingerprint,
        budget=failure.budget,
        experiment=failure.experiment,
        settings=failure.settings,
        error=f"{place}: {failure.error}",
    )
