"""Error messages for a disk that is full, read-only or failing, or whose files were deleted."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ngnn.errors import UserError, raise_interruption_in
from ngnn.settings.root import RUNS, Config

REMEDIES = {
    ("ENOSPC", "EDQUOT", "EFBIG"): (
        "Free some space there and run the same command again, or choose another {key}."
    ),
    ("EACCES", "EPERM", "EROFS"): "Get access to it, or choose another {key}.",
    ("EEXIST", "EISDIR", "ENOTDIR", "ENAMETOOLONG", "ELOOP"): "Choose another {key}.",
    ("ENOENT", "ESTALE"): "If it was just deleted, run the same command again to restore it.",
    ("EIO", "EBUSY", "ENOTEMPTY"): "Repeat the command, or choose another {key} if it fails again.",
    ("ENOLCK",): "Choose another {key}, or have that file system mounted with locks.",
    ("ENOMEM", "EMFILE"): "Raise the limit that `ulimit -a` shows, and run the same command again.",
}
"""The advice for each `errno` name. Not every system defines all of these constants."""


@contextmanager
def explained(config: Config | None = None) -> Iterator[None]:
    """Turn a disk error into a `UserError` that names the config key of the folder."""
    try:
        yield
    except Exception as error:
        raise_interruption_in(error)
        if message := _numba_cache_message(error) or _file_message(error, config):
            raise UserError(message) from error
        raise


def _file_message(error: Exception, config: Config | None) -> str | None:
    if isinstance(error, OSError):
        for names, remedy in REMEDIES.items():
            if errno.errorcode.get(error.errno or 0) in names:
                advice = remedy.format(key=_folder_key(error.filename, config))
                return f"Cannot use {error.filename or 'the disk'}: {error.strerror}. {advice}"
    return None


def _folder_key(file: object, config: Config | None) -> str:
    """Return the config key of the innermost folder that holds `file`, or else "folder"."""
    if not (config and isinstance(file, str | Path)):
        return "folder"
    folders = {
        "cache_dir": config.cache_dir,
        "data_dir": config.data_dir,
        "output_dir": config.output_dir or RUNS,
    }
    places = {key: folder.absolute() for key, folder in folders.items()}
    path = Path(file).absolute()
    holders = [key for key, place in places.items() if path.is_relative_to(place)]
    if holders:
        return max(holders, key=lambda key: len(places[key].parts))
    # The path may be a parent of these folders that could not be created.
    return " and ".join(k for k, place in places.items() if place.is_relative_to(path)) or "folder"


def _numba_cache_message(error: Exception) -> str | None:
    """Return a message if the error came from Numba's disk cache, which catches none itself."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, UserError) or "numba.core.caching" not in modules:
        return None
    return (
        f"Numba's cache of compiled code is damaged or cannot be written ({error}). "
        "Set the environment variable NUMBA_CACHE_DIR to a new folder on a disk with room."
    )
