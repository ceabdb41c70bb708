"""The receipt that a fold writes when it finishes, by which damage is later detected."""

from __future__ import annotations

import gzip
import json
import zlib
from pathlib import Path
from typing import Literal

from ngnn.files import atomic, checksum
from ngnn.runs import migrations
from ngnn.runs.records import RESULT_FILE, Job, Record, Stored

RECEIPT_FILE = "receipt.json.gz"
"""The receipt is gzipped so that gzip's checksum reveals damage to the receipt itself."""


class Receipt(Stored):
    """Holds a finished fold's scores and the checksums of its files."""

    kind: Literal["receipt"] = "receipt"
    record: Record
    """The run's record, with only this fold in it."""
    checksums: dict[str, str]
    """The checksum of each file, by its name."""

    @classmethod
    def read(cls, folder: Path) -> Receipt | None:
        """Return the receipt in a fold's folder, or None if it is missing or damaged."""
        try:
            fields = json.loads(gzip.decompress((folder / RECEIPT_FILE).read_bytes()))
            record = migrations.upgraded(fields["record"], RESULT_FILE)
            return cls(record=Record.model_validate(record), checksums=fields["checksums"])
        except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError):
            return None

    def write(self, folder: Path) -> None:
        with atomic(folder / RECEIPT_FILE) as scratch:
            scratch.write_bytes(gzip.compress(self.model_dump_json().encode(), 1, mtime=0))

    def belongs_to(self, job: Job, fold: int) -> bool:
        """Return False if this receipt was copied from another run or another fold."""
        return (self.record.key, self.record.runs[0].fold) == (job.key, fold)

    def matches(self, path: Path) -> bool:
        """Return whether the file exists and has the checksum that was recorded for it."""
        return path.is_file() and checksum(path) == self.checksums.get(path.name)
