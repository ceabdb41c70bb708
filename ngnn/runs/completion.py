"""Decides which folds of a training run are finished."""

from collections.abc import Collection, Iterable
from pathlib import Path

from ngnn.files import is_sound_zip
from ngnn.runs.folder import FoldFiles, RunFolder
from ngnn.runs.receipts import Receipt
from ngnn.runs.records import Record


def unfinished_folds(
    wanted: int | Iterable[int] | None, records: Collection[Record], folder: RunFolder | None = None
) -> set[int]:
    """Return the wanted folds that are not finished. The run is finished if there are none.

    A fold is finished if one of the records has its scores. If the run's folder is given, the
    fold's files must also be as training left them, with no repair under way.

    Args:
        wanted: The folds to check, as in `split.only`. None means every fold, and needs a record.
        records: Records of one run. Each may hold only some of its folds.
        folder: The run's folder. Leave it out for archived records, which have no other files.
    """
    if wanted is None:
        wanted = range(max(record.num_folds for record in records))
    left = {wanted} if isinstance(wanted, int) else set(wanted)
    for record in records:
        for fold in left & {run.fold for run in record.runs}:
            files = folder.fold(fold) if folder else None
            if not files or not (files.backup.exists() or damaged_files(files, record, fold)):
                left.remove(fold)
    return left


def damaged_files(files: FoldFiles, record: Record, fold: int) -> list[Path]:
    """Return the files of a recorded fold that are missing or have changed."""
    receipt = Receipt.read(files.path)
    if receipt and receipt.belongs_to(record, fold):
        paths = [files.path / name for name in receipt.checksums]
        return [path for path in paths if not receipt.matches(path)]
    # Another fold's receipt means that these files were copied from that fold too.
    return [p for p in expected_files(files, record, fold) if receipt or not is_sound_zip(p)]


def expected_files(files: FoldFiles, record: Record, fold: int) -> list[Path]:
    """Return the files that a finished fold must have, and any other results that it does have."""
    return sorted({*weight_files(files, record, fold), *files.results()})


def weight_files(files: FoldFiles, record: Record, fold: int) -> list[Path]:
    [epochs] = (len(run.train_loss) for run in record.runs if run.fold == fold)
    return [files.selected, *files.members(record.settings.get("train.ensemble_every"), epochs)]
