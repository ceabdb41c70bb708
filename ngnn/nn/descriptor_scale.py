"""A graph's descriptors in standard units, which its model's checkpoints carry."""

import torch
from torch import Tensor, nn

MOST_DEVIATIONS = 5.0
"""A count that hardly varied in training could otherwise outweigh everything else."""


class DescriptorScale(nn.Module):
    """A missing value becomes the mean. A column that was constant in training is ignored."""

    centre: Tensor
    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))

    def fit(self, descriptors: Tensor) -> None:
        """From those of the training graphs, `[graphs, width]`."""
        centre = descriptors.double().nanmean(dim=0).nan_to_num()
        spread = (descriptors - centre).square().nanmean(dim=0).sqrt()
        self.centre.copy_(centre)
        self.gain.copy_(torch.where(spread > 1e-7 * centre.abs(), 1 / spread, 0))

    def forward(self, descriptors: Tensor) -> Tensor:
        scaled = ((descriptors - self.centre) * self.gain).nan_to_num()
        return scaled.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
