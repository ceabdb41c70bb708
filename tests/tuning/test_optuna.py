import re
import shlex
import sys
from pathlib import Path

import optuna
import pytest
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from ngnn.config.composer import shipped
from ngnn.engine.evaluation import Batches
from ngnn.runs import records
from ngnn.settings.sweeper import SweeperSettings
from ngnn.tuning.space import Space
from ngnn.tuning.validation_job import ValidationJob

TINY = shlex.split(
    "dataset=smiles dataset.path=mine.csv dataset.targets=[y] dataset.split_column=part "
    "policy=none gnn.width=4 gnn.layers=1 train.epochs=2 device=cpu"
)
RATES = "train.lr=tag(log,interval(1e-4,0.1))"
PARTS = ["train"] * 12 + ["valid"] * 4 + ["test"] * 4


@pytest.fixture
def search(ngnn):
    rows = [f"{'C' * (1 + 7 * n % 20)}O,{7 * n % 20}.5,{part}\n" for n, part in enumerate(PARTS)]
    Path("mine.csv").write_text("smiles,y,part\n" + "".join(rows))

    def run(*arguments, trials=2, code=0):
        sweeper = "-m", "hydra/sweeper=optuna", f"hydra.sweeper.n_trials={trials}"
        actual, output = ngnn(*sweeper, *TINY, *arguments)
        assert actual == code, output
        return output

    return run


@pytest.fixture
def curves(monkeypatch):
    """In place of training, an error that is least at a rate of 0.01. Gives the steps taken."""
    steps = []

    def score(job, label, report):
        for step in range(1, 10):
            steps.append(label)
            report(error := abs(job.config.train.lr - 0.01) + 1 / step, step)
        return error

    monkeypatch.setattr(ValidationJob, "score", score)
    return steps


def stored(folder="runs"):
    (path,) = Path(folder).rglob("study.db")
    return optuna.load_study(study_name=None, storage=f"sqlite:///{path}").trials


def test_a_search_sees_no_test_graph_and_ends_with_the_command_of_its_best_run(
    search, ngnn, monkeypatch
):
    Path("space.yaml").write_text(
        "train:\n  lr: tag(log, interval(1e-3, 0.1))\n  batch_size: range(4, 9)\ngnn: [gin, gcn]\n"
    )
    scored, run = set(), Batches.on_device
    with monkeypatch.context() as patch:
        patch.setattr(
            Batches, "on_device", lambda self, *a: scored.update(self.ids) or run(self, *a)
        )
        output = search("hydra.sweeper.space=space.yaml")
    assert scored == {12, 13, 14, 15} and not re.search(r"\btest\b", output)
    assert [path.name for path in Path("runs").iterdir()] == ["tuning"]
    (path,) = Path("runs").rglob("optimization_results.yaml")
    results = yaml.safe_load(path.read_text())
    assert results["best_value"] == min(trial.value for trial in stored())
    assert output.splitlines()[-1] == results["command"]

    code, output = ngnn(*shlex.split(results["command"])[1:], "output_dir=best")
    assert code == 0, output
    assert records.read(Path("best/result.json")).valid.mean == pytest.approx(results["best_value"])


@pytest.mark.slow
def test_trials_may_not_differ_in_which_labels_are_bounds(search, curves):
    header, *rows = Path("mine.csv").read_text().splitlines()
    Path("mine.csv").write_text("\n".join([f"{header},relation", *(f"{row},>" for row in rows)]))
    output = search("dataset.bounds=as_written,reversed", trials=8, code=1)
    assert "scored on other graphs" in output


@pytest.mark.slow
def test_hopeless_trials_stop_and_an_interrupted_search_ends_as_an_unbroken_one(
    search, curves, monkeypatch
):
    settings = RATES, "hydra.sweeper.pruner.n_startup_trials=2"
    settings += ("hydra.sweeper.sampler.n_startup_trials=4",)
    search(*settings, "output_dir=unbroken", trials=7)
    unbroken = stored("unbroken")
    pruned = [trial.number for trial in unbroken if trial.state == TrialState.PRUNED]
    assert pruned and all(curves.count(f"Trial {number}") == 3 for number in pruned)

    search(*settings, trials=3)
    with monkeypatch.context() as patch:
        patch.setattr(ValidationJob, "score", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        search(*settings, trials=7, code=130)
    assert "3 of 7 trials are done" in search(*settings, trials=7)
    resumed = [trial for trial in stored() if trial.state != TrialState.FAIL]
    assert [(t.params, t.state) for t in resumed] == [(t.params, t.state) for t in unbroken]


@pytest.mark.slow
def test_one_run_is_trained_once_and_idle_keys_stay_out_of_the_command(search, curves):
    output = search("policy=none,ego", "policy.hops=choice(1,-1)", trials=6)
    assert {t.state for t in stored()} == {TrialState.COMPLETE, TrialState.FAIL}
    assert len(set(curves)) == len({t.user_attrs.get("run_id") for t in stored()} - {None}) <= 2
    best = output.splitlines()[-1]
    assert ("policy=ego" in best) == ("policy.hops" in best)


@pytest.mark.slow
def test_params_in_an_experiment_as_hydras_manual_has_them(search, curves, ngnn):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/search.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /hydra/sweeper: optuna}, {override /hydra/sweeper/sampler: random}]\n"
        "hydra:\n  mode: MULTIRUN\n  sweeper:\n    direction: minimize\n    study_name: mine\n"
        "    storage: sqlite:///study.db\n    n_trials: 2\n    n_jobs: 1\n"
        "    sampler: {seed: 123}\n    params:\n      train.lr: interval(0.01, 0.02)\n"
    )
    command = "-m", "--config-dir", "conf", "experiment=search", *TINY
    code, output = ngnn(*command, "+hydra.sweeper.params.train.batch_size=choice(4,8)")
    assert code == 0, output
    assert [set(trial.params) for trial in stored(".")] == [{"train.lr", "train.batch_size"}] * 2
    assert "hydra.mode=RUN" in output.splitlines()[-1]
    code, output = ngnn(*command, "train.batch_size=choice(4,8)", "train.clip=1")
    assert code == 1 and "other data, settings" in output


