"""Reads the benchmarks' pickles without running any code that they refer to.

Each class that a pickle may use is replaced by a harmless stand-in, and any other is refused.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.errors import UserError


class Attributes:
    """Stands in for a PyG `Data` or a sparse matrix, and only holds its attributes."""


class StoredTensor:
    """Stands in for a tensor, and decodes it on request. Only 36,000 of ZINC's 750,000 are used."""

    def __init__(self, storage: bytes, offset: int, shape: tuple, strides: tuple, *_: Any) -> None:
        self.storage, self.layout = storage, (shape, strides, offset)

    def numpy(self) -> np.ndarray:
        import torch

        # torch's own `_load_from_bytes` would unpickle these bytes without restriction.
        storage = torch.load(io.BytesIO(self.storage), map_location="cpu", weights_only=True)
        flat = torch.empty(0, dtype=storage.dtype).set_(storage)
        return flat.as_strided(*self.layout).numpy()


class StoredState:
    """Stands in for a NumPy array or dtype. Only arrays of integers can be decoded."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple) -> None:
        self.state = state

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        _, shape, kind, by_columns, content = self.state
        stored = np.dtype(kind.state[1] + kind.arguments[0])
        if stored.kind not in "iu":
            raise TypeError(f"it holds an array of {stored}")
        content = content.encode("latin1") if isinstance(content, str) else content  # Python 2
        array = np.frombuffer(content, stored).reshape(shape, order="F" if by_columns else "C")
        return array.astype(dtype or stored)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = {
            "__builtin__.list": None,
            "builtins.list": None,
            "collections.OrderedDict": OrderedDict,
            "collections.defaultdict": lambda _: {},
            "numpy.core.multiarray._reconstruct": lambda *_: StoredState(),
            "numpy._core.multiarray._reconstruct": lambda *_: StoredState(),
            "numpy.dtype": lambda *fields: StoredState(*fields),
            "numpy.ndarray": None,
            "scipy.sparse.csr.csr_matrix": type("Matrix", (Attributes,), {}),
            "scipy.sparse._csr.csr_matrix": type("Matrix", (Attributes,), {}),
            "torch._utils._rebuild_tensor_v2": lambda *fields: StoredTensor(*fields),
            "torch.storage._load_from_bytes": lambda storage: storage,
            "torch_geometric.data.data.Data": type("Data", (Attributes,), {}),
        }
        if f"{module}.{name}" not in stand_ins:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        return stand_ins[f"{module}.{name}"]


@contextmanager
def unpickled(path: Path) -> Iterator[Any]:
    """Yield a pickle's content: plain containers, `Attributes`, `StoredTensor` and `StoredState`.

    If the `with` block fails while taking the content apart, the file is reported as malformed.
    """
    malformed = (EOFError, LookupError, AttributeError, TypeError, ValueError, RuntimeError)
    try:
        with path.open("rb") as file:
            yield _Unpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, *malformed) as error:
        # torch's message for a refused tensor advises turning the restriction off.
        reason = "a tensor names code" if "weights_only" in str(error) else error
        raise UserError(
            f"Refused {path}: {reason}. Replace it with the publisher's file."
        ) from None
