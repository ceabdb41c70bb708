import errno
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from ngnn import files

ARRAYS = {"a": np.arange(6).reshape(2, 3), "b.0": np.array(["text"]), "empty": np.zeros((2, 0))}


@pytest.fixture(params=[0, files.MAPPED_FROM_BYTES], ids=["mapped", "read"])
def computations(request, monkeypatch):
    """Gives how many it has taken so far to get the right arrays from a folder."""
    monkeypatch.setattr(files, "MAPPED_FROM_BYTES", request.param)
    calls = []

    def count(folder):
        np.testing.assert_equal(
            files.cached_arrays(folder, lambda: calls.append(1) or ARRAYS), ARRAYS
        )
        return len(calls)

    return count


def test_one_changed_bit_is_noticed_whatever_the_files_time(tmp_path, computations):
    entry = tmp_path / "entry"
    assert computations(entry) == computations(entry) == 1
    for path in entry.iterdir():
        content, time = path.read_bytes(), path.stat().st_mtime_ns
        for place, byte in list(enumerate(content))[::-7]:
            path.write_bytes(content[:place] + bytes([byte ^ 1]) + content[place + 1 :])
            os.utime(path, ns=(time, time))
            assert files.intact_arrays(entry) is None
        path.write_bytes(content)
    assert computations(entry) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda entry: (entry / "empty.npy").unlink(),
        lambda entry: (entry / "checksum").unlink(),
        lambda entry: np.save(entry / "more.npy", [1]),
        lambda entry: [path.unlink() for path in entry.iterdir()],
        lambda entry: (files.remove(entry), entry.touch()),
        lambda entry: entry.rename(entry.with_name(".entry.1.partial")),
    ],
)
def test_an_entry_with_other_files_is_rebuilt_once(tmp_path, computations, change):
    computations(tmp_path / "entry")
    change(tmp_path / "entry")
    assert computations(tmp_path / "entry") == computations(tmp_path / "entry") == 2
    assert {path.name for path in tmp_path.iterdir()} <= {"entry", "entry.lock"}


def test_an_entry_under_anothers_name_is_rebuilt(tmp_path, computations):
    files.cached_arrays(tmp_path / "other", lambda: {"a": np.ones(1)})
    assert computations((tmp_path / "other").rename(tmp_path / "entry")) == 1


def test_writing_follows_the_rules_of_windows(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "A reader has it open")], Path.replace

    def replace_unless_open(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda handle: os.write(handle, b""))  # fails if it only reads
        patch.setattr(Path, "replace", replace_unless_open)
        patch.setattr(sys, "platform", "win32")
        files.write_text(tmp_path / "a", "text")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_a_lack_of_memory_does_not_cost_a_good_entry(tmp_path, computations, monkeypatch):
    def no_room(*arguments, **options):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    computations(tmp_path / "entry")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="memory"):
        patch.setattr(np, "load", no_room)
        computations(tmp_path / "entry")
    assert computations(tmp_path / "entry") == 1
