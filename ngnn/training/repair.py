"""Detects and restores missing or corrupt files in a run's folder."""

import json
import logging
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from ngnn.errors import UserError
from ngnn.files import atomic, checksum, is_sound_zip, remove, set_aside, write_text
from ngnn.runs import checkpoints, completion, records
from ngnn.runs.folder import RunFolder
from ngnn.runs.receipts import Receipt
from ngnn.runs.records import CURVES, FoldResult, Record
from ngnn.scoring import results
from ngnn.settings.training import TrainSettings

log = logging.getLogger(__name__)

SCORES_FILE = "scores.json"


@dataclass(frozen=True)
class RunRepair:
    """Records a run's finished folds, and works out how to restore a damaged one.

    A fold's scores are stored twice, in the run's `result.json` and in the fold's receipt, so that
    either file can be restored from the other.
    """

    folder: RunFolder
    job: records.Job
    settings: TrainSettings

    def is_finished(self, fold: int) -> bool:
        record = self._record_with(fold)
        return record is not None and not completion.unfinished_folds(fold, [record], self.folder)

    def reconcile(self) -> None:
        """Restore the record from the receipts, and then missing receipts from the record."""
        with self.folder.lock():
            stored = self._record_to_rewrite()
            receipts = map(self._receipt, sorted(self.folder.requested_folds()))
            parts = [receipt.record for receipt in receipts if receipt]
            record = reduce(partial(results.merge, settings=self.settings), parts, stored)
            if not record:
                return
            if not stored or _runs_as_text(stored) != _runs_as_text(record):
                log.warning(f"Restoring {records.RESULT_FILE} from the folds' receipts.")
                self._write(stored.model_copy(update={"runs": record.runs}) if stored else record)
            with_receipt = {part.runs[0].fold for part in parts}
            for run in record.runs:
                if run.fold not in with_receipt and self.is_finished(run.fold):
                    self._write_receipt(record.model_copy(update={"runs": [run]}))

    def back_up(self, fold: int) -> None:
        """Copy what is left of a finished fold's files, before the fold is trained again.

        Another machine or version may give other numbers, and the user may want the first ones.
        """
        files, record = self.folder.fold(fold), self._record_with(fold)
        if files.backup.exists() or not (record or files.selected.exists()):
            return
        damaged = completion.damaged_files(files, record, fold) if record else []
        lost = ", ".join(path.name for path in damaged) if record else "its scores"
        log.warning(f"Repairing fold {fold}. Missing or changed: {lost}.")
        with atomic(files.backup) as scratch:
            scratch.mkdir()
            for path in files.results():
                shutil.copyfile(path, scratch / path.name)
            if record:
                [run] = (run for run in record.runs if run.fold == fold)
                write_text(scratch / SCORES_FILE, run.model_dump_json())

    def trained_state(self, fold: int) -> dict[str, Any] | None:
        """Return a finished fold's weights and curves, or None if any weights are damaged.

        The fold's other files can be written again from this state, without training.
        """
        files, receipt = self.folder.fold(fold), self._receipt(fold)
        weights = completion.weight_files(files, receipt.record, fold) if receipt else []
        if not receipt or not all(map(receipt.matches, weights)):
            return None
        run = receipt.record.runs[0].model_dump()
        return {
            "selected": checkpoints.load(files.selected),
            "curves": {name: run[name] for name in (*CURVES, "epoch_seconds")},
            "scores_by_epoch": run["scores_by_epoch"],
        }

    def resumable_state(self, fold: int) -> dict[str, Any] | None:
        """Return the state that an interrupted fold saved, or None if it must start again."""
        files = self.folder.fold(fold)
        if not files.resume.exists():
            return None
        lost, state = [files.resume], {}
        with suppress(UserError):
            state = checkpoints.load(files.resume)
        if state and state.get("owner") in (None, self.owner_tag(fold)["owner"]):
            members = files.members(
                self.settings.ensemble_every, len(state["curves"]["train_loss"])
            )
            if not (lost := [path for path in members if not is_sound_zip(path)]):
                return state
        set_aside(files.resume, "unusable")
        log.warning(f"Fold {fold} starts again. Missing or changed: {lost[0].name}.")
        return None

    def owner_tag(self, fold: int) -> dict[str, str]:
        """Return the entry that marks a saved state, so that no other run or fold resumes it."""
        return {"owner": f"{self.job.run_id}/{fold}"}

    def record_fold(self, new: Record) -> None:
        """Write a fold's receipt and add it to `result.json`. Its other files must exist."""
        [run] = new.runs
        with self.folder.lock():
            self._write_receipt(new)
            self._write(results.merge(self._record_to_rewrite(), new, self.settings))
        if (backup := self.folder.fold(run.fold).backup).exists():
            if _has_curves_of(run, backup / SCORES_FILE):
                remove(backup)
            else:
                kept = set_aside(backup, "replaced")
                log.warning(f"Fold {run.fold} may have changed. Its earlier files are in {kept}")

    def require_finished(self, folds: Iterable[int]) -> None:
        if lost := [fold for fold in folds if not self.is_finished(fold)]:
            raise UserError(
                f"Files of the folds {lost} in {self.folder.path} were removed or changed while "
                "this command ran. Run the same command again to restore them."
            )

    def _receipt(self, fold: int) -> Receipt | None:
        """Return the fold's receipt, unless it was copied from another run or fold."""
        receipt = Receipt.read(self.folder.fold(fold).path)
        return receipt if receipt and receipt.belongs_to(self.job, fold) else None

    def _record_with(self, fold: int) -> Record | None:
        """Return a record of this run that has the fold's scores, preferably the receipt's."""
        receipt = self._receipt(fold)
        record = receipt.record if receipt else self.folder.record_if_intact()
        if record and record.key == self.job.key and any(run.fold == fold for run in record.runs):
            return record
        return None

    def _write_receipt(self, record: Record) -> None:
        [run] = record.runs
        files = self.folder.fold(run.fold)
        paths = completion.expected_files(files, record, run.fold)
        Receipt(record=record, checksums={p.name: checksum(p) for p in paths}).write(files.path)

    def _record_to_rewrite(self) -> Record | None:
        if not (record := self.folder.record_if_intact()):
            records.set_aside_damaged(self.folder.path / records.RESULT_FILE)
        return record

    def _write(self, record: Record) -> None:
        record.complete = self.folder.requested_folds() <= {run.fold for run in record.runs}
        records.write(record, self.folder.path / records.RESULT_FILE)


def _runs_as_text(record: Record) -> str:
    """Serialise the folds' results for comparison, because NaN equals NaN only as text."""
    return record.model_dump_json(include={"runs"})


def _has_curves_of(run: FoldResult, path: Path) -> bool:
    try:
        earlier = FoldResult.model_validate(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return False
    return earlier.model_dump_json(include={*CURVES}) == run.model_dump_json(include={*CURVES})
