"""Accumulates the gradient of a state that several sparse operators read, inside their kernels."""

from __future__ import annotations

import torch
from torch import Tensor


class GradientRelay:
    """Chains the sparse operators that read `x`, so that their gradients are summed in place.

    Until `close` is called, each sum, mean or spread of `x` passes `x` on to the next one. In the
    backward pass, each kernel then adds the gradient so far to its own as it writes. The result is
    the same as autograd's, which needs an extra pass over the rows for each operator.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = self.latest = x
        self.version = None
        if not torch.compiler.is_compiling() and torch.is_grad_enabled() and x.requires_grad:
            self.version, vars(x)["relay"] = x._version, self

    @staticmethod
    def of(x: Tensor) -> GradientRelay | None:
        """Return the open relay of `x`, or None if there is none or `x` was modified in place."""
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return None
        relay = vars(x).get("relay")
        return relay if relay and relay.version == x._version else None

    def close(self) -> Tensor:
        """End the relay, and return `x` for one last use by any operator, such as a residual."""
        if self.version is None:
            return self.x
        vars(self.x).pop("relay", None)
        return self.latest if self.version == self.x._version else self.x
