import pytest
import torch

from ngnn.engine.optimizers import build_optimizer
from ngnn.engine.schedules import Schedule
from ngnn.settings.training import OptimizerSettings, ScheduleSettings


def rates(curve, rising=False, recordable=False, **settings):
    optimizer = build_optimizer(torch.nn.Linear(1, 1), OptimizerSettings(), 1.0, recordable)
    schedule = Schedule(optimizer, ScheduleSettings(**settings), len(curve), rising)
    used = []
    for value in curve:
        if not schedule.stopped:
            used.append(optimizer.lr)
            optimizer.update(lambda: None)
            schedule.step(value)
    return used


def test_constant():
    assert rates([0] * 3) == [1, 1, 1]


def test_step():
    assert rates([0] * 5, name="step", every=2) == [1, 1, 0.5, 0.5, 0.25]


def test_cosine_rises_and_then_falls_towards_the_floor():
    used = rates([0] * 5, name="cosine", warmup=2, floor=0.2)
    assert used == pytest.approx([0.5, 1, 1, 0.8, 0.4])


def test_the_rise_can_start_an_epoch_later():
    used = rates([0] * 4, name="cosine", warmup=2, warmup_from=1e-6)
    assert used == pytest.approx([1e-6, 0.5, 1, 0.5])


def test_plateau_stays_on_its_floor():
    used = rates([1] * 8, name="plateau", patience=1, floor=0.3)
    assert used == [1, 1, 1, 0.5, 0.5, 0.3, 0.3, 0.3]


def test_plateau_can_stop_under_its_floor():
    used = rates([1] * 8, name="plateau", patience=1, floor=0.3, stop_under_floor=True)
    assert used == [1, 1, 1, 0.5, 0.5]


def test_plateau_knows_which_way_is_better():
    assert rates([1, 2, 3], rising=True, name="plateau", patience=0) == [1, 1, 1]
    assert rates([1, 2, 3], rising=False, name="plateau", patience=0) == [1, 1, 0.5]


@pytest.mark.parametrize("recordable", [False, True])
def test_the_rates_keep_every_digit_even_if_the_device_holds_them_as_float32(recordable):
    used = rates([0] * 30, recordable=recordable, name="step", every=1, factor=0.9)
    assert used == [0.9**epoch for epoch in range(30)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"name": "plateau", "patience": 2}, [0.25, 0.125]),
        ({"name": "step", "every": 2}, [0.25, 0.125]),
    ],
)
def test_a_state_with_only_the_keys_of_an_earlier_release_resumes(settings, expected):
    optimizer = build_optimizer(torch.nn.Linear(1, 1), OptimizerSettings(), lr=1.0)
    schedule = Schedule(optimizer, ScheduleSettings(**settings), 10, rising=False)
    optimizer.load_state_dict({"state": {}, "param_groups": [{"lr": 0.25}]})
    schedule.load_state_dict({"last_epoch": 4, "best": 0.5, "num_bad_epochs": 1})
    for rate in expected:
        optimizer.update(lambda: None)
        schedule.step(0.6)
        assert optimizer.lr == rate
