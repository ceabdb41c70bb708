"""Atomic writes, file locks, checksums, and a disk cache for arrays."""

import csv
import errno
import hashlib
import io
import itertools
import json
import logging
import os
import shutil
import sys
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

CHECKSUM_FILE = "checksum"
MAPPED_FROM_BYTES = 2**24
"""Arrays of this size or more are memory-mapped. Smaller ones are read into memory, where a later
disk failure cannot affect them."""
PROCESS_LIMITS = (errno.ENOMEM, errno.EMFILE)
"""These errors mean that the process ran out of resources, not that a file is damaged."""
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        if scratch.is_file():  # without fsync, a power cut could leave an empty file at `path`
            with scratch.open("r+b") as file:  # Windows can flush only a writable handle
                os.fsync(file.fileno())
        _replace(path, scratch)
    except OSError as error:
        # A failed write names no file, and the scratch name would mean nothing to the user.
        if error.errno and (error.filename is None or scratch.name in str(error.filename)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            remove(scratch)


def _replace(path: Path, scratch: Path) -> None:
    """Rename `scratch` to `path`. Retry on Windows, which refuses while either file is open."""
    for seconds in (0.05, 0.2, 0.75, 2) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(seconds)
    scratch.replace(path)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def set_aside(path: Path, why: str) -> Path:
    """Rename a file to an unused name such as `result.json.damaged-1`, and return that path."""
    names = (path.with_name(f"{path.name}.{why}-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def csv_writer(path: Path) -> Iterator[Any]:
    """Yield a CSV writer for an atomically written UTF-8 file with LF line endings."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        # The writer quotes a cell with a lone CR only if CR is in its line terminator. So it is
        # given CRLF, which is changed to LF on the way to the file.
        lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
        yield csv.writer(lines, lineterminator="\r\n")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a JSON object with one line for each key, which keeps long lists readable."""
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


@contextmanager
def locked(path: Path, if_waiting: str = "", wait: bool = True) -> Iterator[None]:
    """Hold an operating-system lock on `path`.

    If another process has the lock, log the message `if_waiting` and wait. With `wait=False`, raise
    `filelock.Timeout` instead. There is no fallback to a marker file, because the marker of a
    killed job would block all other jobs for ever.
    """
    lock = FileLock(path, fallback_to_soft=False)
    try:
        try:
            held = lock.acquire(blocking=wait and not if_waiting)
        except Timeout:
            if not wait:
                raise
            log.info(if_waiting)
            held = lock.acquire()
    except OSError as error:
        if error.errno in NO_LOCKS:
            reason = "its file system has no file locks (flock)"
            raise OSError(errno.ENOLCK, reason, str(path.parent)) from error
        raise
    with held:
        yield


def checksum(path: Path) -> str:
    """Return a fast hash of a file's content. It detects accidental damage, not tampering."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def is_sound_zip(path: Path) -> bool:
    """Return whether a zip file exists and matches its internal checksums.

    Checkpoints and `.npz` files are zip files, but `torch.load` does not verify them.
    """
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    with suppress(Exception):  # `zipfile` raises many kinds of error for a damaged file
        return zipfile.ZipFile(io.BytesIO(content)).testzip() is None
    return False


def cached_arrays(
    folder: Path, compute: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return the arrays cached in `folder`, computing them first if they are missing or damaged.

    When several jobs need them at once, one computes them and the others wait.
    """
    if (arrays := intact_arrays(folder)) is not None:
        return arrays
    with locked(folder.with_name(f"{folder.name}.lock")):
        if (arrays := intact_arrays(folder)) is not None:
            return arrays
        if folder.exists():
            log.warning(f"Rebuilding {folder}, which does not match its checksum.")
        for leftover in (folder, *folder.parent.glob(f".{folder.name}.*.partial")):
            remove(leftover)
        return _load(_store(compute(), folder))


def intact_arrays(folder: Path) -> dict[str, np.ndarray] | None:
    """Return the arrays that `cached_arrays` stored, or None if any is missing or damaged."""
    try:
        paths = sorted(folder.glob("*.npy"))
        if (folder / CHECKSUM_FILE).read_bytes() == _checksums(folder.name, paths):
            return _load(paths)
    except OSError as error:
        if error.errno in PROCESS_LIMITS:
            raise
    return None


def _store(arrays: Mapping[str, np.ndarray], folder: Path) -> list[Path]:
    with atomic(folder) as scratch:
        scratch.mkdir()
        paths = {scratch / f"{name}.npy": array for name, array in arrays.items()}
        for path, array in paths.items():
            with path.open("wb") as file:
                # With a real file object, NumPy's error for a full disk would have no errno.
                np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
        (scratch / CHECKSUM_FILE).write_bytes(_checksums(folder.name, sorted(paths)))
    return [folder / path.name for path in sorted(paths)]


def _checksums(entry: str, paths: list[Path]) -> bytes:
    with ThreadPoolExecutor(4) as threads:  # reading and hashing both release the GIL
        lines = threads.map(lambda path: f"{checksum(path)}  {path.name}", paths)
        return "\n".join([entry, *lines, ""]).encode()


def _load(paths: list[Path]) -> dict[str, np.ndarray]:
    # Copy-on-write, because Numba compiles every kernel again for read-only arrays.
    return {
        path.stem: np.asarray(
            np.load(path, mmap_mode="c" if path.stat().st_size >= MAPPED_FROM_BYTES else None)
        )
        for path in paths
    }
