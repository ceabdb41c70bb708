"""What to tell the user when a disk is full, read-only, purged or failing."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ngnn.errors import UserError, raise_interruption_in
from ngnn.settings.root import RUNS, Config

REMEDIES = {
    ("ENOSPC", "EDQUOT", "EFBIG"): (
        "Free some space there, and the same command carries on. Or choose another {key}."
    ),
    ("EACCES", "EPERM", "EROFS"): "Get access to it, or choose another {key}.",
    ("EEXIST", "EISDIR", "ENOTDIR", "ENAMETOOLONG", "ELOOP"): "Choose another {key}.",
    ("ENOENT", "ESTALE"): "If it was removed just now, the same command makes up for the loss.",
    ("EIO", "EBUSY", "ENOTEMPTY"): "Repeat the command, or choose another {key} if it fails again.",
    ("ENOLCK",): "Choose another {key}, or have that file system mounted with locks.",
    (
        "ENOMEM",
        "EMFILE",
    ): "Raise the limit that `ulimit -a` shows, and the same command carries on.",
}
"""By the errors' names, since not every system has them all."""


@contextmanager
def explained(config: Config | None = None) -> Iterator[None]:
    """Turn such a failure into a `UserError`, which names the key that moves the files."""
    try:
        yield
    except Exception as error:
        raise_interruption_in(error)
        if message := _of_numbas_cache(error) or _of_a_file(error, config):
            raise UserError(message) from error
        raise


def _of_a_file(error: Exception, config: Config | None) -> str | None:
    if isinstance(error, OSError):
        for names, remedy in REMEDIES.items():
            if errno.errorcode.get(error.errno or 0) in names:
                advice = remedy.format(key=_key_of(error.filename, config))
                return f"Cannot use {error.filename or 'the disk'}: {error.strerror}. {advice}"
    return None


def _key_of(file: object, config: Config | None) -> str:
    if not (config and isinstance(file, str | Path)):
        return "folder"
    folders = {
        "cache_dir": config.cache_dir,
        "data_dir": config.data_dir,
        "output_dir": config.output_dir or RUNS,
    }
    # The failure may be that of making a folder above them.
    places = {key: folder.absolute() for key, folder in folders.items()}
    path = Path(file).absolute()
    holders = [key for key, place in places.items() if path.is_relative_to(place)]
    if holders:
        return max(holders, key=lambda key: len(places[key].parts))
    return " and ".join(k for k, place in places.items() if place.is_relative_to(path)) or "folder"


def _of_numbas_cache(error: Exception) -> str | None:
    """Numba keeps its compiled kernels on disk, and lets whatever goes wrong there escape."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, UserError) or "numba.core.caching" not in modules:
        return None
    return (
        f"Numba's cache of compiled code is damaged or cannot be written ({error}). "
        "Set the environment variable NUMBA_CACHE_DIR to a new folder on a disk with room."
    )
