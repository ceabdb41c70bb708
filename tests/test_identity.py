from pathlib import Path

from ngnn import identity
from ngnn.cli import compose
from ngnn.config.training import TrainSettings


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


def test_a_key_added_later_keeps_old_ids():
    class LaterTrainSettings(TrainSettings):
        clip: float = 1.0

    class LaterConfig(type(compose([]))):
        train: LaterTrainSettings

    today = compose(["train.epochs=3"])
    later = LaterConfig.model_validate(today.model_dump(by_alias=True))
    assert "train.clip" in identity.settings(later)
    assert identity.run_id(later, "data") == identity.run_id(today, "data")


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
