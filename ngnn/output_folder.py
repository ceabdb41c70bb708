"""Writing results into a folder that may also hold a user's own files."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ngnn.errors import UserError
from ngnn.files import atomic, checksum, set_aside

log = logging.getLogger(__name__)

LIST_FILE = ".ngnn-written"


@dataclass(frozen=True)
class OutputFolder:
    """Writes files into a folder, and keeps a list of their checksums there.

    Only a listed file is ever replaced or deleted. Any other file is *foreign*: it is the user's.
    A file that the user has edited no longer matches its checksum, and so becomes foreign.
    """

    path: Path
    key: str = "output_dir"
    """The config key that sets the folder, which error messages name."""

    def claim(self, names: Iterable[str]) -> None:
        """Raise a `UserError` if a foreign file has one of these names."""
        refuse_to_replace([self.path / name for name in names if self._is_foreign(name)], self.key)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a temporary path, which is renamed to `name` if the block succeeds.

        A foreign file of that name is first renamed, so that it is not lost.
        """
        path = self.path / name
        with atomic(path) as scratch:
            yield scratch
            if (entry := _entry(scratch, name)) not in self._entries():
                # Appending needs no lock, and a kill before the rename leaves the old file listed.
                with (self.path / LIST_FILE).open("ab") as file:
                    file.write(b"\n" + entry)
            if self._is_foreign(name):
                kept = set_aside(path, "changed")
                log.warning(f"{path} was changed outside ngnn, so it is kept as {kept.name}.")

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def remove(self, names: Iterable[str]) -> None:
        """Delete the named files, except foreign ones."""
        for name in names:
            if not self._is_foreign(name):
                (self.path / name).unlink(missing_ok=True)

    def _is_foreign(self, name: str) -> bool:
        path = self.path / name
        if path.is_symlink() or path.is_dir():
            return True
        return path.exists() and _entry(path, name) not in self._entries()

    def _entries(self) -> list[bytes]:
        path = self.path / LIST_FILE
        return path.read_bytes().splitlines() if path.exists() else []


def refuse_to_replace(paths: Iterable[Path], key: str = "output_dir") -> None:
    """Raise a `UserError` if any of the paths exists. `key` is the config key of their folder."""
    if found := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise UserError(
            f"This command would replace {', '.join(found)}, which ngnn did not write, or which "
            f"has been edited since. Choose another {key}, or move what is in the way."
        )


def _entry(path: Path, name: str) -> bytes:
    return f"{checksum(path)}  {name}".encode()
