"""The largest width within a budget of parameters."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache

import torch
from torch import nn

from ngnn.errors import UserError

WIDEST = 2**15
MOST_REFUSED = 256
"""Widths in a row that a model may refuse, such as those that its encodings fill."""


def widest(build: Callable[[int], nn.Module], budget: int) -> int:
    @cache
    def size(width: int) -> int:
        """Of the first model that is at least so wide."""
        for each in range(width, width + MOST_REFUSED):
            try:
                with torch.device("meta"):  # which takes no memory and draws no random numbers
                    return sum(p.numel() for p in build(each).parameters() if p.requires_grad)
            except UserError as error:
                refusal = error
        raise refusal

    if size(1) > budget:
        raise UserError(
            f"gnn.parameters={budget} is too few: the narrowest such model has {size(1):,}. "
            "Raise it, or lower gnn.layers."
        )
    beyond = 2
    while size(beyond) <= budget:
        if (beyond := 2 * beyond) > WIDEST:
            raise UserError(f"No gnn.width up to {WIDEST:,} uses up gnn.parameters={budget}.")
    return bisect_right(range(1, beyond), budget, lo=beyond // 2, key=size)
