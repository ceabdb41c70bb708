"""Standardises real-valued features, with statistics that are saved in the model's checkpoint."""

import torch
from torch import Tensor, nn

MAX_DEVIATIONS = 5.0
"""Scaled values are clipped to this many standard deviations. Otherwise a column that hardly varied
in training could outweigh all others."""


class DescriptorScale(nn.Module):
    """Standardises and clips each column of a `[rows, width]` matrix.

    A missing value (NaN) becomes 0, the mean. So does a column that was constant in training.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))

    def fit(self, descriptors: Tensor) -> None:
        """Set each column's mean and scale from the training data, `[rows, width]`."""
        centre = descriptors.double().nanmean(dim=0).nan_to_num()
        spread = (descriptors - centre).square().nanmean(dim=0).sqrt()
        self.centre.copy_(centre)
        self.gain.copy_(torch.where(spread > 1e-7 * centre.abs(), 1 / spread, 0))

    def forward(self, descriptors: Tensor) -> Tensor:
        scaled = ((descriptors - self.centre) * self.gain).nan_to_num()
        return scaled.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
