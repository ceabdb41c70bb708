"""What a finished fold leaves as proof: its own record, and the checksums of its files."""

from __future__ import annotations

import gzip
import json
import zlib
from pathlib import Path
from typing import Literal

from ngnn.files import atomic, checksum
from ngnn.runs import migrations
from ngnn.runs.records import RESULT_FILE, Record, Stored

RECEIPT_FILE = "receipt.json.gz"
"""Gzip has a checksum of its own."""


class Receipt(Stored):
    kind: Literal["receipt"] = "receipt"
    record: Record
    """Of this fold alone."""
    checksums: dict[str, str]
    """By the file's name."""

    @classmethod
    def read(cls, folder: Path) -> Receipt | None:
        """None if it is missing or damaged."""
        try:
            fields = json.loads(gzip.decompress((folder / RECEIPT_FILE).read_bytes()))
            record = migrations.upgraded(fields["record"], RESULT_FILE)
            return cls(record=Record.model_validate(record), checksums=fields["checksums"])
        except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError):
            return None

    def write(self, folder: Path) -> None:
        with atomic(folder / RECEIPT_FILE) as scratch:
            scratch.write_bytes(gzip.compress(self.model_dump_json().encode(), 1, mtime=0))

    def vouches_for(self, path: Path) -> bool:
        return path.is_file() and checksum(path) == self.checksums.get(path.name)


def folds_with_losses(run_folder: Path) -> set[int]:
    """As far as their receipts tell."""
    return {
        receipt.record.runs[0].fold
        for folder in run_folder.glob("fold-*/")
        if (receipt := Receipt.read(folder))
        and not all(receipt.vouches_for(folder / name) for name in receipt.checksums)
    }
