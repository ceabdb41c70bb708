import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from ngnn.errors import UserError
from ngnn.settings.training import WandbSettings

AWKWARD = "=1+1 </script><b>x</b> | 5% & _y_ \\input{z} [red] \x1b[2J\nend"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def charts(self):
        return json.loads(next(text for text in self.texts if text.startswith("[{")))


def test_a_users_text_stays_text_in_every_format(runs, capsys):
    runs.add([0.5, 0.6], AWKWARD, dataset={"name": AWKWARD, "note": AWKWARD}, budget=AWKWARD)
    [line] = runs.report(title=AWKWARD)
    assert line["method"].startswith("'=1+1") and line["dataset"].startswith("'=1+1")

    printed = capsys.readouterr().out
    assert "[red]" in printed and "\x1b" not in printed

    page = Page(runs.text("html"))
    assert "b" not in page.tags and AWKWARD in page.texts
    assert page.charts[0]["series"][0]["label"].startswith(AWKWARD)

    table = [row for row in runs.text().splitlines() if row.startswith("|")]
    assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table}) == 1
    assert "<b>" not in runs.text() and r"\_y\_" in runs.text()

    assert r"5\% \& \_y\_ \textbackslash{}input\{z\}" in runs.text("tex")
    assert r"\input" not in runs.text("tex")


def test_the_page_needs_no_other_file(runs):
    runs.add([0.5])
    runs.report()
    assert all(link.startswith(("#", "data:")) for link in Page(runs.text("html")).links)


def test_curves_are_averaged_over_the_epochs_that_every_run_reached(runs):
    runs.add([0.5, 0.7], each={"train_loss": [[4.0, 2.0, 1.0], [2.0, 1.0]]})
    runs.report()
    [series] = Page(runs.text("html")).charts[0]["series"]
    assert series["curves"]["train_loss"] == [[1, 3.0], [2, 1.5]]
    assert (series["test"], series["seconds"]) == (pytest.approx(60), 2.0)


def test_an_output_folder_that_cannot_be_written_is_explained(runs):
    runs.add([0.5])
    runs.output.write_text("a file")
    with pytest.raises(UserError, match=r"report\.output"):
        runs.report()


def test_wandb_gets_the_leaderboard_as_a_table(runs, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    runs.add([0.5, 0.7])
    wandb.teardown()  # W&B reads the environment once
    runs.report(wandb=WandbSettings(mode="offline"))
    wandb.teardown()
    [path] = runs.output.glob("wandb/offline-run-*/files/media/table/leaderboard*.json")
    table = json.loads(path.read_text())
    [row] = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert (row["method"], row["test_mean"]) == ("GIN", pytest.approx(0.6))


def test_wandb_failing_does_not_cost_the_report(runs, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "wandb", None)
    runs.add([0.5])
    assert len(runs.report(wandb=WandbSettings(mode="offline"))) == 1
    assert "not logged to W&B" in caplog.text


def test_the_task_runs_without_torch(runs):
    runs.add([0.5, 0.7])
    code = "import sys, ngnn.cli; ngnn.cli.main(); assert 'torch' not in sys.modules"
    overrides = ["task=report", f"report.folders=[{runs.folder}]", f"report.output={runs.output}"]
    done = subprocess.run([sys.executable, "-c", code, *overrides], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "60.0 ± 14.1" in done.stdout and "60.0 ± 14.1" in runs.text()
