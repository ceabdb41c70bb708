"""A run's folder. Jobs for the same run may share it, each holding the fold that it trains."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ngnn.data.tabular import stored_tables
from ngnn.errors import UserError, raise_interruption_in
from ngnn.files import is_sound_zip, locked, remove
from ngnn.output_folder import OutputFolder, refuse_to_replace
from ngnn.runs import identity, records
from ngnn.runs.checkpoints import RESUME_FILE
from ngnn.runs.held_out import FOLD_FILE, TABLE_FILE, HeldOutAnswers
from ngnn.runs.receipts import RECEIPT_FILE, Receipt
from ngnn.runs.records import Manifest
from ngnn.settings.data import RELATIVE_ERROR

log = logging.getLogger(__name__)

FOLDS_FILE = "folds.npz"
RUN_FILES = (
    *(records.MANIFEST_FILE, records.RESULT_FILE, records.FAILURE_FILE, "failed.log", FOLDS_FILE),
    *(TABLE_FILE, "report.html", "molecules.npz", "network.npz"),
)
"""The files that a run may write beside the folders of its folds."""


@dataclass(frozen=True)
class FoldFiles:
    path: Path

    @property
    def resume(self) -> Path:
        return self.path / RESUME_FILE

    @property
    def selected(self) -> Path:
        return self.path / "selected.pt"

    @property
    def held_out(self) -> Path:
        return self.path / FOLD_FILE

    @property
    def backup(self) -> Path:
        """Exists while the fold is being repaired."""
        return self.path / "earlier"

    def results(self) -> list[Path]:
        """Those that are there, of the files that a finished fold keeps."""
        paths = [self.selected, self.held_out, *self.path.glob("epoch-[0-9]*[0-9].pt")]
        return sorted(filter(Path.is_file, paths))

    def held_out_if_intact(self) -> HeldOutAnswers | None:
        return HeldOutAnswers.read(self.held_out) if is_sound_zip(self.held_out) else None

    def member(self, epoch: int) -> Path:
        return self.path / f"epoch-{epoch:04d}.pt"

    def members(self, every: int | None, epochs: int) -> list[Path]:
        """The ensemble's checkpoints after this many epochs."""
        return [self.member(epoch) for epoch in range(every, epochs + 1, every)] if every else []


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def fold(self, fold: int) -> FoldFiles:
        return FoldFiles(self.path / f"fold-{fold}")

    def manifest(self) -> Manifest:
        try:
            return records.load(Manifest, self._manifest_file)
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{self.path} is not a run's folder: it has no {self._manifest_file.name}. "
                "Name the folder that task=train printed. If this is it, repeat that command."
            ) from None

    def record(self) -> records.Record | None:
        path = self.path / records.RESULT_FILE
        return records.read(path) if path.exists() else None

    def record_if_intact(self) -> records.Record | None:
        return records.load_if_intact(records.Record, self.path / records.RESULT_FILE)

    def finished_record(self) -> records.Record:
        if record := self.record():
            return record
        raise UserError(
            f"No fold has finished in {self.path}, or its {records.RESULT_FILE} is lost. "
            "Repeat its training command first."
        )

    def finished_folds(self) -> set[int]:
        record = self.record()
        return {run.fold for run in record.runs} if record else set()

    def held_out(self, without: Set[int] = frozenset()) -> dict[int, HeldOutAnswers]:
        """By fold, of the finished folds that have kept theirs."""
        paths = {fold: self.fold(fold).held_out for fold in sorted(self.finished_folds() - without)}
        return {fold: HeldOutAnswers.read(path) for fold, path in paths.items() if path.exists()}

    def requested_folds(self) -> set[int]:
        """The folds that any job has asked for."""
        numbers = (path.name.removeprefix("fold-") for path in self.path.glob("fold-*/"))
        return set(map(int, filter(str.isdecimal, numbers)))  # not a user's `fold-1.bak`

    def claim(self, manifest: Manifest, folds: Iterable[int]) -> Manifest:
        """Make the folder this run's, unless it is another's. The run keeps its first id."""
        if not self._holds_a_run():
            self._refuse_foreign_files()
        with self.lock():
            if not records.load_if_intact(Manifest, self._manifest_file):
                self._write_manifest(manifest)
            stored = self.manifest()
            for there, here in zip(stored.targets, manifest.targets, strict=False):
                if len(there.classes) == 2 and there.classes == here.classes[::-1]:
                    raise self._taken(f"dataset.positive is {there.classes[-1]} there")
                if there.log != here.log and there.name == here.name:
                    raise self._taken(f"dataset.scale is {'log' if there.log else 'linear'} there")
            if stored_tables.is_old(stored.encoding):
                self._refuse_outdated(stored, manifest)
            if stored.job.key != manifest.job.key:
                raise self._taken(_differences(stored.job, manifest.job))
            if stored.metric != manifest.metric:
                raise self._taken(
                    f"dataset.metric is {stored.metric} there and {manifest.metric} here"
                )
            if identity.feature_names(stored.encoding) != identity.feature_names(manifest.encoding):
                raise self._taken("its feature columns or their categories have other names")
            for fold in folds:
                self.fold(fold).path.mkdir(exist_ok=True)
        return _with_id(manifest, stored.job.run_id)

    @property
    def outputs(self) -> OutputFolder:
        """Writes the files that users open, and may edit."""
        return OutputFolder(self.path)

    def lock(self) -> AbstractContextManager[None]:
        """To be held while reading and rewriting a file that jobs share."""
        return locked(self.path / ".lock")

    @contextmanager
    def hold(self, fold: int, job: records.Job, wait: bool = True) -> Iterator[None]:
        """Keep other jobs out of a fold, and mark the run as failed if the block raises."""
        path = self.fold(fold).path
        waiting = f"Waiting for another job that is training fold {fold} in {self.path}"
        with locked(path / ".lock", waiting, wait):
            for leftover in path.glob(".*.partial"):
                remove(leftover)
            with self.marking_failure(fold, job):
                yield

    @contextmanager
    def marking_failure(self, fold: int, job: records.Job) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise_interruption_in(error)
            with suppress(OSError):  # a full disk must not hide the error itself
                self._mark_failed(job, fold, error)
            raise

    def clear_failure(self) -> None:
        """Remove the mark of a failure, unless it is that of a fold which is still missing."""
        path = self.path / records.FAILURE_FILE
        with self.lock():
            failure = records.load_if_intact(records.Failure, path)
            if not failure or failure.fold in {None, *self.finished_folds()}:
                if failure:
                    path.with_suffix(".log").unlink(missing_ok=True)
                    path.unlink()
                else:
                    records.clear_away(path)

    def _refuse_outdated(self, stored: Manifest, manifest: Manifest) -> None:
        """Stop if a run from before version 0.3 followed a rule that no setting brings back."""
        if stored.job.settings.get("split.kind") == "scaffold":
            reason = "whose scaffold folds could part stereoisomers"
        elif stored.metric == RELATIVE_ERROR:
            reason = "whose errors are relative to the mean, not to the median"
        elif stored.job.dataset.fingerprint != manifest.job.dataset.fingerprint:
            raise self._taken("the data differ, or are now read otherwise; see the changelog")
        else:
            return
        raise UserError(
            f"{self.path} holds a run of an earlier version of ngnn, {reason}. Only that version "
            "can carry it on or repair it. Choose another output_dir to train it again."
        )

    def _holds_a_run(self) -> bool:
        """Return whether ngnn has trained here, however little of that is left."""
        files = (self._manifest_file, self.path / records.RESULT_FILE)
        folds = [self.fold(fold).path for fold in self.requested_folds()]
        return any(map(is_record, files)) or any(
            (fold / ".lock").exists() or Receipt.read(fold) for fold in folds
        )

    def _refuse_foreign_files(self) -> None:
        folds = [self.fold(fold) for fold in sorted(self.requested_folds())]
        in_folds = [path for fold in folds for path in (*fold.results(), fold.resume, fold.backup)]
        in_folds += [fold.path / RECEIPT_FILE for fold in folds]
        found = [path for path in (*map(self.path.joinpath, RUN_FILES), *in_folds) if path.exists()]
        if not self._holds_a_run():  # another job of this run may have started meanwhile
            refuse_to_replace(found)

    def _write_manifest(self, manifest: Manifest) -> None:
        """If there was one before, the record or a receipt says whose the folder is."""
        receipts = (Receipt.read(self.fold(fold).path) for fold in sorted(self.requested_folds()))
        records_of_folds = (receipt.record for receipt in receipts if receipt)
        if record := self.record_if_intact() or next(records_of_folds, None):
            if record.key != manifest.job.key:
                raise self._taken(_differences(record, manifest.job))
            if record.metric != manifest.metric:
                raise self._taken(f"dataset.metric is {record.metric} there")
            manifest = _with_id(manifest, record.run_id)
        records.clear_away(self._manifest_file)
        records.write(manifest, self._manifest_file)

    def _taken(self, difference: str) -> UserError:
        return UserError(
            f"{self.path} holds a different run ({difference}). Give that run's settings to carry "
            "it on, choose another output_dir, or delete that folder."
        )

    def _mark_failed(self, job: records.Job, fold: int, error: Exception) -> None:
        path = self.path / records.FAILURE_FILE
        line = " ".join(f"{type(error).__name__}: {error}".split())
        with self.lock():
            records.write(records.Failure(**dict(job), error=line, fold=fold), path)
            self.outputs.write_text("failed.log", traceback.format_exc())

    @property
    def _manifest_file(self) -> Path:
        return self.path / records.MANIFEST_FILE


def _with_id(manifest: Manifest, run_id: str) -> Manifest:
    return manifest.model_copy(update={"job": manifest.job.model_copy(update={"run_id": run_id})})


def _differences(there: records.Job, here: records.Job) -> str:
    if there.dataset.fingerprint != here.dataset.fingerprint:
        return "the data differ"
    return identity.differences(there.compared_settings, here.compared_settings)


def is_record(path: Path) -> bool:
    """Return whether this is one of ngnn's JSON files, and intact."""
    return path.is_file() and "format_version" in (records.content_if_intact(path) or {})
