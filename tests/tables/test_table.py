import csv
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ngnn.config.composer import Composer
from ngnn.launch import checks, sweep
from ngnn.runs import identity
from ngnn.tables import cells

ROOT = Path(__file__).parents[2]
COMPOSER = Composer()


@pytest.fixture
def table(ngnn, probe):
    def run(name, *arguments, code=0):
        actual, output = ngnn(*probe, "task=table", f"table={name}", *arguments)
        assert actual == code, output
        return output

    return run


def report(name):
    return Path(f"results/{name}/main/report.md").read_text()


def test_a_table_says_what_is_left_and_runs_only_that(table):
    assert table("probes", "table.only='optimizer=sgd'").startswith("probes: 2 of 2 runs left")
    assert report("probes").count("not run: `make probes ONLY=optimizer=adam`") == 2
    assert table("probes").startswith("probes: 2 of 4 runs left")
    assert table("probes").startswith("probes: 0 of 4 runs left")
    assert "not run" not in report("probes")
    assert "| `optimizer=sgd seed=1` | `full` | `1` | [attempts.txt]" in report("probes")
    assert [path.read_text() for path in Path("results").rglob("attempts.txt")] == ["x"] * 4


def test_one_part_runs_without_the_others(table):
    output = table("two_parts", "table.only_parts=[main]", "table.only='optimizer=sgd'")
    assert output.startswith("two_parts: 1 of 1 runs left")
    assert "not run: `make two_parts PARTS=main ONLY=optimizer=adam`" in report("two_parts")
    assert Path("results/two_parts/other/report.md").read_text().count("not run") == 2


def test_a_failed_job_leaves_the_others_their_results(table):
    output = table("probes", "table.seeds=[0,13]", code=1)
    assert "2 of 4 jobs failed" in output
    assert report("probes").count("`full`") == 2


def test_a_record_is_not_passed_off_as_that_of_a_changed_recipe(table):
    table("probes", "table.only='optimizer=sgd'")
    table("probes", "table.run=false", "table.common='task=probe optimizer.weight_decay=0.1'")
    assert report("probes").count("`earlier recipe`") == 2
    assert "`full`" not in report("probes")


def test_a_quick_pass_is_labelled_and_stays_out_of_the_results(table):
    table("probes", "table.quick=true")
    assert not Path("results").exists()
    assert Path("runs/tables/probes/main/report.md").read_text().count("`quick`") == 4


def test_a_departure_from_the_recipe_is_labelled_and_fills_no_cell(table):
    table("probes", "optimizer.weight_decay=0.1")
    assert report("probes").count("`optimizer.weight_decay=0.1`") == 4
    assert report("probes").count("not run") == 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("table.only_parts=[mian]", "has no part mian. It has main"),
        ("table.datasets=[mutg]", "has no data set mutg"),
        ("table.only='optimizer=asam'", "No job of probes has optimizer=asam"),
        ("optimizer.rho=0.1", "no effect"),
    ],
)
def test_a_mistake_starts_nothing(table, mistake, message):
    assert message in table("probes", mistake, code=1)
    assert not any(Path().iterdir())


def test_a_training_table_resumes_and_is_rebuilt_from_its_records(table, monkeypatch):
    only_gin = "table.only='gnn=gin'"
    table("tiny", only_gin, "split.only=0", "budget=one fold")
    # These runs have their folders and a complete record, but of one fold out of two.
    assert table("tiny", only_gin, "split.only=0,1", "budget=null").startswith("tiny: 2 of 4")
    assert table("tiny", only_gin).startswith("tiny: 0 of 2 runs left")
    built = report("tiny")
    assert "make tiny ONLY=gnn=gcn" in built
    assert "one fold" in built and "ONLY=gnn=gin" not in built

    shutil.rmtree("runs")
    table("tiny", only_gin, "split.only=0", "budget=null", "table.retrain=true")
    kept = Path("results/tiny/main/records").glob("csl-*/result.json")
    assert [len(json.loads(path.read_text())["runs"]) for path in kept] == [2, 2]
    built = report("tiny")

    shutil.rmtree("runs")
    Path("results/tiny/main/report.md").unlink()
    monkeypatch.delattr("ngnn.data.load")
    table("tiny", "table.run=false")
    assert report("tiny") == built
    assert not Path("runs").exists()


