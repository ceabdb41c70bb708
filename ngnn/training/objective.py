"""How a model's outputs answer the label columns: their layout, the loss and the way back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ngnn.data.dataset import Target
from ngnn.nn.schemes.base import Output
from ngnn.settings.training import TrainSettings


def output_widths(targets: tuple[Target, ...], settings: TrainSettings) -> list[int]:
    """The number of model outputs that each label column takes."""
    return [
        settings.binary_logits if len(target.classes) == 2 else max(len(target.classes), 1)
        for target in targets
    ]


@dataclass(frozen=True)
class Scale:
    """A model learns `(y - centre) / spread`."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def of(cls, y: np.ndarray, standardize: bool) -> Scale:
        centre, spread = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if standardize:
            known = np.ma.masked_invalid(y)
            centre = known.mean(axis=0).filled(0)
            spread = np.ma.masked_equal(known.std(axis=0, ddof=1), 0).filled(1)
        return cls(tuple(centre.tolist()), tuple(spread.tolist()))


@dataclass(frozen=True)
class Objective:
    """The label columns hold either all classes or all real values. NaN marks a missing label."""

    targets: tuple[Target, ...]
    settings: TrainSettings
    scale: Scale

    @classmethod
    def fit(cls, targets: tuple[Target, ...], settings: TrainSettings, y: np.ndarray) -> Objective:
        """The objective for a model that trains on the labels `y`."""
        return cls(targets, settings, Scale.of(y, settings.standardize and not targets[0].classes))

    @property  # torch's compiler cannot trace a cached one
    def widths(self) -> list[int]:
        return output_widths(self.targets, self.settings)

    def labels(self, y: np.ndarray) -> Tensor:
        """Labels as `loss` takes them."""
        return torch.from_numpy((y - self.scale.centre) / self.scale.spread)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labelled entries, or zero if there are none."""
        # Masking by multiplication, unlike indexing, does not make the host wait for a GPU.
        known = ~labels.isnan()
        losses = self._losses(outputs.to(labels.dtype), labels.nan_to_num())
        return (losses * known).sum() / known.sum().clamp(min=1)

    def training_loss(self, output: Output, labels: Tensor) -> Tensor:
        """The loss, mixed with that of a model's predictions from single subgraphs."""
        loss, each = self.loss(output.prediction, labels), output.of_subgraphs
        if each is None:
            return loss
        return loss.lerp(self.loss(each.prediction, labels[each.graph]), each.weight)

    def _losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if not self.targets[0].classes:
            loss = F.l1_loss if self.settings.regression_loss == "l1" else F.mse_loss
            return loss(outputs, labels, reduction="none")
        if outputs.shape == labels.shape:
            return _class_loss(outputs, labels)
        columns = zip(outputs.split(self.widths, dim=1), labels.split(1, dim=1), strict=True)
        return torch.cat([_class_loss(logits, label) for logits, label in columns], dim=1)

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """Real-valued predictions in the user's units."""
        return outputs * self.scale.spread + self.scale.centre

    def logits(self, outputs: np.ndarray) -> list[np.ndarray]:
        """For each column, `[..., classes]` logits. A lone output is that of the second class."""
        columns = np.split(outputs, np.cumsum(self.widths)[:-1], axis=-1)
        columns = [
            np.concatenate([np.zeros_like(z), z], -1) if z.shape[-1] == 1 else z for z in columns
        ]
        return [z[..., : len(t.classes)] for z, t in zip(columns, self.targets, strict=True)]


def _class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.shape == labels.shape:
        return F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return F.cross_entropy(logits, labels.squeeze(1).long(), reduction="none").unsqueeze(1)
