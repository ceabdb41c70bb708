"""Finds the records of finished, failed and unfinished runs below some folders."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ngnn.errors import UserError
from ngnn.runs import records
from ngnn.runs.records import Failure, Job, Manifest, Record, read

__all__ = ["Missing", "as_missing", "gather", "read"]


@dataclass(frozen=True)
class Missing:
    """Describes an expected run that has no result. Reports call this a *hole*."""

    method: str
    dataset: str
    command: str = ""
    """The command that would produce the result."""
    targets: Sequence[str] = ()
    """The run's targets. They are needed only if a data set has several leaderboards, like QM9."""
    budget: str | None = None
    experiment: str | None = None
    settings: dict[str, Any] | None = None
    """The run's settings. Without them, its row is found by the method's name alone."""
    defaults: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    """The data set's fingerprint, if the data has been read."""
    error: str = ""
    """The error message, if the run failed with one."""
    started: bool = False


@dataclass
class Gathered:
    records: list[Record] = field(default_factory=list)
    failures: list[Missing] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    folders: dict[str, Path] = field(default_factory=dict)


def gather(folders: Iterable[Path]) -> Gathered:
    """Read all records below some folders.

    Args:
        folders: The folders to search, to any depth. If a fold of a run occurs several times, the
            copy in the first folder is used.

    Returns:
        The records, the failed or unfinished runs, and a message for each unreadable file.
    """
    folders = list(folders)
    found = Gathered()
    seen: set[tuple[object, str, str | None, int, int]] = set()
    for path in _files(folders, records.RESULT_FILE):
        try:
            content = records.content(path)
            if content.get("kind") != "training":  # other tasks write a file of this name too
                continue
            record = records.checked(Record, content, path)
        except (UserError, OSError) as error:
            found.unreadable.append(str(error))
            continue
        keys = {
            (record.key, record.metric, record.budget, run.seed, run.fold): run
            for run in record.runs
        }
        if fresh := [run for key, run in keys.items() if key not in seen]:
            found.records.append(record.model_copy(update={"runs": fresh}))
            found.folders.setdefault(record.run_id, path.parent)
            seen.update(keys)

    failures: dict[str, Failure] = {}
    for path in _files(folders, records.FAILURE_FILE):
        try:
            failure = records.load(Failure, path)
        except (UserError, OSError) as error:
            found.unreadable.append(str(error))
            continue
        if not _finished_since(failure, found.records):
            failures.setdefault(failure.run_id, failure)
    found.failures = [as_missing(failure) for failure in failures.values()]

    # A job that was killed, or is still in its first fold, has left only its manifest.
    known = {record.run_id for record in found.records} | failures.keys()
    for path in _files(folders, records.MANIFEST_FILE):
        with suppress(UserError, OSError):  # other tools use the name too
            job = records.load(Manifest, path).job
            found.failures += [] if job.run_id in known else [as_missing(job)]
            known.add(job.run_id)
    return found


def _files(folders: list[Path], name: str) -> Iterator[Path]:
    for folder in folders:
        yield from sorted(folder.rglob(name))


def _finished_since(failure: Failure, finished: list[Record]) -> bool:
    attempts = [record for record in finished if record.run_id == failure.run_id]
    folds = {run.fold for record in attempts for run in record.runs}
    return failure.fold in folds or any(len(folds) >= record.num_folds for record in attempts)


def as_missing(job: Job) -> Missing:
    """Describe a run that started but has no result.

    Args:
        job: The job from the run's `run.json`, or the `Failure` from its `failed.json`.

    Returns:
        The hole that a report shows for it, with the error if there was one.
    """
    error = ""
    if isinstance(job, Failure):
        fold = "" if job.fold is None else f", fold {job.fold}"
        error = f"seed {job.settings.get('seed', '?')}{fold}: {job.error}"
    return Missing(
        method=job.method,
        dataset=job.dataset.name,
        fingerprint=job.dataset.fingerprint,
        budget=job.budget,
        experiment=job.experiment,
        settings=job.settings,
        defaults=job.defaults,
        error=error,
        started=True,
    )