def test_a_table_repairs_its_runs(table):
    arguments = "tiny", "table.only='gnn=gin'", "table.quick=true"
    table(*arguments)
    first, second = Path("runs").glob("csl-*/")
    (first / "result.json").write_text("{")
    (second / "fold-0/selected.pt").unlink()
    output = table(*arguments)
    assert output.startswith("tiny: 2 of 2") and output.count("Fold 0, epoch 1/1") == 1
    assert table(*arguments).startswith("tiny: 0 of 2")


def test_damaged_results_of_another_task_are_made_again(table):
    table("probes", "table.only='optimizer=sgd'")
    built = report("probes")
    for path in Path().rglob("result.json"):
        path.write_text("{")
    assert table("probes", "table.only='optimizer=sgd'").startswith("probes: 2 of 2")
    assert report("probes").count("`full`") == built.count("`full`") == 2


def test_a_run_that_diverged_is_a_hole_with_its_error(table):
    table("tiny", "table.only='gnn=gin'", "table.quick=true", "train.lr=1e30", code=1)
    assert "Training diverged" in Path("runs/tables/tiny/main/report.md").read_text()


@pytest.mark.parametrize("every_job", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", COMPOSER.options("table"))
def test_every_shipped_table_plans_in_full_and_quick(name, every_job, monkeypatch):
    if not every_job:
        expand = sweep.expand
        monkeypatch.setattr(sweep, "expand", lambda *arguments: expand(*arguments)[-1:])
    settings = checks.compose(["task=table", f"table={name}", "table.quick=true"]).table
    defined = cells.defined(COMPOSER, settings)
    assert settings.help
    assert {cell.part for cell in defined} == settings.parts.keys()
    full = [identity.settings(cell.config) for cell in defined]
    for quick in cells.requested(COMPOSER, settings, defined, []):
        assert quick.config.budget == "quick"
        assert quick.config.task != "train" or identity.settings(quick.config) not in full


def test_table4_is_the_papers_search():
    settings = checks.compose(["task=table", "table=table4"]).table
    one_column = settings.model_copy(update={"common": f"{settings.common} dataset=dd"})
    jobs = cells.defined(COMPOSER, one_column)
    configs = [job.config for job in jobs if job.part == "main" and job.config.seed == 0]
    assert len(configs) == 8 * 4
    assert {c.gnn.layers for c in configs if c.policy.name == "none"} == {2, 3, 4, 5}
    nested = {(c.policy.hops, c.gnn.layers) for c in configs if c.policy.name == "ego"}
    assert nested == {(2, 3), (3, 4), (4, 5), (5, 6)}


@pytest.mark.slow
def test_a_parallel_sweep_killed_ten_times_gives_the_table_of_an_unbroken_one(tmp_path):
    command = [
        *(sys.executable, ROOT / "train.py", "--config-dir", ROOT / "tests/launch/probe"),
        *("task=table", "table=tiny", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"),
        *("policy=ego", "policy.hops=4", "gnn.dropout=0.1", "train.limit=32", "train.epochs=60"),
        *("train.checkpoint_seconds=0", "device=cpu"),
    ]
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    unbroken.mkdir()
    broken.mkdir()
    subprocess.run(command, cwd=unbroken, check=True)

    def last_save():
        return max((path.stat().st_mtime for path in broken.glob("runs/csl-*/*/")), default=0)

    def heed_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it

    rng = random.Random(0)
    for _ in range(10):
        started = time.time()
        process = subprocess.Popen(
            command, cwd=broken, start_new_session=True, preexec_fn=heed_ctrl_c
        )
        while last_save() < started:  # a kill during the imports would prove little
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 1))
        kill = rng.choice([os.kill, os.killpg])
        kill(process.pid, rng.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        assert process.wait() != 0
    subprocess.run(command, cwd=broken, check=True)

    def numbers(folder):
        part = folder / "results/tiny/main"
        runs = {
            path.parent.name: [run | {"epoch_seconds": None} for run in record["runs"]]
            for path in folder.glob("runs/*/result.json")
            for record in [json.loads(path.read_text())]
        }
        rows = csv.DictReader((part / "report.csv").read_text().splitlines())
        timed = ("seconds", "memory", "throughput")
        return runs, [{k: v for k, v in r.items() if not any(t in k for t in timed)} for r in rows]

    assert len(numbers(unbroken)[0]) == 4
    assert numbers(broken) == numbers(unbroken)
