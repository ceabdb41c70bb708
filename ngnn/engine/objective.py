"""Maps label columns to model outputs, computes the loss, and maps outputs back to predictions."""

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
    """Return the number of model outputs for each label column."""
    return [
        settings.binary_logits if len(target.classes) == 2 else max(len(target.classes), 1)
        for target in targets
    ]


def count_outputs(targets: tuple[Target, ...], settings: TrainSettings) -> int:
    return sum(output_widths(targets, settings))


@dataclass(frozen=True)
class Scale:
    """The standardisation of the labels: a model learns `(y - centre) / spread`.

    Here `y` is on its target's fitted scale, which is either the user's units or their logarithm.
    """

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    limits: tuple[tuple[float, float] | None, ...] = ()
    """The lowest and highest allowed prediction of each log-scale target, and None for others."""

    @classmethod
    def of(cls, y: np.ndarray, standardize: bool | Sequence[bool]) -> Scale:
        """Fit the scale to the labels `y`. `standardize` is one flag, or one for each column."""
        centre, spread = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if np.any(standardize):
            known = np.ma.masked_invalid(np.where(standardize, y, np.nan))
            centre = known.mean(axis=0).filled(0)
            spread = np.ma.masked_equal(known.std(axis=0, ddof=1), 0).filled(1)
        return cls(tuple(centre.tolist()), tuple(spread.tolist()))


@dataclass(frozen=True)
class Objective:
    """The loss over all label columns. Each has classes or real values; NaN means missing."""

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
        """Build the objective for a model that trains on the labels `y`."""
        standardize = [settings.standardize and not target.classes for target in targets]
        scale = Scale.of(censoring.filled(on_fitted_scale(targets, y), bounds), standardize)
        return cls(targets, settings, replace(scale, limits=tuple(map(_limits, targets, y.T))))

    @property  # torch's compiler cannot trace a cached one
    def widths(self) -> list[int]:
        return output_widths(self.targets, self.settings)

    def labels(self, y: np.ndarray, bounds: np.ndarray | None = None) -> Tensor:
        """Return scaled labels for `loss`. Censoring directions in `bounds` become more columns."""
        scaled = (on_fitted_scale(self.targets, y) - self.scale.centre) / self.scale.spread
        return torch.from_numpy(scaled if bounds is None else np.hstack([scaled, bounds]))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss over the known labels, or zero if there are none."""
        # Masking by multiplication, unlike indexing, does not make the host wait for a GPU.
        known = ~labels[:, : len(self.targets)].isnan()
        columns = labels.nan_to_num().split(len(self.targets), dim=1)
        losses = self._losses(outputs.to(labels.dtype), *columns)
        return (losses * known).sum() / known.sum().clamp(min=1)

    def training_loss(self, output: Output, labels: Tensor) -> Tensor:
        """Return the loss, mixed with that of the per-subgraph predictions if there are any."""
        loss, each = self.loss(output.prediction, labels), output.subgraph_predictions
        if each is None:
            return loss
        return loss.lerp(self.loss(each.prediction, labels[each.graph]), each.weight)

    def _losses(self, outputs: Tensor, labels: Tensor, bounds: Tensor | None = None) -> Tensor:
        is_class = [bool(target.classes) for target in self.targets]
        if not any(is_class):
            return self._value_loss(outputs, labels, bounds)
        if all(is_class) and outputs.shape == labels.shape:
            return _class_loss(outputs, labels)
        losses = []
        for i, own in enumerate(outputs.split(self.widths, dim=1)):
            label, side = labels[:, i, None], None if bounds is None else bounds[:, i, None]
            losses.append(
                _class_loss(own, label) if is_class[i] else self._value_loss(own, label, side)
            )
        return torch.cat(losses, dim=1)

    def _value_loss(self, outputs: Tensor, labels: Tensor, bounds: Tensor | None) -> Tensor:
        """Return the regression loss, which is zero on the allowed side of a censored label."""
        loss = F.l1_loss if self.settings.regression_loss == "l1" else F.mse_loss
        losses = loss(outputs, labels, reduction="none")
        return losses if bounds is None else losses * ((outputs - labels) * bounds <= 0)

    def answers(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Return each column's `[..., classes]` logits, or `[...]` values in the user's units."""
        fitted = self.fitted_answers(outputs)
        for column, limits in enumerate(self.scale.limits):
            if limits:
                fitted[column] = fitted[column].clip(*limits)
        return [target.from_fitted(z) for target, z in zip(self.targets, fitted, strict=True)]

    def fitted_answers(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Return `answers` on the fitted scale and unclipped, so linear in the outputs."""
        values, logits = self.values(outputs), self.logits(outputs)
        return [logits[i] if t.classes else values[..., i] for i, t in enumerate(self.targets)]

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """Return `[..., targets]` values on the fitted scale. Ignore the columns of classes."""
        first = np.cumsum(self.widths) - self.widths
        return outputs[..., first] * self.scale.spread + self.scale.centre

    def logits(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Return each column's `[..., classes]` logits. A single output is the second class's."""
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