@pytest.mark.slow
@pytest.mark.parametrize("level", ["node", "link"])
def test_nodes_and_links_are_tuned_and_timed_too(ngnn, probe, level):
    data = (
        f"dataset=pyg dataset._target_=torch_geometric.datasets.KarateClub dataset.level={level} "
        "split.folds=3 split.only=0 gnn.width=4 train.epochs=2 policy=none"
    )
    code, output = ngnn("hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", RATES, *data.split())
    assert code == 0, output
    assert ngnn(*shlex.split(output.splitlines()[-1])[1:], "output_dir=best")[0] == 0
    assert records.read(Path("best/result.json")).valid.mean == pytest.approx(stored()[0].value)
    table = "task=table", "table=tiny", f"table.common='{data}'", "table.cost_only=true"
    assert "Estimated cost: " in ngnn(*probe, *table)[1]


@pytest.mark.slow
def test_the_manuals_commands(ngnn):
    page = (Path(__file__).parents[2] / "docs/sweeps.md").read_text()
    space, commands = re.findall(r"```\w+\n(.*?)```", page.partition("## Tuning")[2], re.S)[:2]
    Path("space.yaml").write_text(space)
    for command in commands.splitlines():
        briefly = "hydra.sweeper.n_trials=1", "train.epochs=1", "train.limit=8"
        code, output = ngnn(*shlex.split(command)[1:], *briefly)
        assert code == 0 and output.splitlines()[-1].startswith("ngnn dataset="), output


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("interval(0, 1)", FloatDistribution(0, 1)),
        ("tag(log, interval(1e-4, 1))", FloatDistribution(1e-4, 1, log=True)),
        ("int(interval(1, 5))", IntDistribution(1, 5)),
        ("tag(log, int(interval(8, 64)))", IntDistribution(8, 64, log=True)),
        ("range(2, 9, 3)", IntDistribution(2, 8, step=3)),
        ("range(2, 5)", IntDistribution(2, 4)),
        ("range(0, 0.4, 0.1)", CategoricalDistribution(["0.0", "0.1", "0.2", "0.3"])),
        ("a, b", CategoricalDistribution(["a", "b"])),
        ([[], ["spd", "hop"], None], CategoricalDistribution(["[]", "[spd,hop]", "null"])),
    ],
)
def test_the_grammar(values, expected):
    settings = SweeperSettings.model_construct(space=None, params={"gnn.key": values})
    assert Space.of(shipped(), settings, ["seed=1"]) == Space(["seed=1"], {"gnn.key": expected})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("", "nothing to search"),
        ("seed=range(5)", "luckiest"),
        ("dataset=csl,exp", "scored alike"),
        ("train.lrr=interval(0,1)", "Did you mean train.lr?"),
        ("gnn.layers=interval(1.5,4.5)", "search range(a,b)"),
        ("policy.hops=range(1,3)", "no effect"),
        ("train.lr=tag(log,interval(0,1))", "train.lr=tag"),
        ("hydra.sweeper.space=none.yaml", "cannot be read"),
        (f"{RATES} hydra.sweeper.direction=maximize", "must minimize mae"),
        (f"{RATES} hydra/launcher=joblib", "all trials in this process"),
        (f"{RATES} dataset.split_column=null split.folds=3 split.validation=held_out", "not see"),
    ],
)
def test_a_mistake_starts_nothing(search, mistake, message):
    assert message in search(*mistake.split(), code=1)
    assert not Path("runs").exists()


def test_a_database_without_its_driver_is_refused(search, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    output = search(RATES, "hydra.sweeper.storage=mysql+pymysql://127.0.0.1:1/study", code=1)
    assert "database driver that is not installed" in output and "pymysql" in output


def test_a_search_does_not_replace_a_users_file(search):
    Path("mine").mkdir()
    (own := Path("mine/optimization_results.yaml")).write_text("notes")
    assert "did not write" in search(RATES, "hydra.sweep.dir=mine", code=1)
    assert own.read_text() == "notes" and not Path("mine/study.db").exists()
