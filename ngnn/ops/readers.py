"""Adding up the gradient of a state that several sparse operators read, within their kernels."""

from __future__ import annotations

import torch
from torch import Tensor


class Readers:
    """Until `close`, each sum, mean or spread of `x` hands `x` on to the next.

    The gradient then flows back through them in turn, and each kernel adds to it as it writes.
    Autograd would take a further pass over the rows for each reader. The results are the same.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = self.latest = x
        self.version = None
        if not torch.compiler.is_compiling() and torch.is_grad_enabled() and x.requires_grad:
            self.version, vars(x)["readers"] = x._version, self

    @staticmethod
    def of(x: Tensor) -> Readers | None:
        """Return the open readers of `x`, unless it has been changed in place meanwhile."""
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return None
        readers = vars(x).get("readers")
        return readers if readers and readers.version == x._version else None

    def close(self) -> Tensor:
        """Return `x` for its last reader, which may be any operator, such as a residual sum."""
        if self.version is None:
            return self.x
        vars(self.x).pop("readers", None)
        return self.latest if self.version == self.x._version else self.x
