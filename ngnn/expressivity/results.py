"""The `result.json` of a task of the lab."""

import json
from typing import Any

from filelock import FileLock

from ngnn import identity
from ngnn.config.root import Config
from ngnn.data import Dataset
from ngnn.errors import UserError
from ngnn.files import write_json
from ngnn.reporting.records import RESULT_FILE

Result = dict[str, Any]


class ResultFile:
    def __init__(self, config: Config, dataset: Dataset | None = None) -> None:
        """Refuses a folder that holds another run."""
        fingerprint = dataset.fingerprint if dataset else ""
        self.folder = identity.run_folder(config, fingerprint)
        self.path = self.folder / RESULT_FILE
        self._about = {
            "format_version": 1,
            "task": config.task,
            "run_id": identity.run_id(config, fingerprint),
            "settings": identity.settings(config),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        self.read()

    def read(self) -> Result:
        """What this run has written so far."""
        try:
            result = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            result = None
        if not isinstance(result, dict) or result.get("run_id") != self._about["run_id"]:
            raise UserError(
                f"{self.path} is not the result of this run. "
                "Choose another output_dir, or delete that folder."
            )
        return result

    def write(self, result: Result) -> None:
        write_json(self.path, self._about | result)

    def lock(self) -> FileLock:
        """To be held from reading to writing, where jobs share the file."""
        return FileLock(self.folder / ".lock")


def describe(dataset: Dataset, num_graphs: int) -> Result:
    return {"name": dataset.name, "num_graphs": num_graphs, "fingerprint": dataset.fingerprint}
