import itertools

import pytest
from omegaconf import OmegaConf, open_dict

from ngnn import assembly
from ngnn.config.composer import Composer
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
    """Only `assembly.check`, which knows what cannot go together, may refuse. Gives its reason."""
    check = assembly.check
    monkeypatch.setattr(assembly, "check", lambda config: None)
    # Half of Hydra's time goes to preparing for ${...} in defaults lists, and ours have none.
    monkeypatch.setattr("hydra._internal.defaults_list._create_interpolation_map", lambda *_: None)

    def compose(*overrides):
        config = checks.validate(*COMPOSER.preview(overrides))
        try:
            check(config)
        except UserError as error:
            return str(error)
        return None

    return compose


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_an_experiment_composes_with_every_option(experiment, refusal):
    """All groups are switched at once, which meets every option in a third of the compositions."""
    assert refusal(f"experiment={experiment}") is None
    for options in itertools.zip_longest(*OPTIONS.values()):
        refusal(f"experiment={experiment}", *filter(None, options))


@pytest.mark.slow
@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_only_a_switch_of_model_can_be_refused(experiment, refusal):
    for group, options in OPTIONS.items():
        for option in options:
            reason = refusal(f"experiment={experiment}", option)
            assert reason is None or group in ("policy", "gnn", "aggregation"), reason


@pytest.mark.parametrize("experiment", EXPERIMENTS[::8])
def test_the_preview_is_what_hydra_composes(experiment):
    overrides = [
        f"experiment={experiment}",
        "gnn=gcn",
        "train.lr=0.5",
        "table=table4",
        "seed=${train.epochs}",
    ]
    composer = Composer()  # COMPOSER has the default folders from before the tests moved them
    by_hydra = composer.load(overrides)
    preview, choices = composer.preview(overrides)
    with open_dict(by_hydra):
        assert choices == by_hydra.pop("hydra").runtime.choices
    ours, theirs = (checks.validate(each, choices).model_dump() for each in (preview, by_hydra))
    assert ours == theirs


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
