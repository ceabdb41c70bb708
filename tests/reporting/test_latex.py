import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ngnn.reporting.latex import floats
from ngnn.reporting.latex_text import escape
from ngnn.reporting.writing import build_report
from ngnn.settings.reports import ReportSettings

RESULTS = Path(__file__).parents[2] / "results"
AWKWARD = '(I²-GNN) ± † ρ ≤ 中 é ą --x "q" !`a 5% & _y_ #1 $ ^ ~ \\input{z} [red] \x1b\nend'


def latex(*folders, **options):
    return floats(build_report(ReportSettings(folders=list(folders), **options)))


def bold_rows(text):
    return re.findall(r"^(\w+) & \\textbf", text, re.M)


@pytest.mark.parametrize(("metric", "best"), [("accuracy", ["A", "B"]), ("mae", ["C"])])
def test_the_best_is_bold_with_its_ties_unless_it_is_unfinished(runs, metric, best):
    scores = {"A": [0.8, 0.8], "B": [0.7, 0.9], "C": [0.5, 0.6], "D": [1, None], "E": [0.1, None]}
    for method, test in scores.items():
        runs.add(test, method, metric=metric)
    assert sorted(bold_rows(latex(runs.folder))) == best


def test_every_float_has_a_caption_and_its_own_label(runs):
    for name in ("a b", "a-b"):
        for number in range(40):
            runs.add([number / 50], f"M{number}", dataset={"name": name, "fingerprint": name})
    text = latex(runs.folder)
    labels = re.findall(r"\\caption\{.*\}\n\\label\{(.*)\}", text)
    assert len(set(labels)) == text.count(r"\begin{table}") == 6
    assert len(re.findall(r"^M\d+ &", text, re.M)) == 120 and bold_rows(text) == ["M39"] * 3


def test_a_wide_table_is_split_and_loses_no_score(runs):
    for number in range(14):
        runs.add([number / 50, 0.9], dataset={"name": f"set{number}", "fingerprint": str(number)})
    overview = latex(runs.folder).split("Leaderboard: set0")[0]
    assert "Overview, continued." in overview
    assert len(set(re.findall(r"& ([\d.]+) \$", overview))) == 14


def test_symbols_become_commands():
    assert escape("I²† é --x 中") == r"I\textsuperscript{2}$^\dagger$ \'{e} -{}-x {[}U+4E2D{]}"


def test_published_figures_can_be_left_out():
    shown, hidden = (
        build_report(ReportSettings(folders=[RESULTS / "table2"], published=published))
        for published in (True, False)
    )
    assert "Published" in floats(shown) and "published" not in floats(hidden).lower()
    ours = [[(e.section, e.row.label) for e in each.boards[0].entries] for each in (shown, hidden)]
    assert ours[0] == ours[1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles_and_fits_the_page(runs, tmp_path):
    every = " ".join(map(chr, [*range(0x20, 0x180), *range(0x391, 0x3CA), *range(0x2010, 0x20A0)]))
    for method in (AWKWARD, "(short)", "x" * 150):
        runs.add([0.5, len(method) / 200], method, dataset={"name": AWKWARD}, budget=AWKWARD)
    text = latex(runs.folder, title=AWKWARD, against="gnn.label='(short)'")
    assert text.isascii()
    packages = re.search(r"\\usepackage\{.*?\}", text)[0]
    body = rf"{text} \raggedright {escape(every)}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
