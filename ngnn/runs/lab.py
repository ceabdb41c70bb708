"""Reads and writes the `result.json` of the expressivity tasks: distinguish, brec and simulate."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ngnn.data import Dataset
from ngnn.errors import UserError
from ngnn.files import locked, write_json
from ngnn.output_folder import refuse_to_replace
from ngnn.runs import identity, records
from ngnn.runs.folder import is_record
from ngnn.settings.root import Config

LabResult = dict[str, Any]


class ResultFile:
    """Guards one run's `result.json` against being mixed with another run's."""

    def __init__(
        self, config: Config, dataset: Dataset | None = None, beside: Sequence[str] = ()
    ) -> None:
        """Raise if the folder holds another run, or a user's own file with a name in `beside`."""
        self._fingerprint = dataset.fingerprint if dataset else ""
        self.folder = identity.run_folder(config, self._fingerprint)
        self.path = self.folder / records.RESULT_FILE
        self._header = records.LabHeader(
            task=config.task,
            run_id=identity.run_id(config, self._fingerprint),
            settings=identity.settings(config),
        )
        if not (is_record(self.path) or (self.folder / ".lock").exists()):
            refuse_to_replace([self.path, *map(self.folder.joinpath, beside)])
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / ".lock").touch()  # marks the folder as ours even if the result is damaged
        self.read()

    def read(self) -> LabResult:
        """Return what this run has written so far, or an empty dictionary."""
        result, ours = records.content_if_intact(self.path), self._header
        if result is None:
            return {}
        if (result.get("kind"), result.get("task")) != (ours.kind, ours.task):
            difference = "another task wrote it"
        elif fingerprint(result) != self._fingerprint:
            difference = "the data differ"
        else:
            theirs = records.checked(records.LabHeader, result, self.path).settings
            if identity.canonical(theirs) == identity.canonical(ours.settings):
                return result
            difference = identity.differences(theirs, ours.settings)
        raise UserError(
            f"{self.path} is not the result of this run ({difference}). "
            "Choose another output_dir, or delete that folder."
        )

    def write(self, result: LabResult) -> None:
        if records.content_if_intact(self.path) is None:
            records.set_aside_damaged(self.path)
        write_json(self.path, self._header.model_dump() | result)

    def lock(self) -> AbstractContextManager[None]:
        """Return the lock to hold from reading to writing, if several jobs write this file."""
        return locked(self.folder / ".lock")


def describe(dataset: Dataset, num_graphs: int) -> LabResult:
    return {"name": dataset.name, "num_graphs": num_graphs, "fingerprint": dataset.fingerprint}


def fingerprint(result: LabResult) -> str:
    return result.get("dataset", {}).get("fingerprint", "")
