"""Downloads a benchmark's files atomically, so that a failure leaves no partial files behind."""

import logging
import shutil
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from tqdm import tqdm

from ngnn.errors import UserError
from ngnn.files import locked

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30


def github(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def bad_file(path: Path, problem: object) -> UserError:
    """Build the error for a benchmark's file that does not hold what its publisher put there."""
    return UserError(f"Cannot read {path}: {problem}. Delete it to download it again.")


def size_note(count: int, published: int | None, noun: str = "graphs") -> str:
    """Return a caveat if a benchmark's files do not have the published size, or else nothing."""
    differs = published not in (None, count)
    return f"{count:,} {noun}, not the published {published:,}" if differs else ""


def fetch(url: str, folder: Path, names: Sequence[str]) -> list[Path]:
    """Return the paths of the named files in `folder`, and download `url` first if any is missing.

    `url` is either the single file or a zip archive that contains all of them.
    """
    paths = [folder / name for name in names]
    if all(map(Path.is_file, paths)):
        return paths
    is_zip = urlsplit(url).path.endswith(".zip")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / ".download.lock"):
            if not all(map(Path.is_file, paths)):
                with tempfile.TemporaryDirectory(prefix=".partial", dir=folder) as scratch:
                    file = Path(scratch) / Path(names[0]).name
                    _download(url, file)
                    _move_in(_unzip(file, names) if is_zip else file.parent, folder, names)
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        by_hand = (
            f"unpack it so that {folder} holds {', '.join(names)} and the files beside them"
            if is_zip
            else f"save it as {paths[0]}"
        )
        raise UserError(
            f"Could not download {url}: {error}. Try again, or fetch it by hand and {by_hand}."
        ) from None
    return paths


def _download(url: str, path: Path) -> None:
    log.info("Downloading %s", url)
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = response.length
        if response.peek().lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
            raise OSError("the server sent a web page instead of the file")
        with tqdm.wrapattr(file, "write", total=size, desc="Downloading", disable=None) as counted:
            shutil.copyfileobj(response, counted)
        if not file.tell() or file.tell() < (size or 0):
            raise OSError(f"the connection ended after {file.tell()} bytes")


def _unzip(file: Path, names: Sequence[str]) -> Path:
    """Unpack an archive beside itself, and return the folder in it that holds the named files."""
    unpacked = file.with_name("unpacked")
    with zipfile.ZipFile(file) as archive:
        archive.extractall(unpacked)
    for root in (unpacked, *unpacked.glob("*")):
        if all((root / name).is_file() for name in names):
            return root
    raise OSError("the archive lacks the expected files")


def _move_in(source: Path, folder: Path, names: Sequence[str]) -> None:
    """Move files into `folder` without overwriting. `names` go last: they mark a full download."""
    files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    for file in sorted(files, key=lambda file: file.as_posix() in names):
        if not (folder / file).exists():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (source / file).replace(folder / file)
