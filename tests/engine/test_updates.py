"""Named optimisers and schedulers, averaged weights and accumulation, against plain torch."""

import copy
import logging
import sys

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler, swa_utils

import ngnn
from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.runs import checkpoints, identity, records
from ngnn.settings.root import Config
from ngnn.training.trainer import Trainer, batches_of_epochs
from tests.engine.test_resident import RECIPE, assert_same_numbers
from tests.runtime import test_processes
from tests.runtime.teams import LOOPBACK, free_port
from tests.training import toy

SMALL = "precision=float64", "split.only=0", "train.epochs=3", "train.select=last"
NO_NORM = "gnn.mlp=[linear,relu,linear]", "gnn.after=[relu]"
OPTIMIZER, SCHEDULE = (
    "optimizer._target_=torch.optim.",
    "schedule._target_=torch.optim.lr_scheduler.",
)
LBFGS = f"{OPTIMIZER}LBFGS optimizer.max_iter=3 optimizer.line_search_fn=strong_wolfe"


@pytest.fixture
def started(monkeypatch):
    """Collects each fold's trainer, with a copy of its untrained model."""
    found, run_epoch = [], Trainer.run_epoch

    def spy(self, advance):
        if not self.epoch:
            found.append((self, copy.deepcopy(self.model)))
        return run_epoch(self, advance)

    monkeypatch.setattr(Trainer, "run_epoch", spy)
    return found


def plain_epoch(trainer, model, optimizer, batches, after_update):
    for ids in batches:

        def closure(ids=ids):
            optimizer.zero_grad()
            output = model.train()(trainer.batcher.batch(ids, True))
            (loss := trainer.objective.training_loss(output, trainer.labels(ids))).backward()
            return loss

        optimizer.step(closure)
        after_update()


def epochs_of(trainer):
    return batches_of_epochs(trainer.train_ids, trainer.config, 0)


def assert_saved(folder, model):
    [path] = folder.glob("fold-0/*.pt")
    torch.testing.assert_close(
        checkpoints.load(path)["model"], dict(model.state_dict()), rtol=1e-6, atol=1e-7
    )


@pytest.mark.parametrize(
    ("line", "new_optimizer", "new_scheduler", "when"),
    [
        (  # RMSprop's own momentum of 0 must hold, not that of `optimizer=sgd`
            f"{OPTIMIZER}RMSprop optimizer.alpha=0.9 {SCHEDULE}CosineAnnealingWarmRestarts "
            "schedule.T_0=2",
            lambda weights: torch.optim.RMSprop(weights, 0.01, alpha=0.9),
            lambda optimizer: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2),
            "epoch",
        ),
        (
            f"{OPTIMIZER}NAdam optimizer.weight_decay=0.1 {SCHEDULE}OneCycleLR",
            lambda weights: torch.optim.NAdam(weights, 0.01, weight_decay=0.1),
            lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=9),
            "update",
        ),
        (
            f"{LBFGS} {SCHEDULE}ExponentialLR schedule.gamma=0.8 schedule.interval=update",
            lambda weights: torch.optim.LBFGS(weights, 0.01, 3, line_search_fn="strong_wolfe"),
            lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.8),
            "update",
        ),
        (
            f"{SCHEDULE}ReduceLROnPlateau schedule.patience=0 schedule.threshold=9.0",
            lambda weights: torch.optim.Adam(weights, 0.01),
            lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.1, 0, 9.0),
            "score",
        ),
    ],
    ids=["rmsprop", "nadam", "lbfgs", "plateau"],
)
def test_named_classes_match_a_plain_loop(
    graphs, tmp_path, started, line, new_optimizer, new_scheduler, when
):
    [run] = toy.train(graphs, tmp_path, *SMALL, *NO_NORM, *line.split()).runs
    [(trainer, model)] = started
    scheduler = new_scheduler(optimizer := new_optimizer(model.parameters()))
    for batches, score in zip(epochs_of(trainer), run.valid_score, strict=True):
        after_update = scheduler.step if when == "update" else lambda: None
        plain_epoch(trainer, model, optimizer, batches, after_update)
        if when != "update":
            scheduler.step(*[score] * (when == "score"))
    assert_saved(tmp_path, model)


