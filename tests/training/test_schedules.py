import pytest
import torch

from ngnn.settings.training import ScheduleSettings
from ngnn.training.schedules import Schedule


def rates(curve, rising=False, **settings):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    schedule = Schedule(optimizer, ScheduleSettings(**settings), len(curve), rising)
    used = []
    for value in curve:
        if not schedule.stopped:
            used.append(schedule.lr)
            optimizer.step()
            schedule.step(value)
    return used


def test_constant():
    assert rates([0] * 3) == [1, 1, 1]


def test_step():
    assert rates([0] * 5, name="step", every=2) == [1, 1, 0.5, 0.5, 0.25]


def test_cosine_rises_and_then_falls_towards_the_floor():
    used = rates([0] * 5, name="cosine", warmup=2, floor=0.2)
    assert used == pytest.approx([0.5, 1, 1, 0.8, 0.4])


def test_plateau_stays_on_its_floor():
    used = rates([1] * 8, name="plateau", patience=1, floor=0.3)
    assert used == [1, 1, 1, 0.5, 0.5, 0.3, 0.3, 0.3]


def test_plateau_can_stop_under_its_floor():
    used = rates([1] * 8, name="plateau", patience=1, floor=0.3, stop_under_floor=True)
    assert used == [1, 1, 1, 0.5, 0.5]


def test_plateau_knows_which_way_is_better():
    assert rates([1, 2, 3], rising=True, name="plateau", patience=0) == [1, 1, 1]
    assert rates([1, 2, 3], rising=False, name="plateau", patience=0) == [1, 1, 0.5]
