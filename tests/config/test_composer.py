import itertools
import re
from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf, open_dict

from ngnn.config.composer import Composer
from ngnn.config.model_builder import ModelBuilder
from ngnn.errors import UserError
from ngnn.launch import checks

COMPOSER = Composer()
EXPERIMENTS = COMPOSER.options("experiment")
OPTIONS = {
    group: [f"{group}={option}" for option in COMPOSER.options(group)]
    for group in COMPOSER.groups
    if group not in ("experiment", "table")
}


@pytest.fixture
def refusal(monkeypatch):
    """Return a function that gives the reason why `ModelBuilder.check` refuses a config."""
    check = ModelBuilder.check
    monkeypatch.setattr(ModelBuilder, "check", lambda self: None)
    # Half of Hydra's time goes to preparing for ${...} in defaults lists. Few data sets have one.
    known = OmegaConf.create({"experiment": "any", "dataset": "any", "aggregation": "any"})
    monkeypatch.setattr("hydra._internal.defaults_list._create_interpolation_map", lambda *_: known)

    def compose(*overrides):
        try:
            config = checks.validate(*COMPOSER.preview(overrides))
        except UserError as error:
            assert "would give away the held-out edges" in str(error)  # links between atoms
            return str(error)
        try:
            check(ModelBuilder(config))
        except UserError as error:
            return str(error)
        return None

    return compose


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_an_experiment_composes_with_other_options(experiment, refusal):
    """All groups are switched at once, and the experiments take turns. A slow test has all."""
    assert refusal(f"experiment={experiment}") is None
    turn = EXPERIMENTS.index(experiment) % 8
    for options in list(itertools.zip_longest(*OPTIONS.values()))[turn::8]:
        refusal(f"experiment={experiment}", *filter(None, options))


UNFIT_DATA = {
    "link/seal": "the features of atoms would give away the held-out edges",
    "peptides/subgraphormer": "Each labelled node needs its subgraphs",  # it samples its bags
}


@pytest.mark.slow
@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_only_a_switch_of_model_or_unfit_data_can_be_refused(experiment, refusal):
    for group, options in OPTIONS.items():
        for option in options:
            reason = refusal(f"experiment={experiment}", option)
            if reason and group == "dataset" and experiment in UNFIT_DATA:
                assert UNFIT_DATA[experiment] in reason
            else:
                assert reason is None or group in ("policy", "gnn", "aggregation"), reason


@pytest.mark.parametrize(
    ("line", "schedule", "pool"),
    [
        ("dataset=smiles", "cosine", "sum"),
        ("dataset=chembl schedule=step", "step", "sum"),
        ("dataset=smiles preset=none", "constant", "mean"),
        ("dataset=smiles experiment=zinc500k/ds", "plateau", "mean"),
        ("dataset=molhiv", "constant", "mean"),
    ],
)
def test_the_preset_for_molecules_gives_way_to_all_that_is_chosen(line, schedule, pool):
    config = checks.validate(*COMPOSER.preview(line.split()))
    checks.refuse_unused(line.split(), [config])
    assert (config.schedule.name, config.aggregation.graph_pool) == (schedule, pool)


@pytest.mark.parametrize(
    ("line", "policy", "hops"),
    [
        ("dataset=usair", "none", None),
        ("dataset=ecoli aggregation=sun", "ego", 1),
        ("dataset=power policy=ego policy.hops=2", "ego", 2),
        ("experiment=link/seal policy=ego", "ego", 1),
        ("dataset=edges dataset.level=link", "ego_plus", 1),
        ("dataset=edges dataset.level=node", "ego_plus", 3),
    ],
)
def test_by_default_no_bag_repeats_the_whole_subgraph_of_a_pair(line, policy, hops):
    config = checks.validate(*COMPOSER.preview(line.split()))
    assert (config.policy.name, getattr(config.policy, "hops", None)) == (policy, hops)


def test_only_these_private_names_of_hydra_are_used():
    """The next test holds the first two to their meaning, and a test of callbacks the third."""
    package = Path(__file__).parents[2] / "ngnn"
    source = "".join(path.read_text(encoding="utf-8") for path in package.rglob("*.py"))
    assert sorted(re.findall(r"hydra[\w.]*\._internal\S*(?: import (.*))?", source)) == [
        "CachingConfigRepository",
        "Callbacks",
        "create_defaults_list",
    ]


