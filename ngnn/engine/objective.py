"""Maps label columns to model outputs, computes the loss, and maps outputs back to predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ngnn.data import censoring
from ngnn.data.dataset import Target, on_fitted_scale
from ngnn.engine import losses
from ngnn.nn.schemes.base import Output
from ngnn.settings.loss import LossSettings
from ngnn.settings.training import TrainSettings

LOG_REACH = 0.1, 2.0
"""On the log scale, predictions stay within these multiples of the smallest and the largest
training label. One wild output would otherwise become an error that swamps all the others."""
TRIAL_EXAMPLES = 8
"""The number of examples on which a `loss._target_` is tried before training."""
_HOST = torch.device("cpu"), torch.float64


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
    loss_settings: LossSettings = field(default_factory=LossSettings)
    class_weights: dict[tuple[str, torch.dtype], Tensor] = field(default_factory=dict)
    """The `[classes, targets]` weights, if any, by the device type and dtype of the labels."""
    plugins: dict[tuple[str, torch.dtype], losses.PluginLoss] = field(default_factory=dict)
    """The loss that a `_target_` names, if any, by the same keys."""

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

    def with_loss(
        self, settings: LossSettings, y: np.ndarray, device: torch.device, dtype: torch.dtype
    ) -> Objective:
        """Return this objective with the config's loss, and class weights from the labels `y`.

        Its tensors are placed now, both for training and for validation on the host, since a
        recorded step cannot upload them. Prediction needs no loss, and so never imports a user's.
        """
        balanced = self.settings.class_weights == "balanced"
        losses.require_suitable(settings, balanced, self.targets)
        places = {(place.type, kind): place for place, kind in (_HOST, (device, dtype))}
        weights, plugins = {}, {}
        if balanced:
            table = torch.from_numpy(losses.balanced_weights(self.targets, y))
            weights = {key: table.to(place, key[1]) for key, place in places.items()}
        if settings.target:
            averages = losses.returns_mean(settings, self._trial_inputs(y))
            plugins = {
                key: losses.PluginLoss(losses.instantiate(settings, place, key[1]), averages)
                for key, place in places.items()
            }
        return replace(self, loss_settings=settings, class_weights=weights, plugins=plugins)

    def _trial_inputs(self, y: np.ndarray) -> list[tuple[Tensor, Tensor]]:
        """Return random outputs and a range of labels, grouped as a plug-in is given them."""
        labels = self.labels(y).nan_to_num().sort(dim=0).values
        labels = labels[np.linspace(0, len(y) - 1, TRIAL_EXAMPLES, dtype=int)]
        shape = TRIAL_EXAMPLES, sum(self.widths)
        outputs = torch.from_numpy(np.random.default_rng(0).normal(0, 2, shape))
        if outputs.shape == labels.shape:
            return [(outputs, labels)]
        return list(zip(outputs.split(self.widths, dim=1), labels.split(1, dim=1), strict=True))

    @property  # torch's compiler cannot trace a cached one
    def widths(self) -> list[int]:
        return output_widths(self.targets, self.settings)

    def labels(self, y: np.ndarray, bounds: np.ndarray | None = None) -> Tensor:
        """Return scaled labels for `loss`. Censoring directions in `bounds` become more columns."""
        scaled = (on_fitted_scale(self.targets, y) - self.scale.centre) / self.scale.spread
        return torch.from_numpy(scaled if bounds is None else np.hstack([scaled, bounds]))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss over the known labels, or zero if there are none.

        With class weights the divisor is still the number of labels, not the sum of their weights.
        So the parts of a batch add up to the whole, and a rare class counts in a batch of its own.
        """
        # Masking by multiplication, unlike indexing, does not make the host wait for a GPU.
        known = ~labels[:, : len(self.targets)].isnan()
        columns = labels.nan_to_num().split(len(self.targets), dim=1)
        outputs, place = outputs.to(labels.dtype), (labels.device.type, labels.dtype)
        if self.plugins:
            each = self._plugin_losses(self.plugins[place], known, outputs, *columns)
        else:
            each = self._losses(outputs, *columns)
        if self.class_weights:
            weights = self.class_weights[place]  # every row of a real target's column is 1
            each = each * weights.gather(0, columns[0].long().clamp(0, len(weights) - 1))
        return (each * known).sum() / known.sum().clamp(min=1)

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
            return losses.class_loss(self.loss_settings, outputs, labels)
        columns = []
        for i, own in enumerate(outputs.split(self.widths, dim=1)):
            label, side = labels[:, i, None], None if bounds is None else bounds[:, i, None]
            columns.append(
                losses.class_loss(self.loss_settings, own, label)
                if is_class[i]
                else self._value_loss(own, label, side)
            )
        return torch.cat(columns, dim=1)

    def _value_loss(self, outputs: Tensor, labels: Tensor, bounds: Tensor | None) -> Tensor:
        """Return the regression loss, which is zero on the allowed side of a censored label."""
        each = losses.value_loss(self.loss_settings, self.settings.regression_loss, outputs, labels)
        return each if bounds is None else each * ((outputs - labels) * bounds <= 0)

    def _plugin_losses(
        self,
        plugin: losses.PluginLoss,
        known: Tensor,
        outputs: Tensor,
        labels: Tensor,
        bounds: Tensor | None = None,
    ) -> Tensor:
        # A user's loss may be infinite at the zero that stands for a missing label. Selecting both
        # its input and its result keeps that out of the loss and out of the gradient.
        if outputs.shape == labels.shape:
            counted = known if bounds is None else known & ((outputs - labels) * bounds <= 0)
            return plugin(outputs.where(counted, 0), labels).where(counted, 0)
        parts = zip(
            outputs.split(self.widths, 1), labels.split(1, 1), known.split(1, 1), strict=True
        )
        return torch.cat([plugin(z.where(kept, 0), y) for z, y, kept in parts], 1).where(known, 0)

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