@pytest.mark.parametrize("statistics", ["running", "reestimated"])
def test_the_saved_average_is_torchs(graphs, tmp_path, started, statistics):
    changes = "optimizer=sgd", "train.ema=0.7", f"train.norm_statistics={statistics}"
    toy.train(graphs, tmp_path, *SMALL, *changes)
    [(trainer, model)] = started
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    rule = swa_utils.get_ema_multi_avg_fn(0.7)
    average = swa_utils.AveragedModel(model, multi_avg_fn=rule, use_buffers=True)
    for batches in epochs_of(trainer):
        plain_epoch(trainer, model, optimizer, batches, lambda: average.update_parameters(model))
    if statistics == "running":
        assert_saved(tmp_path, average.module)
        return
    # Re-estimated statistics make evaluation equal to one training pass over the whole sample.
    trainer.model.load_state_dict(trainer.selected()["model"])
    found = trainer.model.eval()(trainer.batcher.batch(trainer.train_ids, False)).prediction
    expected = average.module.train()(trainer.batcher.batch(trainer.train_ids, True)).prediction
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "line", [f"train.clip=0.1 train.ema=0.5 {SCHEDULE}OneCycleLR", "optimizer=asam", LBFGS]
)
def test_accumulated_batches_equal_a_large_one(molecules, tmp_path, line):
    """Some labels are missing, and 11 graphs leave a last update of two batches, one short."""
    changes = *RECIPE, *NO_NORM, "train.limit=11", *line.split()
    small = toy.train(
        molecules, tmp_path / "a", *changes, "train.batch_size=2", "train.accumulate=4"
    )
    assert_same_numbers(small, toy.train(molecules, tmp_path / "b", *changes))