@pytest.mark.parametrize("experiment", EXPERIMENTS[::8])
def test_the_preview_is_what_hydra_composes(experiment, monkeypatch):
    options = [f"experiment={experiment}", "gnn=gcn", "table=table4"]
    overrides = [*options, "train.lr=0.5", "seed=${train.epochs}", "gnn.absent=[1]"]
    composer = Composer()
    by_hydra = composer.load(overrides)
    monkeypatch.delattr(Composer, "load")
    composer.preview([*options, "gnn.of_an_earlier_job=1"])
    preview, choices = composer.preview(overrides)
    with open_dict(by_hydra):
        assert choices == by_hydra.pop("hydra").runtime.choices
    assert OmegaConf.to_container(preview) == OmegaConf.to_container(by_hydra)


@pytest.mark.parametrize(
    ("line", "preset", "policy"),
    [
        ("dataset=esol", "molecules", "ego"),
        ("dataset=edges", "networks", "ego_plus"),
        ("dataset=edges aggregation=i2 preset=none", "none", "ego_pair"),
        ("dataset=yeast", "networks", "none"),
        ("dataset=edges experiment=ngnn/tu", "none", "ego"),
    ],
)
def test_a_data_set_names_its_preset_and_policy_to_hydra_and_the_preview(line, preset, policy):
    preview, choices = COMPOSER.preview(line.split())
    assert (choices["preset"], choices["policy"]) == (preset, policy)
    by_hydra = OmegaConf.to_container(COMPOSER.load(line.split()))
    assert by_hydra.pop("hydra")["runtime"]["choices"] == choices
    assert OmegaConf.to_container(preview) == by_hydra


def test_a_users_data_set_can_name_a_preset(tmp_path):
    (tmp_path / "dataset").mkdir()
    text = "# @package _global_\ndefaults: [override /preset: molecules]\ndataset: {name: mine}"
    (tmp_path / "dataset/mine.yaml").write_text(text)
    config, _ = Composer(str(tmp_path)).preview(["dataset=mine"])
    assert (config.dataset.name, config.schedule.name) == ("mine", "cosine")


@pytest.mark.parametrize("axis", ["policy", "gnn", "aggregation"])
@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_a_part_composes_with_a_key_that_no_file_has(axis, prefix):
    overrides = ["experiment=ngnn/tu", f"{prefix}{axis}.absent=3"]
    assert COMPOSER.load(overrides)[axis].absent == 3
    assert COMPOSER.preview(overrides)[0][axis].absent == 3


def test_a_callers_own_hydra_application_is_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("theirs: 1")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert Composer().load([]).gnn.name == "gin"
        assert hydra.compose("config") == {"theirs": 1}


@pytest.mark.parametrize(
    ("name", "hops", "expected"),
    [("gin", 1, ["norm", "relu"]), ("none", 1, None), ("gat", 2, 3), ("gat", 7, [])],
)
def test_case_picks_lists_null_and_nested_cases(name, hops, expected):
    text = "${case:${name},{gin: [norm, relu], none: null},${case:${hops},{2: 3},[]}}"
    config = OmegaConf.create({"name": name, "hops": hops, "value": text})
    assert OmegaConf.to_container(config, resolve=True)["value"] == expected


def test_broken_yaml_is_a_message(ngnn, tmp_path):
    (tmp_path / "gnn").mkdir()
    (tmp_path / "gnn/broken.yaml").write_text("layers: [3\n")
    code, output = ngnn("--config-dir", tmp_path, "gnn=broken")
    assert code == 1
    assert "not valid YAML" in output and "broken.yaml" in output


@pytest.mark.parametrize(
    ("line", "pool"),
    [
        ("dataset=cora", "centre"),
        ("dataset=cora aggregation.subgraph_pool=mean", "mean"),
        ("dataset=cora policy=ego_plus", "mean"),
        ("dataset=mutag", "mean"),
        ("aggregation._target_=ngnn.nn.DS", "sum"),
    ],
)
def test_a_schemes_pooling_follows_its_class_and_the_level(line, pool):
    assert checks.validate(*COMPOSER.preview(line.split())).aggregation.subgraph_pool == pool
