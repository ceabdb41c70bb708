"""Computes the loss of each label, by a built-in formula or by the code that `loss._target_` names.

The objective averages these losses over the known labels. Since no label's loss depends on another
label, a batch may be padded, or divided between processes, without changing its gradient.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from hydra.utils import get_object
from torch import Tensor, nn
from torch.nn import functional as F

from ngnn.data.dataset import Target
from ngnn.errors import UserError
from ngnn.settings.loss import CLASS_LOSSES, VALUE_LOSSES, LossSettings

LabelLoss = Callable[[Tensor, Tensor], Tensor]
TENSOR_ARGUMENTS = ("weight", "pos_weight")
"""Torch's losses take these arguments as tensors, and a config gives them as numbers."""


def value_loss(settings: LossSettings, usual: str, outputs: Tensor, labels: Tensor) -> Tensor:
    """Return the built-in loss of each real value. It is `usual` unless the settings name one."""
    name = settings.name if settings.name in VALUE_LOSSES else usual
    if name == "huber":
        return F.huber_loss(outputs, labels, reduction="none", delta=settings.delta or 1.0)
    return (F.l1_loss if name == "l1" else F.mse_loss)(outputs, labels, reduction="none")


def class_loss(settings: LossSettings, logits: Tensor, labels: Tensor) -> Tensor:
    """Return the built-in loss of each class label, shaped like `labels`.

    The focal loss is that of https://arxiv.org/abs/1708.02002, without its class weight α.
    """
    smoothing = (settings.label_smoothing or 0.0) * (settings.name in ("auto", "cross_entropy"))
    if logits.shape == labels.shape:
        soft = labels * (1 - smoothing) + smoothing / 2 if smoothing else labels
        losses = F.binary_cross_entropy_with_logits(logits, soft, reduction="none")
    else:
        classes = labels.squeeze(1).long()
        losses = F.cross_entropy(logits, classes, reduction="none", label_smoothing=smoothing)
        losses = losses.unsqueeze(1)
    if settings.name != "focal":
        return losses
    # The floor keeps the gradient finite for a certain prediction when gamma is below 1.
    return (-torch.expm1(-losses)).clamp(min=1e-12) ** (settings.gamma or 0.0) * losses


def balanced_weights(targets: tuple[Target, ...], y: np.ndarray) -> np.ndarray:
    """Return `[classes, targets]` weights, as scikit-learn's `class_weight="balanced"` does.

    A class that `y` lacks, and every real value, has the weight 1.
    """
    weights = np.ones((max(len(target.classes) for target in targets), len(targets)))
    for column, (target, labels) in enumerate(zip(targets, y.T, strict=True)):
        if target.classes:
            present, counts = np.unique_counts(labels[~np.isnan(labels)].astype(int))
            weights[present, column] = counts.sum() / (len(present) * counts)
    return weights


def require_suitable(settings: LossSettings, balanced: bool, targets: tuple[Target, ...]) -> None:
    """Raise unless the loss and the class weights apply to these targets."""
    has_classes = [bool(target.classes) for target in targets]
    if balanced and not any(has_classes):
        raise UserError("train.class_weights needs classes, but the labels are real values.")
    if settings.target:
        if len(set(has_classes)) > 1:
            raise UserError(
                f"loss._target_={settings.target} cannot serve both classes and real values. "
                "Choose targets of one kind with dataset.targets, or use a built-in loss."
            )
    elif settings.name in VALUE_LOSSES and all(has_classes):
        raise UserError(
            f"loss={settings.name} is for real values, but the labels are classes. "
            f"Use {' or '.join(CLASS_LOSSES)}."
        )
    elif (settings.name in CLASS_LOSSES or settings.label_smoothing) and not any(has_classes):
        chosen = "loss.label_smoothing" if settings.name == "auto" else f"loss={settings.name}"
        raise UserError(
            f"{chosen} is for classes, but the labels are real values. "
            f"Use one of {', '.join(VALUE_LOSSES)}."
        )


def imported(key: str, path: str) -> Any:
    """Import the class or function at a dotted path, which the config's `key` names."""
    try:
        found = get_object(path)
    except (ImportError, ValueError) as error:
        raise UserError(f"{key}: {path} cannot be imported: {error.__cause__ or error}") from None
    if not callable(found):
        raise UserError(f"{key}: {path} is neither a function nor a class.")
    return found


