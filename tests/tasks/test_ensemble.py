import json
import shutil

import pytest

from ngnn.errors import UserError
from tests.training import toy

RECIPE = ("train.ensemble_every=2", "train.epochs=6", "split.only=[0,2]", "policy.sample=0.6")


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    return toy.write_graphs(tmp_path_factory.mktemp("toy") / "edges.g6", toy.edge_count)


@pytest.fixture(scope="module")
def trained(values, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, toy.train(values, folder, *RECIPE)


def test_a_moved_run_gives_the_very_scores_of_its_training(trained, tmp_path):
    folder, record = trained
    moved = shutil.copytree(folder, tmp_path / "moved")
    toy.run("task=ensemble", f"checkpoint={moved}", "device=cpu")
    scored = json.loads((moved / "ensemble.json").read_text())["runs"]
    keys = {"fold", "valid", "test", "valid_ensemble", "test_ensemble"}
    assert scored == [run.model_dump(include=keys) | {"members": 3} for run in record.runs]


def test_seeds_are_ensembled_on_the_folds_that_they_share(trained, values, tmp_path, monkeypatch):
    folder, first = trained
    second = toy.train(values, tmp_path / "b", *RECIPE, "seed=1", "split.only=2")
    monkeypatch.chdir(tmp_path)
    toy.run("task=ensemble", f"checkpoint=[{folder},b]", "device=cpu")
    [path] = tmp_path.glob("runs/*/ensemble.json")
    [scored] = json.loads(path.read_text())["runs"]
    parts = first.runs[1], second.runs[0]
    assert (scored["fold"], scored["members"]) == (2, 6)
    assert scored["test"] == pytest.approx(sum(run.test for run in parts) / 2)
    # The error of a mean is at most the mean of the errors.
    assert scored["test_ensemble"] <= sum(run.test_ensemble for run in parts) / 2 + 1e-9


def test_what_makes_no_ensemble_is_refused(trained, values, tmp_path):
    toy.train(values, tmp_path, "split.only=0", "split.seed=1")
    with pytest.raises(UserError, match=r"train\.ensemble_every"):
        toy.run("task=ensemble", f"checkpoint={tmp_path}")
    with pytest.raises(UserError, match=r"differ in split\.seed"):
        toy.run("task=ensemble", f"checkpoint=[{trained[0]},{tmp_path}]")


def test_changed_data_is_refused(tmp_path):
    path = toy.write_graphs(tmp_path / "toy.g6")
    toy.train(path, tmp_path / "run", *RECIPE, "split.only=0")
    toy.write_graphs(path, lambda i, graph: i % 3)
    with pytest.raises(UserError, match="is not the data that"):
        toy.run("task=ensemble", f"checkpoint={tmp_path / 'run'}")


def test_a_run_cannot_name_a_data_class_to_call(trained, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["checksum"]
    call = {"reader": "pyg", "path": None, "_target_": "os.mkdir", "mode": 448}
    manifest["config"]["dataset"] |= call
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=r"os\.mkdir.*predict\.trust"):
        toy.run("task=ensemble", f"checkpoint={folder}")