@pytest.mark.parametrize(
    "line",
    [
        f"{OPTIMIZER}NAdam {SCHEDULE}OneCycleLR train.ema=0.8 train.accumulate=2",
        f"{LBFGS} {SCHEDULE}MultiStepLR schedule.milestones=[1,2] train.ema=0.8 "
        "train.norm_statistics=running",
    ],
)
def test_a_run_resumes_to_the_same_digits(graphs, tmp_path, monkeypatch, line):
    changes = *SMALL, "train.checkpoint_seconds=0", *line.split()
    unbroken, run_epoch = toy.train(graphs, tmp_path / "unbroken", *changes), Trainer.run_epoch

    def interrupted(self, advance):
        if self.epoch == 1:
            raise KeyboardInterrupt
        return run_epoch(self, advance)

    monkeypatch.setattr(Trainer, "run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        toy.train(graphs, tmp_path / "broken", *changes)
    seen = []
    monkeypatch.setattr(Trainer, "run_epoch", lambda s, a: seen.append(s.epoch) or run_epoch(s, a))
    assert toy.numbers(toy.train(graphs, tmp_path / "broken", *changes)) == toy.numbers(unbroken)
    assert seen == [1, 2]


@pytest.mark.parametrize(
    ("line", "why_not"),
    [
        (
            f"{OPTIMIZER}RMSprop {SCHEDULE}OneCycleLR schedule.cycle_momentum=false "
            "train.ema=0.8 train.accumulate=3 train.batch_size=3",
            None,
        ),
        (f"{SCHEDULE}OneCycleLR train.accumulate=2", "OneCycleLR also changes the momentum"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                *((OPTIMIZER + name, None) for name in ("SGD", "Adadelta", "Adam", "AdamW")),
                *((OPTIMIZER + name, None) for name in ("Adamax", "NAdam", "RAdam")),
                ("train.ema=0.8 train.norm_statistics=running", None),
                (f"{LBFGS} train.accumulate=2", "LBFGS may need the host"),
                (f"{OPTIMIZER}Rprop", "Rprop may need the host"),
                ("optimizer=asam train.accumulate=2", "ASAM passes over"),
            ]
        ),
    ],
)
def test_a_gpus_paths_give_the_numbers_of_eager_steps(
    cuda, molecules, tmp_path, monkeypatch, caplog, started, line, why_not
):
    for name in ("adadelta", "adam", "adamax", "nadam", "radam", "rmsprop"):
        module = sys.modules[f"torch.optim.{name}"]
        monkeypatch.setattr(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
    # Only on a CPU does torch make a new tensor for the 1 that it adds to its step counters.
    one, tensor = torch.tensor(1.0), torch.tensor
    monkeypatch.setattr(
        torch, "tensor", lambda x, **k: one if cuda.capturing and x == 1.0 else tensor(x, **k)
    )
    changes = *RECIPE, *NO_NORM * ("running" not in line), "train.epochs=3", *line.split()
    with caplog.at_level(logging.INFO, "ngnn"):
        fast = toy.train(molecules, tmp_path / "fast", *changes)
    assert fast.environment["replayed"] and not fast.environment["fallbacks"]
    assert started[0][0].fast.records == (why_not is None)
    assert (why_not or "The whole step is replayed") in caplog.text
    host = "engine.resident=false", "engine.replay=false"
    assert_same_numbers(fast, toy.train(molecules, tmp_path / "host", *changes, *host), 1e-4)


class LossScaled(torch.optim.SGD):
    """Takes two steps, each scaled by the closure's loss, so that any error in that loss shows."""

    def step(self, closure):
        for _ in range(2):
            loss = closure()
            for parameter in self.param_groups[0]["params"]:
                if parameter.grad is not None:
                    parameter.grad *= loss
            super().step()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "accumulate"),
    [
        ("train.ema=0.5", 3),
        (f"{OPTIMIZER}LBFGS optimizer.max_iter=3", 3),
        (f"optimizer._target_={__name__}.LossScaled", 3),
        (f"optimizer._target_={__name__}.LossScaled", 1),
    ],
)
def test_two_processes_accumulate_to_one_large_batch(graphs, tmp_path, line, accumulate):
    """`LossScaled` stands in for a line search, which can branch on a rounding error.

    Torch's `strong_wolfe` tests the sign of a discriminant that can cancel to about 1e-15.
    """
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    recipe = *test_processes.RECIPE, *line.split()
    sizes = f"train.batch_size={12 // accumulate}", f"train.accumulate={accumulate}"
    command = toy.command(graphs, tmp_path / "two", *recipe, *sizes)
    processes = [toy.start(command, **team, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
    alone = toy.train(graphs, tmp_path / "one", *recipe, "train.batch_size=12")
    assert toy.exit_codes(processes) == [0, 0]
    test_processes.assert_close(tmp_path / "two", alone)


def test_a_schedule_that_fails_only_at_the_runs_length_is_refused(graphs, tmp_path):
    line = f"{SCHEDULE}OneCycleLR schedule.pct_start=0.25 train.epochs=4 train.batch_size=64"
    with pytest.raises(UserError, match="divides by zero with these settings and 4 steps"):
        toy.train(graphs, tmp_path, *SMALL, *line.split())


class Halving(lr_scheduler.LRScheduler):
    """Its state holds a function, and its rates are NumPy's scalars."""

    def __init__(self, optimizer):
        self.rule = lambda done: np.float64(0.5) ** done
        super().__init__(optimizer)

    def get_lr(self):
        return [lr * self.rule(self.last_epoch) for lr in self.base_lrs]


class Unstorable(lr_scheduler.ConstantLR):
    def state_dict(self):
        return {"generator": np.random.default_rng(0)}


def test_a_users_class_enters_the_identity_but_is_not_needed_to_open_the_run(
    graphs, tmp_path, monkeypatch
):
    (tmp_path / "own_rates.py").write_text(f"from {__name__} import Halving\n")
    monkeypatch.syspath_prepend(tmp_path)
    toy.train(graphs, tmp_path / "run", *SMALL, "schedule._target_=own_rates.Halving")
    config = Config.model_validate(records.read(tmp_path / "run/result.json").config)
    del sys.modules["own_rates"]
    before = identity.run_id(config, "")
    (tmp_path / "own_rates.py").write_text("raise SystemExit\n")
    assert identity.run_id(config, "") != before
    ngnn.load(tmp_path / "run")
    assert "own_rates" not in sys.modules


def test_the_id_holds_just_what_has_an_effect():
    def id_of(line):
        return identity.run_id(checks.compose(line.split()), "")

    rmsprop = f"{OPTIMIZER}RMSprop"
    lines = "", "train.ema=0.9", "train.accumulate=2", rmsprop, f"{rmsprop} optimizer.momentum=0.9"
    assert len(set(map(id_of, lines))) == len(lines)
    assert id_of("train.accumulate=1") == id_of("")
    assert id_of(f"optimizer=asam {rmsprop}") == id_of(rmsprop)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{OPTIMIZER}Nothing", "cannot be imported"),
        ("optimizer._target_=torch.nn.Linear", "must be a subclass"),
        (f"{OPTIMIZER}RMSprop optimizer.alpah=1", "Did you mean optimizer.alpha"),
        (f"{OPTIMIZER}RMSprop optimizer.alpha=-1", "Invalid alpha"),
        (f"{OPTIMIZER}RMSprop optimizer.lr=1", "train.lr"),
        (f"{OPTIMIZER}NAdam optimizer.momentum=0.5", "no effect"),
        (f"{OPTIMIZER}SparseAdam", "dense gradients"),
        ("optimizer.alpha=1", "There is no setting optimizer.alpha"),
        (f"{SCHEDULE}StepLR", "step_size"),
        (f"{SCHEDULE}ReduceLROnPlateau schedule.interval=update", "each epoch's score"),
        ("schedule=cosine schedule.interval=update", "no effect"),
        (f"schedule._target_={__name__}.Unstorable", "cannot be resumed"),
        ("train.ema=1", "less than 1"),
    ],
)
def test_mistakes_are_refused_before_any_work(line, message):
    with pytest.raises(UserError, match=message):
        checks.compose(line.split())
