"""One small run on a workbook with bounds, classes, gaps and salts, and its predictions."""

import csv
import json
from pathlib import Path

from openpyxl import Workbook

SMALL = "policy=none gnn.width=8 gnn.layers=1 train.epochs=2 split.folds=3 split.only=0 device=cpu"


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_from_a_workbook_to_predictions(ngnn):
    book = Workbook()
    book.active.append(["Canonical SMILES", "IC50 (µM)", "soluble"])
    for size in range(1, 31):
        value = None if size % 7 == 0 else size / 2 if size < 20 else ">10"
        book.active.append(["C" * size + "N", value, ["yes", "no", "no", None][size % 4]])
    book.save("assay (1).xlsx")
    table = "dataset=smiles", "dataset.path=assay (1).xlsx", "dataset.targets=[IC50 (µM),soluble]"
    code, output = ngnn(*table, *SMALL.split(), "output_dir=runs/Lösungen")
    assert code == 0, output
    assert "from 0.5 to 9.5, 9 lower bounds at 10, 4 of 30 missing" in output
    record = json.loads(Path("runs/Lösungen/result.json").read_text())
    scores = record["runs"][0]["scores"]["targets"]
    assert record["metric"] == "relative_error"
    assert "mae" in scores["IC50 (µM)"]["test"] and "rocauc" in scores["soluble"]["test"]
    assert rows("runs/Lösungen/held_out.csv")[-1]["IC50 (µM)_measured"] == ">10"
    assert ngnn("task=report")[0] == 0
    assert "ROC-AUC" in Path("runs/report/report.md").read_text()

    Path("new.smi").write_text("CCCN base\nCCC[NH3+].[O-]C(=O)C(F)(F)F salt\n")
    predict = "task=predict", "checkpoint=runs/Lösungen", "dataset.path=new.smi", "output_dir=out"
    assert ngnn(*predict)[0] == 0
    base, salt = rows("out/predictions.csv")
    assert (base["IC50 (µM)"], base["soluble_p_yes"]) == (salt["IC50 (µM)"], salt["soluble_p_yes"])
    assert (base["fragments"], salt["fragments"][:11]) == ("", "counter-ion")
    assert ngnn(*predict, "dataset.parent=false")[0] == 0
    assert "element F" in rows("out/predictions.csv")[1]["unseen"]
