import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ngnn.data import Target
from ngnn.engine.objective import Objective
from ngnn.nn.schemes.base import Output, SubgraphPredictions
from ngnn.settings.training import TrainSettings

NAN = np.nan
BINARY, TERNARY = Target("a", ("no", "yes")), Target("b", ("x", "y", "z"))


def loss_of(targets, y, **settings):
    y = np.array(y, float)
    objective = Objective.fit(targets, TrainSettings(**settings), y)
    generator = torch.Generator().manual_seed(0)
    outputs = torch.randn(len(y), sum(objective.widths), generator=generator).double()
    outputs.requires_grad_()
    return objective.loss(outputs, objective.labels(y)), outputs


def test_multi_label_loss_is_the_mean_over_labelled_entries():
    y = torch.tensor([[1, NAN], [0, 1], [NAN, NAN]]).double()
    loss, outputs = loss_of((BINARY, BINARY), y.tolist())
    known = ~y.isnan()
    torch.testing.assert_close(loss, F.binary_cross_entropy_with_logits(outputs[known], y[known]))


@pytest.mark.parametrize("logits", [2, 64])
def test_two_classes_can_take_a_softmax(logits):
    loss, outputs = loss_of((BINARY,), [[1], [0], [1]], binary_logits=logits)
    assert outputs.shape == (3, logits)
    torch.testing.assert_close(loss, F.cross_entropy(outputs, torch.tensor([1, 0, 1])))


def test_columns_of_different_widths_each_get_their_own_outputs():
    loss, outputs = loss_of((TERNARY, BINARY), [[2, NAN], [0, 1]])
    first = F.cross_entropy(outputs[:, :3], torch.tensor([2, 0]), reduction="sum")
    torch.testing.assert_close(loss, (first - F.logsigmoid(outputs[1, 3])) / 3)


@pytest.mark.parametrize("target", [BINARY, TERNARY, Target("value")])
def test_an_unlabelled_batch_has_no_loss_and_no_gradient(target):
    loss, outputs = loss_of((target,), [[NAN], [NAN]])
    loss.backward()
    assert loss == 0
    assert (outputs.grad == 0).all()


@pytest.mark.parametrize(("name", "reference"), [("l1", F.l1_loss), ("mse", F.mse_loss)])
def test_values_are_fitted_in_standard_units(name, reference):
    loss, outputs = loss_of((Target("v"),), [[10], [20], [30], [NAN]], regression_loss=name)
    torch.testing.assert_close(loss, reference(outputs[:3, 0], torch.tensor([-1, 0, 1]).double()))


def test_values_come_back_in_their_units_even_from_constant_or_empty_columns():
    y = np.array([[10, 7, NAN, 1], [30, 7, NAN, NAN]])
    objective = Objective.fit((Target("v"),) * 4, TrainSettings(), y)
    np.testing.assert_allclose(objective.values(objective.labels(y).numpy()), y)
    assert np.isfinite(objective.values(np.ones((1, 4)))).all()


def test_a_side_prediction_takes_its_share_of_the_loss():
    y = np.array([[1.0], [5.0]])
    objective = Objective.fit((Target("v"),), TrainSettings(standardize=False), y)
    side = SubgraphPredictions(0.25, torch.zeros(4, 1), torch.tensor([0, 1, 1, 1]))
    output = Output(torch.ones(2, 1), torch.ones(2, 8), side)
    assert objective.training_loss(output, objective.labels(y)) == 0.75 * 2 + 0.25 * 4


@pytest.mark.parametrize(("name", "expected"), [("l1", 9 / 5), ("mse", 29 / 5)])
def test_a_bound_costs_only_on_its_wrong_side(name, expected):
    y, bounds = np.full((6, 1), 10.0), np.array([[1], [1], [-1], [-1], [0], [0]], np.int8)
    y[5] = NAN
    settings = TrainSettings(standardize=False, regression_loss=name)
    objective = Objective.fit((Target("v"),), settings, y, bounds)
    outputs = torch.tensor([[50], [8], [-7], [13], [14], [99]], dtype=float, requires_grad=True)
    loss = objective.loss(outputs, objective.labels(y, bounds))
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert outputs.grad.sign().ravel().tolist() == [0, -1, 0, 1, 1, 0]


def test_a_bound_that_says_nothing_does_not_move_the_scale():
    y, bounds = np.array([[1.0], [3.0], [1e6]]), np.array([[0], [0], [-1]])
    scale = Objective.fit((Target("v"),), TrainSettings(), y, bounds).scale
    assert (*scale.centre, *scale.spread) == pytest.approx((2, 1))


def test_classes_and_values_share_one_loss():
    targets = (TERNARY, Target("v"), BINARY)
    y = np.array([[2, 10, NAN], [NAN, 20, 1], [NAN, 30, NAN]])
    loss, outputs = loss_of(targets, y)
    first = F.cross_entropy(outputs[:1, :3], torch.tensor([2]))
    second = (outputs[:, 3] - torch.tensor([-1, 0, 1])).abs().sum()
    torch.testing.assert_close(loss, (first + second - F.logsigmoid(outputs[1, 4])) / 5)
    answers = Objective.fit(targets, TrainSettings(), y).answers(np.array([[1.0, 2, 3, 4, 5]]))
    assert [each.tolist() for each in answers] == [[[1, 2, 3]], [60], [[0, 5]]]
