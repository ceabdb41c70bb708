"""Finding what a run's folder has lost, and making up for it without losing anything more."""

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
from ngnn.runs import checkpoints, records
from ngnn.runs.folder import RunFolder
from ngnn.runs.receipts import Receipt
from ngnn.runs.records import CURVES, FoldResult, Record
from ngnn.scoring import results
from ngnn.settings.training import TrainSettings

log = logging.getLogger(__name__)

SCORES_FILE = "scores.json"


@dataclass(frozen=True)
class RunRepair:
    """A fold is finished if its scores are known and all of its files are as it left them.

    The scores are kept twice, in the run's record and in the fold's receipt, so either can be lost.
    """

    folder: RunFolder
    job: records.Job
    settings: TrainSettings

    def is_finished(self, fold: int) -> bool:
        run = self._run(fold)
        return bool(run and not self.folder.fold(fold).backup.exists() and not self._lost(run))

    def reconcile(self) -> None:
        """Restore the record from the receipts, and then missing receipts from the record."""
        with self.folder.lock():
            stored = self._record_to_rewrite()
            receipts = map(self._receipt, sorted(self.folder.requested_folds()))
            parts = [receipt.record for receipt in receipts if receipt]
            if not (
                record := reduce(partial(results.merge, settings=self.settings), parts, stored)
            ):
                return
            if not stored or _runs_as_text(stored) != _runs_as_text(record):
                log.warning(f"Restoring {records.RESULT_FILE} from the folds' receipts.")
                self._write(stored.model_copy(update={"runs": record.runs}) if stored else record)
            with_receipt = {part.runs[0].fold for part in parts}
            for run in record.runs:
                if run.fold not in with_receipt and self.is_finished(run.fold):
                    self._write_receipt(record.model_copy(update={"runs": [run]}))

    def begin(self, fold: int) -> None:
        """Before training a fold that had finished, copy what is left of it.

        Another machine or version gives other numbers, and the user may want the first ones.
        """
        files, run = self.folder.fold(fold), self._run(fold)
        if files.backup.exists() or not (run or files.selected.exists()):
            return
        lost = ", ".join(path.name for path in self._lost(run)) if run else "its scores"
        log.warning(f"Repairing fold {fold}. Missing or changed: {lost}.")
        with atomic(files.backup) as scratch:
            scratch.mkdir()
            for path in files.results():
                shutil.copyfile(path, scratch / path.name)
            if run:
                write_text(scratch / SCORES_FILE, run.model_dump_json())

    def trained_state(self, fold: int) -> dict[str, Any] | None:
        """If none of its weights are lost, a fold's other files can be written without training."""
        files, receipt = self.folder.fold(fold), self._receipt(fold)
        if not receipt or not all(map(receipt.vouches_for, self._weights(receipt.record.runs[0]))):
            return None
        run = receipt.record.runs[0].model_dump()
        return {
            "selected": checkpoints.load(files.selected),
            "curves": {name: run[name] for name in (*CURVES, "epoch_seconds")},
            "scores_by_epoch": run["scores_by_epoch"],
        }

    def resumable_state(self, fold: int) -> dict[str, Any] | None:
        files = self.folder.fold(fold)
        if not files.resume.exists():
            return None
        lost, state = [files.resume], {}
        with suppress(UserError):
            state = checkpoints.load(files.resume)
        if state and state.get("owner") in (None, self.mark(fold)["owner"]):
            members = files.members(
                self.settings.ensemble_every, len(state["curves"]["train_loss"])
            )
            if not (lost := [path for path in members if not is_sound_zip(path)]):
                return state
        set_aside(files.resume, "unusable")
        log.warning(f"Fold {fold} starts again. Missing or changed: {lost[0].name}.")
        return None

    def mark(self, fold: int) -> dict[str, str]:
        """To be added to a state, so that no other run or fold carries on from it."""
        return {"owner": f"{self.job.run_id}/{fold}"}

    def enter(self, new: Record) -> None:
        """Record a fold whose files are all written."""
        [run] = new.runs
        with self.folder.lock():
            self._write_receipt(new)
            self._write(results.merge(self._record_to_rewrite(), new, self.settings))
        if (backup := self.folder.fold(run.fold).backup).exists():
            if _has_curves_of(run, backup / SCORES_FILE):
                remove(backup)
            else:
                kept = set_aside(backup, "replaced")
                log.warning(f"Fold {run.fold} may differ from what it was, which is kept in {kept}")

    def require_finished(self, folds: Iterable[int]) -> None:
        if lost := [fold for fold in folds if not self.is_finished(fold)]:
            raise UserError(
                f"Files of the folds {lost} in {self.folder.path} were removed or changed while "
                "this command ran. The same command makes up for the loss."
            )

    def _receipt(self, fold: int) -> Receipt | None:
        """Not one that was copied from another run or fold."""
        if not (receipt := Receipt.read(self.folder.fold(fold).path)):
            return None
        ours = (receipt.record.key, receipt.record.runs[0].fold) == (self.job.key, fold)
        return receipt if ours else None

    def _run(self, fold: int) -> FoldResult | None:
        receipt = self._receipt(fold)
        record = receipt.record if receipt else self.folder.record_if_intact()
        return next((run for run in record.runs if run.fold == fold), None) if record else None

    def _weights(self, run: FoldResult) -> list[Path]:
        files = self.folder.fold(run.fold)
        return [files.selected, *files.members(self.settings.ensemble_every, len(run.train_loss))]

    def _lost(self, run: FoldResult) -> list[Path]:
        files = self.folder.fold(run.fold)
        if receipt := self._receipt(run.fold):
            paths = [files.path / name for name in receipt.checksums]
            return [path for path in paths if not receipt.vouches_for(path)]
        if Receipt.read(files.path):  # so these files are another fold's
            return files.results()
        return [p for p in sorted({*self._weights(run), *files.results()}) if not is_sound_zip(p)]

    def _write_receipt(self, record: Record) -> None:
        [run] = record.runs
        files = self.folder.fold(run.fold)
        paths = sorted({*self._weights(run), *files.results()})
        Receipt(record=record, checksums={p.name: checksum(p) for p in paths}).write(files.path)

    def _record_to_rewrite(self) -> Record | None:
        if not (record := self.folder.record_if_intact()):
            records.clear_away(self.folder.path / records.RESULT_FILE)
        return record

    def _write(self, record: Record) -> None:
        record.complete = self.folder.requested_folds() <= {run.fold for run in record.runs}
        records.write(record, self.folder.path / records.RESULT_FILE)


def _runs_as_text(record: Record) -> str:
    """In which NaN equals NaN."""
    return record.model_dump_json(include={"runs"})


def _has_curves_of(run: FoldResult, path: Path) -> bool:
    try:
        earlier = FoldResult.model_validate(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return False
    return earlier.model_dump_json(include={*CURVES}) == run.model_dump_json(include={*CURVES})
