import importlib
import sys
from pathlib import Path
from types import ModuleType

import pytest

from ngnn.launch.checks import compose
from ngnn.runs import identity
from ngnn.settings.training import TrainSettings


def run_id(*overrides, fingerprint="data"):
    return identity.run_id(compose(overrides), fingerprint)


def test_what_cannot_change_the_numbers_keeps_the_id():
    harmless = ["device=cpu", "wandb.mode=offline", "split.only=3", "data_dir=a", "cache_dir=b"]
    harmless += ["output_dir=c", "budget=short", "train.checkpoint_seconds=1", "train.lr=1e-3"]
    assert run_id(*harmless) == run_id()


def test_everything_else_changes_it():
    changes = ["seed=1", "train.lr=0.01", "gnn=gcn", "policy.hops=2", "precision=float64"]
    changes += ["split.folds=5", "policy.distances=[hop]", "schedule=step", "dataset=dd"]
    ids = {run_id(), run_id(fingerprint="other"), *map(run_id, changes)}
    assert len(ids) == len(changes) + 2


def test_a_recipes_unused_key_is_no_part_of_a_run():
    settings = identity.settings(compose(["experiment=ngnn/tu", "policy=none"]))
    assert settings["seed"] == 0 and settings["policy.name"] == "none"
    assert not {"policy.hops", "optimizer.momentum", "report.title", "data_dir"} & settings.keys()


def test_a_new_default_changes_the_id_and_a_new_unset_key_does_not():
    class LaterTrainSettings(TrainSettings):
        lr: float = 0.01
        later: float | None = None

    today = compose([])
    later = today.model_copy(update={"train": LaterTrainSettings()})
    assert identity.run_id(later, "data") == run_id("train.lr=0.01") != run_id()


def test_a_new_revision_changes_it(monkeypatch):
    before = run_id()
    monkeypatch.setattr(identity, "REVISION", identity.REVISION + 1)
    assert run_id() != before


@pytest.mark.parametrize("edited", ["own_layer.py", "own_helpers.py"])
def test_the_users_code_counts_with_what_it_imports_but_its_comments_do_not(
    edited, tmp_path, monkeypatch
):
    (tmp_path / "own_helpers.py").write_text("GAIN = 1\n")
    (tmp_path / "own_layer.py").write_text(
        "from own_helpers import GAIN\nfrom ngnn.nn import GIN\nclass Own(GIN): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_layer", raising=False)
    monkeypatch.delitem(sys.modules, "own_helpers", raising=False)
    ids = []
    for addition in ("", "# a remark\n", "GAIN = 2\n"):
        with (tmp_path / edited).open("a") as file:
            file.write(addition)
        sys.modules.pop("own_layer", None), sys.modules.pop("own_helpers", None)
        ids.append(run_id("gnn._target_=own_layer.Own"))
    assert ids[0] == ids[1] != ids[2]


LAYER = """
from ngnn.nn import GIN
from pydantic import PositiveFloat
GAIN = 1
def helper(x, power=1): return x * 1
class Own(GIN):
    scale = 1
    class Settings(GIN.Settings):
        rate: PositiveFloat = 1
    def forward(self, x, block):
        return helper(super().forward(x, block)) * GAIN * self.scale + 1
"""
EDITS = [(f"{text}1", f"{text}22") for text in ("GAIN = ", "x * ", "power=", "scale = ", "+ ")]


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited_layer.py").write_text(LAYER)
    yield path
    del sys.modules["edited_layer"]


def test_an_edited_file_counts_only_once_it_is_loaded(own_file):
    before = run_id("gnn._target_=edited_layer.Own")
    own_file.write_text(LAYER.replace(*EDITS[0]))
    assert run_id("gnn._target_=edited_layer.Own") == before
    importlib.reload(sys.modules["edited_layer"])
    assert run_id("gnn._target_=edited_layer.Own") != before


@pytest.mark.parametrize("edit", EDITS)
def test_code_that_was_imported_before_an_edit_is_not_filed_under_the_edit(own_file, edit):
    module = importlib.import_module("edited_layer")
    own_file.write_text(LAYER.replace(*edit))
    stale = run_id("gnn._target_=edited_layer.Own")
    importlib.reload(module)
    assert run_id("gnn._target_=edited_layer.Own") != stale


@pytest.mark.parametrize("edit", [*EDITS, ("Float = 1", "Float = 2")])
def test_a_class_of_a_notebook_counts_by_its_code(monkeypatch, edit):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    ids = []
    for cell in (LAYER, "# again\n" + LAYER, LAYER.replace(*edit)):
        exec(cell, vars(notebook))
        ids.append(run_id("gnn._target_=__main__.Own"))
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("renamed", [("Oslo", "Oslo2"), ("office", "site")])
def test_renaming_a_category_or_a_column_starts_a_new_run(ngnn, renamed):
    Path("edges.csv").write_text("".join(f"n{i},n{(i + 1) % 12}\n" for i in range(12)))
    rows = [f"n{i},{['Lima', 'Oslo'][i % 2]},{'ab'[i % 3 > 0]}\n" for i in range(12)]
    table = "".join(["name,office,label\n", *rows])
    command = ["dataset=edges", "dataset.path=edges.csv", "dataset.nodes=nodes.csv"]
    command += ["dataset.level=node", "split.folds=2", "train.epochs=1", "gnn.layers=1"]
    for text in (table, table.replace(*renamed)):
        Path("nodes.csv").write_text(text)
        code, output = ngnn(*command)
        assert code == 0 and "Nothing is left" not in output, output
    assert len(list(Path("runs").iterdir())) == 2


def test_folders():
    name = f"mutag-ego-gin-nested-seed0-{run_id()}"
    assert identity.run_folder(compose([]), "data") == Path("runs", name)
    own = compose(["output_dir=out"])
    assert identity.run_folder(own, "data") == Path("out")
    assert identity.run_folder(own.model_copy(update={"sweep_job": True}), "data") == Path(
        "out", name
    )


def test_a_name_cannot_lead_out_of_the_runs():
    config = compose(["dataset=tu", "dataset.name=../../x"])
    assert identity.run_folder(config, "data").parent == Path("runs")
