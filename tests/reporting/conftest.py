import csv
import hashlib
import json

import pytest

from ngnn.reporting.writing import write_report
from ngnn.runs import records
from ngnn.settings.reports import ReportSettings


class Runs:
    """A folder of made-up records."""

    def __init__(self, root):
        self.folder = root / "runs"
        self.output = root / "report"

    def add(self, test, method="GIN", settings=None, seed=0, at=None, each=None, **fields):
        """`test` and the lists in `each` have one value for each fold; None leaves a fold out."""
        each = {"valid": [0.5] * len(test), "test": test, "test_last": test} | (each or {})
        curve = [0.9, 0.6, 0.3]
        runs = [
            records.FoldResult(
                **{"train_loss": curve, "valid_score": curve, "epoch_seconds": [9.0, 2.0, 2.0]}
                | {name: values[fold] for name, values in each.items()},
                fold=fold,
                seed=seed,
                best_epoch=1,
            )
            for fold, score in enumerate(test)
            if score is not None
        ]
        defaults = {"metric": "accuracy", "num_parameters": 1234, "preprocess_seconds": 0.0}
        job = self._job(method, settings, seed, fields.pop("dataset", {}))
        record = records.Record(**defaults | job | fields, num_folds=len(test), runs=runs)
        folder = self.folder / (at or record.run_id)
        records.write(record, folder / records.RESULT_FILE)
        return folder

    def fail(self, error, method="GIN", settings=None, seed=0, fold=None):
        failure = records.Failure(**self._job(method, settings, seed, {}), error=error, fold=fold)
        records.write(failure, self.folder / failure.run_id / records.FAILURE_FILE)

    def report(self, missing=(), wandb=None, **options):
        """Write the report, and return the lines of its CSV."""
        settings = ReportSettings(folders=[self.folder], output=self.output, **options)
        write_report(settings, missing, wandb)
        with (self.output / "report.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def text(self, suffix="md"):
        return (self.output / f"report.{suffix}").read_text(encoding="utf-8")

    @staticmethod
    def _job(method, settings, seed, dataset):
        settings = (
            {"gnn.label": method, "seed": seed} if settings is None else settings | {"seed": seed}
        )
        dataset = {"name": "toy", "num_graphs": 100, "fingerprint": "f" * 32} | dataset
        digest = hashlib.sha256(json.dumps([settings, dataset], sort_keys=True).encode())
        run_id = digest.hexdigest()[:12]
        return {"run_id": run_id, "method": method, "settings": settings, "dataset": dataset}


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)
