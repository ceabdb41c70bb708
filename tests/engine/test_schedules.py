import pytest
import torch

from ngnn.engine.optimizers import build_optimizer
from ngnn.engine.schedules import Schedule
from ngnn.settings.training import OptimizerSettings, ScheduleSettings


def rates(curve, rising=False, **settings):
    optimizer = build_optimizer(torch.nn.Linear(1, 1), OptimizerSettings(), lr=1.0)
    schedule = Schedule(optimizer, ScheduleSettings(**settings), len(curve), rising)
    used = []
    for value in curve:
        if not schedule.stopped:
            used.append(schedule.lr)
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


@pytest.mark.parametrize("rising", [False, True])
@pytest.mark.parametrize("floor", [0, 0.01, 2])
def test_plateau_is_torchs_and_carries_on_from_its_state(rising, floor):
    curve = torch.rand(60, generator=torch.Generator().manual_seed(0)).tolist()
    curve[3] = float("nan")
    shared = {"factor": 0.7, "patience": 2, "threshold": 0.05}
    theirs = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        theirs, "max" if rising else "min", min_lr=floor, eps=0.0, **shared
    )
    ours = build_optimizer(torch.nn.Linear(1, 1), OptimizerSettings(), lr=1.0)
    schedule = Schedule(ours, ScheduleSettings(name="plateau", floor=floor, **shared), 60, rising)
    for epoch, value in enumerate(curve):
        if epoch == 20:
            schedule = Schedule(ours, schedule.settings, 60, rising)
            schedule.load_state_dict(plateau.state_dict())
        plateau.step(value)
        schedule.step(value)
        assert schedule.lr == theirs.param_groups[0]["lr"]
