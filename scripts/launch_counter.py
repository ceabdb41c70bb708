"""Counting the kernels that code would launch on a GPU, while it runs on a CPU."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any
from unittest.mock import patch

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

FREE = {
    "empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view",
    "_local_scalar_dense", "scalar_tensor", "_record_function_enter_new", "_record_function_exit",
}  # fmt: skip
"""These operators launch no kernel, and neither do views."""
SEVERAL = {
    "cumsum": 2, "repeat_interleave": 3, "constant_pad_nd": 2, "slice_backward": 2,
    "select_backward": 2, "nll_loss_backward": 2, "index_add": 2, "index_copy": 2, "index_fill": 2,
    "scatter": 2, "scatter_add": 2, "scatter_reduce": 2, "binary_cross_entropy_with_logits": 5,
}  # fmt: skip
"""Operators that torch makes of several kernels, such as a fill and a copy."""
SHORT_SORT = 4096
"""Torch sorts up to this many keys in one block, after it has copied and numbered them. More keys
take a radix sort: those two, a histogram, a scan, and a cleared buffer and a pass for each byte."""
TENSORS_AT_ONCE = 110, 64, 48, 36, 30
"""How many tensors one kernel of a `foreach` operator handles, by the number of its lists."""
LONG_SUM = 1024
"""A product or a sum over this many rows is split, which takes a second launch."""


class LaunchCounter(TorchDispatchMode):
    """Counts launches by kernel, and the bytes of the tensors that each is given or returns.

    Triton's launches are exact. Those of torch's operators follow from the rules above.
    """

    def __init__(self) -> None:
        super().__init__()
        self.launches: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.ignored: Tensor | None = None
        """Kernels read only a small part of this tensor, so its bytes are not counted."""

    @contextmanager
    def skipping_triton(self) -> Iterator[None]:
        """Count Triton's kernels without running them. Their outputs stay unwritten."""

        def note(kernel: Any, *arguments: Any, grid: Any, **named: Any) -> None:
            if all(grid):
                self._note(f"triton {kernel.fn.__name__}", 1, (arguments, named))

        with patch.object(JITFunction, "run", note), patch.object(InterpretedFunction, "run", note):
            yield

    def __torch_dispatch__(
        self, func: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        result, name = func(*arguments, **(named or {})), func.overloadpacket.__name__
        is_empty = isinstance(result, Tensor) and not result.numel()
        if not (func.is_view or name in FREE or is_empty):
            inputs = () if name.startswith("new_") or name.endswith("_like") else arguments
            self._note(name, _launches(name, arguments, result), (inputs, result))
        return result

    def _note(self, name: str, launches: int, tensors: Any) -> None:
        self.launches[name] += launches
        ignored = None if self.ignored is None else self.ignored.data_ptr()
        for tensor in tree_leaves(tensors):
            if isinstance(tensor, Tensor) and tensor.data_ptr() != ignored:
                self.bytes[name] += min(tensor.nbytes, tensor.untyped_storage().nbytes())


def _launches(name: str, arguments: Any, result: Any) -> int:
    if name == "sort":
        return 3 if arguments[0].numel() <= SHORT_SORT else 4 + 2 * arguments[0].element_size()
    if name.startswith(("_foreach_", "_fused_")):
        lists = sum(isinstance(each, list) and len(each) > 0 for each in arguments)
        lists += not name.endswith("_")  # its outputs
        lists -= name.startswith("_fused_adam")  # its counts of steps travel with the others
        return ceil(len(arguments[0]) / TENSORS_AT_ONCE[lists - 1])
    if name in ("mm", "addmm"):
        return 1 + (len(arguments[-1]) >= LONG_SUM)
    if name == "sum":
        by_column = result.numel() > 1
        return 1 + (by_column and arguments[0].numel() >= LONG_SUM * result.numel())
    return SEVERAL.get(name, 1)
