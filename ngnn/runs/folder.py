"""A run's folder. Several jobs may work in it at once, each locking the fold that it trains."""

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
INIT_FILE = "init.pt"
RUN_FILES = (
    *(records.MANIFEST_FILE, records.RESULT_FILE, records.FAILURE_FILE, "failed.log", FOLDS_FILE),
    *(TABLE_FILE, "report.html", "molecules.npz", "network.npz", INIT_FILE),
)
"""The files that a run may write beside the folders of its folds."""


@dataclass(frozen=True)
class FoldFiles:
    """Names the files in one fold's folder."""

    path: Path

    @property
    def resume(self) -> Path:
        return self.path / RESUME_FILE

    @property
    def selected(self) -> Path:
        """The checkpoint of the epoch that `train.select` chose."""
        return self.path / "selected.pt"

    @property
    def held_out(self) -> Path:
        return self.path / FOLD_FILE

    @property
    def backup(self) -> Path:
        """A copy of the fold's earlier files. It exists only while the fold is being repaired."""
        return self.path / "earlier"

    def results(self) -> list[Path]:
        """Return the checkpoints and held-out predictions that exist in this folder."""
        paths = [self.selected, self.held_out, *self.path.glob("epoch-[0-9]*[0-9].pt")]
        return sorted(filter(Path.is_file, paths))

    def held_out_if_intact(self) -> HeldOutAnswers | None:
        return HeldOutAnswers.read(self.held_out) if is_sound_zip(self.held_out) else None

    def member(self, epoch: int) -> Path:
        return self.path / f"epoch-{epoch:04d}.pt"

    def members(self, every: int | None, epochs: int) -> list[Path]:
        """Return the paths of the ensemble's checkpoints up to epoch `epochs`."""
        return [self.member(epoch) for epoch in range(every, epochs + 1, every)] if every else []


@dataclass(frozen=True)
class RunFolder:
    """Reads and locks the folder of one training run, and marks its failures."""

    path: Path

    def fold(self, fold: int) -> FoldFiles:
        return FoldFiles(self.path / f"fold-{fold}")

    def manifest(self) -> Manifest:
        try:
            return records.load(Manifest, self._manifest_file)
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{self.path} is not a run's folder: it has no {self._manifest_file.name}. "
                "Name the folder that task=train printed. If you did, repeat that command."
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

    def recorded_folds(self) -> set[int]:
        """Return the folds with scores in `result.json`. `completion` also checks their files."""
        record = self.record()
        return {run.fold for run in record.runs} if record else set()

    def held_out(self, without: Set[int] = frozenset()) -> dict[int, HeldOutAnswers]:
        """Return each recorded fold's held-out predictions, if it has stored them."""
        paths = {fold: self.fold(fold).held_out for fold in sorted(self.recorded_folds() - without)}
        return {fold: HeldOutAnswers.read(path) for fold, path in paths.items() if path.exists()}

    def requested_folds(self) -> set[int]:
        """Return the folds that any job has asked for so far."""
        numbers = (path.name.removeprefix("fold-") for path in self.path.glob("fold-*/"))
        return set(map(int, filter(str.isdecimal, numbers)))  # not a user's `fold-1.bak`

    def claim(self, manifest: Manifest, folds: Iterable[int]) -> Manifest:
        """Take the folder for this run, or raise `UserError` if it holds a different run.

        The returned manifest has the id under which the run was first stored.
        """
        if not self._holds_a_run():
            self._refuse_foreign_files()
        with self.lock():
            if not records.load_if_intact(Manifest, self._manifest_file):
                self._write_manifest(manifest)
            stored = self.manifest()
            for there, here in zip(stored.targets, manifest.targets, strict=False):
                if len(there.classes) == 2 and there.classes == here.classes[::-1]:
                    raise self._conflict(f"dataset.positive is {there.classes[-1]} there")
                if there.log != here.log and there.name == here.name:
                    raise self._conflict(
                        f"dataset.scale is {'log' if there.log else 'linear'} there"
                    )
            if stored_tables.is_old(stored.encoding):
                self._refuse_outdated(stored, manifest)
            if stored.job.key != manifest.job.key:
                raise self._conflict(_differences(stored.job, manifest.job))
            if stored.metric != manifest.metric:
                raise self._conflict(
                    f"dataset.metric is {stored.metric} there and {manifest.metric} here"
                )
            if stored.encoding.feature_names() != manifest.encoding.feature_names():
                raise self._conflict("its feature columns or their categories have other names")
            for fold in folds:
                self.fold(fold).path.mkdir(exist_ok=True)
        return _with_id(manifest, stored.job.run_id)

    @property
    def outputs(self) -> OutputFolder:
        """The writer for files that users open and may edit, which it never overwrites."""
        return OutputFolder(self.path)

    def lock(self) -> AbstractContextManager[None]:
        """Return the lock to hold while updating a file that several jobs write."""
        return locked(self.path / ".lock")

    @contextmanager
    def hold(self, fold: int, job: records.Job, wait: bool = True) -> Iterator[None]:
        """Lock a fold against other jobs, and mark the run as failed if the block raises."""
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
        """Remove `failed.json` and its log, unless the fold that failed still has no scores."""
        path = self.path / records.FAILURE_FILE
        with self.lock():
            failure = records.load_if_intact(records.Failure, path)
            if not failure or failure.fold in {None, *self.recorded_folds()}:
                if failure:
                    path.with_suffix(".log").unlink(missing_ok=True)
                    path.unlink()
                else:
                    records.set_aside_damaged(path)

    def _refuse_outdated(self, stored: Manifest, manifest: Manifest) -> None:
        """Raise if a run from before version 0.3 used a rule that this version cannot reproduce."""
        if stored.job.settings.get("split.kind") == "scaffold":
            reason = "whose scaffold split could put stereoisomers in different folds"
        elif stored.metric == RELATIVE_ERROR:
            reason = "whose errors are relative to the mean, not to the median"
        elif stored.job.dataset.fingerprint != manifest.job.dataset.fingerprint:
            raise self._conflict("the data differ or are read differently; see the changelog")
        else:
            return
        raise UserError(
            f"{self.path} holds a run of an earlier version of ngnn, {reason}. Only that version "
            "can resume or repair it. Choose another output_dir to train it again."
        )

    def _holds_a_run(self) -> bool:
        """Return whether any file shows that ngnn has trained in this folder."""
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
        """Write `run.json`. If it was lost, first check that the remaining files are this run's."""
        receipts = (Receipt.read(self.fold(fold).path) for fold in sorted(self.requested_folds()))
        records_of_folds = (receipt.record for receipt in receipts if receipt)
        if record := self.record_if_intact() or next(records_of_folds, None):
            if record.key != manifest.job.key:
                raise self._conflict(_differences(record, manifest.job))
            if record.metric != manifest.metric:
                raise self._conflict(f"dataset.metric is {record.metric} there")
            manifest = _with_id(manifest, record.run_id)
        records.set_aside_damaged(self._manifest_file)
        records.write(manifest, self._manifest_file)

    def _conflict(self, difference: str) -> UserError:
        return UserError(
            f"{self.path} holds a different run ({difference}). Give that run's settings to resume "
            "it, choose another output_dir, or delete that folder."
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
    """Return whether the file is an undamaged JSON file that ngnn wrote."""
    return path.is_file() and "format_version" in (records.content_if_intact(path) or {})
