"""Finds the largest model width within a limit on the number of parameters."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache

import torch
from torch import nn

from ngnn.errors import UserError

MAX_WIDTH = 2**15
MAX_SKIPPED = 256
"""How many consecutive widths may be invalid, such as those too narrow for the encodings."""


def widest(build: Callable[[int], nn.Module], limit: int) -> int:
    """Return the largest width at which `build(width)` has at most `limit` trainable parameters."""

    @cache
    def size(width: int) -> int:
        """Count the parameters of the narrowest valid model of at least this width."""
        for each in range(width, width + MAX_SKIPPED):
            try:
                with torch.device("meta"):  # allocates no memory and draws no random numbers
                    return sum(p.numel() for p in build(each).parameters() if p.requires_grad)
            except UserError as error:
                failure = error
        raise failure

    if size(1) > limit:
        raise UserError(
            f"gnn.parameters={limit} is too few: the narrowest such model has {size(1):,}. "
            "Raise it, or lower gnn.layers."
        )
    upper = 2
    while size(upper) <= limit:
        if (upper := 2 * upper) > MAX_WIDTH:
            raise UserError(f"gnn.parameters={limit} needs a width above {MAX_WIDTH:,}. Lower it.")
    return bisect_right(range(1, upper), limit, lo=upper // 2, key=size)
