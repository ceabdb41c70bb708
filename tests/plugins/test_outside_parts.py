"""A class and a YAML file from outside the package get all that our own parts get."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from ngnn.launch.checks import compose
from ngnn.runs import identity, records

FOLDER = Path(__file__).parent / "mine"


def seen(key):
    return import_module("outside").SEEN[key]


def test_a_scheme_trains_with_its_own_settings_and_gets_a_row(mine, ngnn):
    assert mine("aggregation=damped", "aggregation.damping=0.25")[0] == 0
    assert seen("damping") == 0.25
    assert records.read(Path("runs/one/result.json")).settings["aggregation.damping"] == 0.25
    assert "Damped (EGO)" in ngnn("task=report")[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("aggregation.damping=2", "A damping above 1 damps nothing"),
        ("aggregation.damping=-1", "aggregation.damping: Input should be greater than 0"),
        ("aggregation.dampin=1", "no setting aggregation.dampin"),
        ("aggregation.row_terms=false", "aggregation=damped has no such setting"),
        ("policy=edge_deleted", "needs a root in each subgraph"),
    ],
)
def test_it_refuses_what_it_cannot_work_with(mine, change, message):
    code, output = mine("aggregation=damped", change)
    assert code == 1 and message in output, output


def test_its_refinement_is_its_own_and_is_not_inherited(mine, ngnn):
    command = "--config-dir", FOLDER, "task=distinguish", "dataset=csl", "aggregation=damped"
    code, output = ngnn(*command, "policy=node_marked", "output_dir=lab")
    assert code == 0, output
    result = json.loads(Path("lab/result.json").read_bytes())
    assert (result["refinement"], result["num_classes"]) == ("Damped-WL", 10)
    assert "names none" in ngnn(*command, "aggregation._target_=outside.Altered")[1]


@pytest.mark.parametrize(("given", "hops"), [("", 2), ("1", 1), ("3", 3)])
def test_only_a_given_value_overrides_a_constructors_default(mine, given, hops):
    assert mine("policy=balls", f"policy.hops={given}")[0] == 0
    assert (
        seen("hops") == hops == records.read(Path("runs/one/result.json")).settings["policy.hops"]
    )


def test_a_files_settings_reach_it_and_may_name_a_parts_default(mine):
    assert mine("experiment=dropping", "aggregation=damped", "policy.hops=", "gnn.width=")[0] == 0
    settings = records.read(Path("runs/one/result.json")).settings
    assert (seen("dropout"), settings["gnn.dropout"], settings["gnn.width"]) == (0.5, 0.5, 7)


def test_a_layer_that_may_not_be_shared_is_named_before_training(mine):
    code, output = mine("gnn._target_=outside.Centred")
    assert code == 1 and "Centred (the module 'stack.convs.0')" in output, output
    code, output = mine("gnn._target_=outside.Centred", "engine.share=false", folder="single")
    assert code == 1 and "Centred (the module 'stack.convs.0') mixes the graphs" in output, output


def test_edited_code_makes_another_run_and_is_mentioned_when_predicting(
    mine, ngnn, monkeypatch, tmp_path
):
    source = Path(shutil.copy(FOLDER / "outside.py", tmp_path / "edited.py"))
    monkeypatch.syspath_prepend(tmp_path)
    own = "aggregation=damped", "aggregation._target_=edited.Damped"
    assert mine(*own)[0] == 0
    source.write_text(source.read_text().replace(".tanh()", ".relu()"))
    monkeypatch.delitem(sys.modules, "edited")  # as in a new process
    code, output = mine(*own, "split.only=[0,1]")
    assert code == 1 and "your own classes' code has changed" in output
    predict = "task=predict", "checkpoint=runs/one", "predict.trust=true"
    assert "has changed since" in ngnn(*predict, f"dataset.path={tmp_path / 'toy.g6'}")[1]


def test_null_is_not_taken_for_a_layers_own_default():
    layer = ["gnn=sage", "gnn._target_=torch_geometric.nn.ChebConv", "gnn.K=2"]
    default, unnormalised = compose(layer), compose([*layer, "gnn.normalization=null"])
    assert identity.run_id(default, "") != identity.run_id(unnormalised, "")
