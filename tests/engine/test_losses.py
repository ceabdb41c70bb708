"""Checks the losses and the class weights against torch and scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn import functional as F

from ngnn.data.dataset import Target
from ngnn.engine.objective import Objective
from ngnn.errors import UserError
from ngnn.settings.loss import LossSettings
from ngnn.settings.training import TrainSettings

VALUE, BINARY, THREE = Target("v"), Target("b", ("no", "yes")), Target("t", ("a", "b", "c"))


def relative(outputs, labels):
    return ((outputs - labels) / labels).abs().mean()


def batch_rmse(outputs, labels):
    return (outputs - labels).square().mean().sqrt()


def centred(outputs, labels):
    return (outputs - outputs.mean() - labels).abs()


def case(targets, loss, **train):
    """Return an objective, outputs, and labels of which a fifth are missing."""
    rng = np.random.default_rng(0)
    y = np.column_stack([rng.random(40) ** 2 * (len(t.classes) or 5) for t in targets])
    y = np.where([bool(t.classes) for t in targets], np.floor(y), y)
    y[rng.random(y.shape) < 0.2] = np.nan
    objective = Objective.fit(targets, TrainSettings(standardize=False, **train), y)
    objective = objective.with_loss(LossSettings(**loss), y, torch.device("cpu"), torch.float32)
    outputs = torch.tensor(rng.normal(size=(40, sum(objective.widths))), requires_grad=True)
    return objective, outputs, objective.labels(y)


def focal(z, y):
    p = torch.where(y == 1, z.sigmoid(), 1 - z.sigmoid())
    return -((1 - p) ** 2 * p.log()).mean()


def smoothed(z, y):
    return F.cross_entropy(torch.stack([0 * z, z], 1), y.long(), label_smoothing=0.2)


@pytest.mark.parametrize(
    ("target", "loss", "reference"),
    [
        (VALUE, {"name": "mse"}, F.mse_loss),
        (VALUE, {"name": "huber", "delta": 0.5}, torch.nn.HuberLoss(delta=0.5)),
        (VALUE, {"_target_": "torch.nn.HuberLoss", "delta": 0.5}, torch.nn.HuberLoss(delta=0.5)),
        (VALUE, {"_target_": "torch.nn.functional.smooth_l1_loss"}, F.smooth_l1_loss),
        (VALUE, {"_target_": f"{__name__}.relative"}, relative),
        (BINARY, {"name": "focal", "gamma": 2}, focal),
        (BINARY, {"label_smoothing": 0.2}, smoothed),
        (
            BINARY,
            {"_target_": "torch.nn.BCEWithLogitsLoss", "pos_weight": 3},
            torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)),
        ),
    ],
)
def test_a_loss_and_its_gradient_are_those_of_the_known_labels(target, loss, reference):
    objective, outputs, labels = case((target, target), loss)
    known = ~labels.isnan()
    ours, theirs = objective.loss(outputs, labels), reference(outputs[known], labels[known])
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each, outputs) for each in (ours, theirs)))


@pytest.mark.parametrize("loss", [{}, {"_target_": "torch.nn.CrossEntropyLoss"}])
def test_class_weights_are_scikit_learns_and_shards_add_up(loss):
    objective, outputs, labels = case(
        (THREE, BINARY), loss, class_weights="balanced", binary_logits=2
    )
    known, total = ~labels.isnan(), 0
    for z, y, kept in zip(outputs.split([3, 2], 1), labels.T, known.T, strict=True):
        weights = torch.tensor(compute_sample_weight("balanced", y[kept].numpy()))
        total += weights @ F.cross_entropy(z[kept], y[kept].long(), reduction="none")
    torch.testing.assert_close(objective.loss(outputs, labels), total / known.sum())
    shards = [objective.loss(outputs[i::3], labels[i::3]) * known[i::3].sum() for i in range(3)]
    torch.testing.assert_close(sum(shards), total)


def test_class_weights_leave_real_targets_alone():
    gradients = []
    for weights in (None, "balanced"):
        objective, outputs, labels = case((VALUE, BINARY), {}, class_weights=weights)
        gradients += torch.autograd.grad(objective.loss(outputs, labels), outputs)
    assert gradients[0][:, 0].equal(gradients[1][:, 0]) and not gradients[0].equal(gradients[1])


@pytest.mark.parametrize(
    ("targets", "loss", "message"),
    [
        ((VALUE,), {"_target_": f"{__name__}.batch_rmse"}, "one example alone"),
        ((VALUE,), {"_target_": f"{__name__}.centred"}, "one example alone"),
        ((VALUE,), {"_target_": "torch.nn.L1Loss", "beta": 1}, "does not accept"),
        ((VALUE,), {"name": "focal", "gamma": 2}, "is for classes"),
        ((BINARY,), {"name": "mse"}, "is for real values"),
        ((BINARY,), {"_target_": "torch.nn.CrossEntropyLoss"}, "binary_logits=2"),
        ((THREE,), {"_target_": "torch.nn.NLLLoss"}, "does not take logits"),
        ((VALUE, BINARY), {"_target_": "torch.nn.L1Loss"}, "both classes and real values"),
    ],
)
def test_an_unsuitable_loss_is_refused(targets, loss, message):
    with pytest.raises(UserError, match=message):
        case(targets, loss)
