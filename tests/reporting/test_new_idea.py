"""The files and commands of docs/new-idea.md, with one epoch."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from scipy.stats import ttest_rel

PAGE = (Path(__file__).parents[2] / "docs/new-idea.md").read_text(encoding="utf-8")
BRIEFLY = ["train.epochs=1", "train.at_a_time=1", "device=cpu"]


def test_from_a_plug_in_to_its_latex(ngnn, monkeypatch):
    for name, text in re.findall(r"```\w+\n[#%] (\S+)\n(.*?)```", PAGE, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    for command in re.findall(r"^ngnn (.*)", PAGE, re.M):
        code, output = ngnn(*shlex.split(command), *BRIEFLY * ("task=" not in command))
        assert code == 0, output

    def scores(line):
        paths = [next(Path("runs").glob(f"*{id}/result.json")) for id in line["run_ids"].split()]
        runs = [json.loads(path.read_text())["runs"][0] for path in paths]
        return [run["test"] for run in sorted(runs, key=lambda run: run["seed"])]

    with Path("tables/report.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    rows = {(line["method"], line["variant"]): scores(line) for line in lines if line["run_ids"]}
    assert [len(seeds) for seeds in rows.values()] == [3] * 4
    tests = [line for line in lines if line["against"]]
    assert sorted(line["against"] for line in tests) == ["DSS-GNN (EGO+)"] * 3 + ["SUN (EGO+)"] * 3
    for line in tests:
        expected = ttest_rel(rows[line["method"], line["variant"]], rows[line["against"], ""])
        assert float(line["paired_p"]) == pytest.approx(expected.pvalue)

    tables = Path("tables/report.tex").read_text()
    paper = Path("paper.tex").read_text()
    assert re.search(r"\\usepackage\{.*?\}", tables)[0] in paper and r"\textbf" in tables
    for label in re.findall(r"\\ref(\{.*?\})", paper):
        assert rf"\label{label}" in tables
