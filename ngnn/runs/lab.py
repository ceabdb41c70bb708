"""The `result.json` of a task of the lab."""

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

Result = dict[str, Any]


class ResultFile:
    def __init__(
        self, config: Config, dataset: Dataset | None = None, beside: Sequence[str] = ()
    ) -> None:
        """Refuse a folder that holds another run, or foreign files with the names `beside`."""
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
        (self.folder / ".lock").touch()  # marks the folder as ours, should the result be damaged
        self.read()

    def read(self) -> Result:
        """What this run has written so far."""
        result, ours = records.content_if_intact(self.path), self._header
        if result is None:
            return {}
        if (result.get("kind"), result.get("task")) != (ours.kind, ours.task):
            difference = "it is another task's"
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

    def write(self, result: Result) -> None:
        if records.content_if_intact(self.path) is None:
            records.clear_away(self.path)
        write_json(self.path, self._header.model_dump() | result)

    def lock(self) -> AbstractContextManager[None]:
        """To be held from reading to writing, where jobs share the file."""
        return locked(self.folder / ".lock")


def describe(dataset: Dataset, num_graphs: int) -> Result:
    return {"name": dataset.name, "num_graphs": num_graphs, "fingerprint": dataset.fingerprint}


def fingerprint(result: Result) -> str:
    return result.get("dataset", {}).get("fingerprint", "")
