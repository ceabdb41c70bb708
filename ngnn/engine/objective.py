"""How a model's outputs answer the label columns: their layout, the loss and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ngnn.data import censoring
from ngnn.data.dataset import Target, on_fitted_scale
from ngnn.nn.schemes.base import Output
from ngnn.settings.training import TrainSettings

LOG_REACH = 0.1, 2.0
"""On the log scale, predictions stay within these multiples of the smallest and the largest
training label. One wild output would otherwise become an error that swamps all the others."""


def output_widths(targets: tuple[Target, ...], settings: TrainSettings) -> list[int]:
    """The number of model outputs that each label column takes."""
    return [
        settings.binary_logits if len(target.classes) == 2 else max(len(target.classes), 1)
        for target in targets
    ]


@dataclass(frozen=True)
class Scale:
    """A model learns `(y - centre) / spread`, where `y` is on its target's fitted scale."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    limits: tuple[tuple[float, float] | None, ...] = ()
    """For each target that is fitted as logarithms, the least and the greatest one to predict."""

    @classmethod
    def of(cls, y: np.ndarray, standardize: bool | Sequence[bool]) -> Scale:
        """`standardize` holds for all columns, or is given for each."""
        centre, spread = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if np.any(standardize):
            known = np.ma.masked_invalid(np.where(standardize, y, np.nan))
            centre = known.mean(axis=0).filled(0)
            spread = np.ma.masked_equal(known.std(axis=0, ddof=1), 0).filled(1)
        return cls(tuple(centre.tolist()), tuple(spread.tolist()))


@dataclass(frozen=True)
class Objective:
    """Each label column holds classes or real values. NaN marks a missing label."""

    targets: tuple[Target, ...]
    settings: TrainSettings
    scale: Scale

    @classmethod
    def fit(
        cls,
        targets: tuple[Target, ...],
        settings: TrainSettings,
        y: np.ndarray,
        bounds: np.ndarray | None = None,
    ) -> Objective:
        """The objective for a model that trains on the labels `y`."""
        standardize = [settings.standardize and not target.classes for target in targets]
        scale = Scale.of(censoring.filled(on_fitted_scale(targets, y), bounds), standardize)
        return cls(targets, settings, replace(scale, limits=tuple(map(_limits, targets, y.T))))

    @property  # torch's compiler cannot trace a cached one
    def widths(self) -> list[int]:
        return output_widths(self.targets, self.settings)

    def labels(self, y: np.ndarray, bounds: np.ndarray | None = None) -> Tensor:
        """Labels as `loss` takes them. If there are bounds, their sides follow as more columns."""
        scaled = (on_fitted_scale(self.targets, y) - self.scale.centre) / self.scale.spread
        return torch.from_numpy(scaled if bounds is None else np.hstack([scaled, bounds]))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labelled entries, or zero if there are none."""
        # Masking by multiplication, unlike indexing, does not make the host wait for a GPU.
        known = ~labels[:, : len(self.targets)].isnan()
        columns = labels.nan_to_num().split(len(self.targets), dim=1)
        losses = self._losses(outputs.to(labels.dtype), *columns)
        return (losses * known).sum() / known.sum().clamp(min=1)

    def training_loss(self, output: Output, labels: Tensor) -> Tensor:
        """The loss, mixed with that of a model's predictions from single subgraphs."""
        loss, each = self.loss(output.prediction, labels), output.of_subgraphs
        if each is None:
            return loss
        return loss.lerp(self.loss(each.prediction, labels[each.graph]), each.weight)

    def _losses(self, outputs: Tensor, labels: Tensor, bounds: Tensor | None = None) -> Tensor:
        of_classes = [bool(target.classes) for target in self.targets]
        if not any(of_classes):
            return self._value_loss(outputs, labels, bounds)
        if all(of_classes) and outputs.shape == labels.shape:
            return _class_loss(outputs, labels)
        losses = []
        for i, own in enumerate(outputs.split(self.widths, dim=1)):
            label, side = labels[:, i, None], None if bounds is None else bounds[:, i, None]
            losses.append(
                _class_loss(own, label) if of_classes[i] else self._value_loss(own, label, side)
            )
        return torch.cat(losses, dim=1)

    def _value_loss(self, outputs: Tensor, labels: Tensor, bounds: Tensor | None) -> Tensor:
        """Anywhere on the right side of a bound, there is none."""
        loss = F.l1_loss if self.settings.regression_loss == "l1" else F.mse_loss
        losses = loss(outputs, labels, reduction="none")
        return losses if bounds is None else losses * ((outputs - labels) * bounds <= 0)

    def answers(self, outputs: np.ndarray) -> list[np.ndarray]:
        """For each column, `[..., classes]` logits or `[...]` values in the user's units."""
        fitted = self.fitted_answers(outputs)
        for column, limits in enumerate(self.scale.limits):
            if limits:
                fitted[column] = fitted[column].clip(*limits)
        return [target.from_fitted(z) for target, z in zip(self.targets, fitted, strict=True)]

    def fitted_answers(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Returns `answers` on the fitted scale and without limits, so linear in the outputs."""
        values, logits = self.values(outputs), self.logits(outputs)
        return [logits[i] if t.classes else values[..., i] for i, t in enumerate(self.targets)]

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """Returns `[..., targets]` on the fitted scale. Columns of classes mean nothing."""
        first = np.cumsum(self.widths) - self.widths
        return outputs[..., first] * self.scale.spread + self.scale.centre

    def logits(self, outputs: np.ndarray) -> list[np.ndarray]:
        """For each column, `[..., classes]` logits. A lone output is that of the second class."""
        columns = np.split(outputs, np.cumsum(self.widths)[:-1], axis=-1)
        columns = [
            np.concatenate([np.zeros_like(z), z], -1) if z.shape[-1] == 1 else z for z in columns
        ]
        return [z[..., : len(t.classes)] for z, t in zip(columns, self.targets, strict=True)]


def _limits(target: Target, y: np.ndarray) -> tuple[float, float] | None:
    if not target.log or np.isnan(y).all():
        return None
    least, greatest = np.log10(np.multiply([np.nanmin(y), np.nanmax(y)], LOG_REACH))
    return float(least), float(greatest)


def _class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.shape == labels.shape:
        return F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return F.cross_entropy(logits, labels.squeeze(1).long(), reduction="none").unsqueeze(1)
