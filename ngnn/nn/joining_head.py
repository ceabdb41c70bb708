"""A head that reads a graph's descriptors as well as its embedding."""

from collections.abc import Sequence
from itertools import takewhile

import torch
from torch import Tensor, nn

from ngnn.nn.steps import Steps


class JoiningHead(nn.Module):
    """A head on an embedding of `width` channels, concatenated with `count` descriptors.

    The descriptors skip the steps before the first linear map. A batch norm there would see no
    variance in a rare descriptor that its sample lacks, and would later magnify it 300 times.
    """

    def __init__(self, steps: Sequence[str], width: int, count: int, num_outputs: int) -> None:
        super().__init__()
        leading = list(takewhile(lambda step: not step.startswith("linear"), steps))
        self.widths, self.before = [width, count], Steps(leading, width)
        self.after = Steps([*steps[len(leading) :], f"linear:{num_outputs}"], width + count)

    def forward(self, joined: Tensor, size: Tensor | None = None) -> Tensor:
        embedding, descriptors = joined.split(self.widths, dim=1)
        embedding = self.before(embedding.contiguous(), size)
        return self.after(torch.cat([embedding, descriptors], dim=1), size)
