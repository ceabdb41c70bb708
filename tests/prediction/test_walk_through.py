"""The commands of docs/own-data.md, on fewer molecules and with a tiny model."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "own-data.md").read_text(encoding="utf-8")
BRIEFLY = ["train.epochs=2", "split.only=0", "gnn.width=8", "gnn.layers=1", "device=cpu"]


def test_from_a_spreadsheet_to_intervals(ngnn):
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})
    for name, count in [("assay.xlsx", 100), ("new.xlsx", 4)]:
        pd.read_excel(name, nrows=count).to_excel(name, index=False)
    for command in re.findall(r"```sh\nngnn (.*?)```", PAGE, re.S):
        code, output = ngnn(*shlex.split(command), *BRIEFLY * ("task=" not in command))
        assert code == 0, output
    for written in re.findall(r"`(\w+/\w+\.\w+)`", PAGE):
        assert Path(written).is_file()
    rows = pd.read_csv("predicted/predictions.csv")
    assert (rows["activity_low"] < rows["activity"]).all()
    assert (rows["activity"] < rows["activity_high"]).all()
    assert rows["nearest"].isin(pd.read_excel("assay.xlsx")["smiles"]).all()
    error = (rows["activity"] - rows["input_activity"]).abs().mean()
    scores = json.loads(Path("checked/scores.json").read_text())
    assert scores["activity"]["mae"] == pytest.approx(error)
    assert Path("explained/explanations.html").read_text().count("<svg") == 4


@pytest.mark.slow
def test_the_same_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, scope = (DOCS / "python.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"## Train and predict\s+```python\n(.*?)```", page, re.S)[1], scope)
    assert scope["rows"]["activity_low"].notna().all() and len(scope["atoms"]) == 11