def instantiate(settings: LossSettings, device: torch.device, dtype: torch.dtype) -> LabelLoss:
    """Build the loss that `_target_` names, with its tensors on this device."""
    found, arguments = imported("loss._target_", str(settings.target)), settings.arguments
    named = f"loss._target_={settings.target}"
    if found in (nn.NLLLoss, F.nll_loss, nn.BCELoss, F.binary_cross_entropy):
        raise UserError(
            f"{named} does not take logits, which the model gives. "
            "Use torch.nn.CrossEntropyLoss or torch.nn.BCEWithLogitsLoss."
        )
    if arguments.get("reduction", "none") != "none":
        raise UserError("ngnn averages the loss over the known labels. Leave loss.reduction out.")
    try:
        signature = inspect.signature(found)
        if "reduction" in signature.parameters:
            arguments["reduction"] = "none"
        for key in TENSOR_ARGUMENTS if str(settings.target).startswith("torch") else ():
            if arguments.get(key) is not None:
                arguments[key] = torch.tensor(arguments[key], device=device, dtype=dtype)
        if not isinstance(found, type):
            signature.bind(None, None, **arguments)
            return partial(found, **arguments)
        loss = found(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"{named} does not accept its arguments: {error}") from None
    if not isinstance(loss, nn.Module):
        return loss
    if any(parameter.requires_grad for parameter in loss.parameters()):
        raise UserError(f"{named} has parameters, which would not be trained. Make them buffers.")
    return loss.to(device, dtype)


class PluginLoss:
    """Adapts the loss that `_target_` names, so that it returns one loss for each label.

    Args:
        loss: A function of outputs and labels, in torch's convention.
        averages: True if `loss` returns the mean over its labels. It is then mapped over them.
    """

    def __init__(self, loss: LabelLoss, averages: bool) -> None:
        self.loss, self.averages = loss, averages

    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return losses shaped like `labels`, from one output per label or one column's logits."""
        if not self.averages:
            return self.unadapted(outputs, labels).reshape(labels.shape)
        each = outputs.reshape(labels.numel(), 1, -1), labels.reshape(-1, 1, 1)
        return torch.vmap(self.unadapted)(*each).reshape(labels.shape)

    def unadapted(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.loss(outputs, labels if outputs.shape == labels.shape else labels[:, 0].long())


def returns_mean(settings: LossSettings, samples: list[tuple[Tensor, Tensor]]) -> bool:
    """Try a `_target_` on pairs of outputs and labels, and return whether it gives their mean.

    Raise unless it gives each label a loss that depends on that example alone, or their mean.
    """
    loss, averages = instantiate(settings, torch.device("cpu"), torch.float64), False
    for outputs, labels in samples:
        try:
            averages = PluginLoss(loss, False).unadapted(outputs, labels).ndim == 0
            fault = _fault(PluginLoss(loss, averages), outputs.detach().requires_grad_(), labels)
        except Exception as error:
            fault = f"raised {type(error).__name__}: {str(error).rstrip('.')}"
        if fault:
            given = (
                f"outputs and labels of the shape [examples, {labels.shape[1]}]. Two classes "
                "have one logit, unless train.binary_logits=2"
                if outputs.shape == labels.shape
                else f"logits of the shape [examples, {outputs.shape[1]}] and class numbers"
            )
            raise UserError(f"loss._target_={settings.target} {fault}. It is given {given}.")
    return averages


def _fault(loss: PluginLoss, outputs: Tensor, labels: Tensor) -> str | None:
    whole = loss.unadapted(outputs, labels)
    if not loss.averages and whole.numel() != labels.numel():
        return f"must return one loss per label, or their mean, not the shape {list(whole.shape)}"
    if not whole.requires_grad or not torch.autograd.grad(whole.sum(), outputs)[0].any():
        return "has no gradient with respect to the outputs"
    alone = torch.cat([loss(*row) for row in zip(outputs.split(1), labels.split(1), strict=True)])
    expected = alone.mean() if loss.averages else alone.reshape(whole.shape)
    if not torch.allclose(whole.double(), expected.double(), 1e-4, 1e-6, equal_nan=True):
        return (
            "is not a mean of losses that each depend on one example alone, so missing labels, "
            "padding and several processes would change it. Return one loss for each label"
        )
    return None
