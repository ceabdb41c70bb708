import logging
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ngnn.config.composer import Composer
from ngnn.launch import checks, sweep

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def own_root_logger(monkeypatch):
    """Remove the log handler that Hydra's help adds, which later tests would write to."""
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    level = logging.root.level
    yield
    logging.root.setLevel(level)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gnn.layrs=3", "no setting gnn.layrs. Did you mean gnn.layers?"),
        ("+gnn.layrs=3", "Did you mean gnn.layers?"),
        ("policy.hop=3 --cfg job", "Did you mean policy.hops?"),
        ("-m aggregation.graph_pol=sum,max", "Did you mean aggregation.graph_pool?"),
        ("task=table table=demo gnn.widht=8", "Did you mean gnn.width?"),
        ("gnn._target_=torch_geometric.nn.GCNConv gnn.layrs=3", "Did you mean gnn.layers?"),
        ("-m train.lr=interval(0,1)", "a grid needs values"),
        ("--cfg job --package gn", "nothing is set at gn"),
        ("gnn.name=gcn", "choose gnn=gcn"),
        ("experiment=ngnn/tu policy.hops=many", "policy.hops: "),
        ("+train.epoch=3", "Did you mean train.epochs?"),
        ("lr=0.1", "Did you mean train.lr?"),
        ("polcy=none", "Did you mean policy?"),
        ("policy=eggo", "Did you mean ego?"),
        ("dataset=MUTAG", "Did you mean mutag?"),
        ("experiment=ngnn/t", "Did you mean ngnn/tu?"),
        ("hydra/launcher=jobilb -m", "Did you mean joblib?"),
        ("train.lr=abc", "train.lr: Input should be a valid number"),
        ("gnn.layers=0", "gnn.layers: Input should be greater than 0, but got 0"),
        ("policy.distances=spd", "policy.distances=[spd]"),
        ("split.only=first", "split.only: "),
        ("device=gpu", "'auto', 'cpu' or 'cuda'"),
        ("train=3", "train"),
        ("train.lr=${nothing}", "train.lr: "),
        ("policy=[none,ego]", "--multirun policy=a,b"),
        ("dataset=null", "the name of one option"),
        ("-m seed=range(0)", "The sweep is empty"),
        ("dataset=smiles dataset.split_column=set split.folds=5", "Set split.kind=given"),
        ("seed=0,1", "--multirun"),
        ("mutag", "Write key=value"),
        ("train.ensemble_every=500", "keeps no checkpoint"),
        ("policy=none policy.hops=2", "policy.hops=2 would have no effect"),
        ("optimizer.momentum=0.5", "optimizer=adam has no such setting"),
        ("task=report gnn=gcn", "task=report reads only"),
        ("report.title=Mine", "task=train reads only"),
        ("policy=edge_deleted aggregation=sun", "needs a root"),
        ("task=table", "Choose a table"),
        ("--config-dir nowhere", "no folder nowhere"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(ngnn, monkeypatch, command, message):
    monkeypatch.delattr("ngnn.data.load")
    code, output = ngnn(*command.split())
    assert code == 1
    assert output.startswith("error: ") and message in output
    assert len(output.splitlines()) <= 4
    assert not any(Path().iterdir())


def test_a_file_in_place_of_a_folder_is_named(ngnn):
    Path("2024").touch()
    code, output = ngnn("dataset=csl", "output_dir=2024")
    assert code == 1 and "error: Cannot use" in output and "2024" in output


def test_the_examples_in_the_help_compose(ngnn):
    code, text = ngnn("--help")
    assert code == 0
    assert re.search(r"^ *policy: .*node_deleted", text, re.MULTILINE)
    assert " ngnn/tu," in text
    examples = re.findall(r"^  ngnn (\S+(?: \S+=\S+)*)", text, re.MULTILINE)
    assert len(examples) > 5
    for example in examples:
        overrides, _ = sweep.split_overrides([w for w in shlex.split(example) if w != "-m"])
        for line in sweep.expand(Composer(), overrides):
            checks.compose(line)


def test_a_recipe_prints_with_its_lists_resolved(ngnn):
    code, text = ngnn("experiment=ngnn/tu", "policy=none", "--cfg", "job", "--resolve")
    assert code == 0
    gnn = yaml.safe_load(text)["gnn"]
    assert (gnn["mlp"], gnn["after"]) == (["linear", "relu", "linear"], ["relu", "norm"])


def test_a_part_of_the_config_prints_as_typed_or_resolved(ngnn):
    command = ["experiment=ngnn/tu", "policy.hops=5", "--cfg", "job", "--package"]
    assert yaml.safe_load(ngnn(*command, "gnn")[1])["layers"] == "${plus:${policy.hops},1}"
    assert yaml.safe_load(ngnn(*command, "gnn", "--resolve")[1])["layers"] == 6
    assert ngnn(*command, "gnn.width") == (0, "32\n")


@pytest.mark.parametrize(
    ("flags", "code", "text"),
    [
        ("--hydra-help", 0, "--shell-completion"),
        ("gnn.layers=2 --cfg hydra", 0, "launcher:"),
        ("--cfg jbo", 2, "invalid choice"),
        ("--multi-run", 2, "unrecognized arguments"),
    ],
)
def test_hydra_answers_its_other_flags_and_runs_nothing(ngnn, flags, code, text):
    exit_code, output = ngnn(*flags.split())
    assert exit_code == code and text in output
    assert not any(Path().iterdir())


def test_a_users_own_class_plugs_in_and_trains(ngnn):
    Path("mine/gnn").mkdir(parents=True)
    manual = (ROOT / "docs/configuration.md").read_text()
    Path("mine/gnn/cheb.yaml").write_text(re.search(r"# mine/gnn/cheb.yaml[^`]*", manual)[0])
    short = ["dataset=csl", "policy.hops=1", "train.epochs=1", "split.only=0", "gnn.width=8"]
    own = ["gnn=cheb", "gnn.K=3", "gnn.normalization=rw"]  # the file has only the first key
    code, output = ngnn("--config-dir", "mine", *own, *short)
    assert code == 0, output
    (folder,) = Path("runs").iterdir()
    record = (folder / "result.json").read_text()
    assert '"gnn.K": 3' in record and '"gnn.normalization": "rw"' in record


def test_folders_default_to_the_environment(monkeypatch):
    monkeypatch.setenv("NGNN_DATA_DIR", "/some/data")
    monkeypatch.delenv("NGNN_CACHE_DIR")
    config = checks.compose(["task=report"])
    assert config.data_dir == Path("/some/data")
    assert config.cache_dir == Path.home() / ".cache/ngnn/cache"


@pytest.mark.parametrize("argument", ["--help", "gnn.layrs=3"])
def test_help_and_a_mistyped_key_wait_for_no_large_library(tmp_path, argument):
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", argument]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert set(re.findall(r"\| +(hydra|numpy|submitit|torch)$", imports, re.MULTILINE)) == {"hydra"}


def test_the_command_line_and_reports_start_without_torch(tmp_path):
    script = "import sys, ngnn.cli; ngnn.cli.checks.compose(['task=report']); "
    script += "print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"False"
