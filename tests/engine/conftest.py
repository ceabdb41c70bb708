import numpy as np
import pytest
import torch

from ngnn.batch import collation
from ngnn.engine import replay
from ngnn.ops import forms
from tests.engine.graph_stand_in import Cuda


def drop(out, x, key, call, p):
    """Keyed like Triton's kernel, which takes long in the interpreter."""
    draws = np.random.default_rng(int(key) + call).random(x.shape)
    out.copy_(x.detach() * torch.from_numpy(draws >= p) / (1 - p))


@pytest.fixture
def cuda(monkeypatch):
    """Makes the CPU take the paths of a GPU, with a stand-in for CUDA's graphs and streams."""
    return play_a_gpu(monkeypatch)


def play_a_gpu(monkeypatch=None):
    dropout = pytest.importorskip("ngnn.ops.triton.dropout")
    monkeypatch = monkeypatch or pytest.MonkeyPatch()
    if torch.cuda.is_available():
        pytest.skip("test_cuda.py has the real ones, and Triton's interpreter is off")
    monkeypatch.setattr(replay, "cuda", cuda := Cuda())
    monkeypatch.setattr(replay, "is_available", lambda device: True)
    monkeypatch.setattr(replay, "_side_stream", lambda device: "side")
    monkeypatch.setattr(replay.gc, "collect", lambda: 0)  # slow among all the tests' objects
    monkeypatch.setattr(forms, "KERNELS", {})  # Numba's pass torch by
    monkeypatch.setattr(collation, "collate", cuda.kernel(collation.collate))
    monkeypatch.setattr(dropout, "drop", cuda.kernel(drop))
    return cuda


@pytest.fixture(scope="session")
def molecules(tmp_path_factory):
    """Two targets with gaps. Methane and water have no edges."""
    ends = "O", "N", "=O", "c1ccccc1"
    cells = ["C", "O", *(f"{'C' * size}{end}" for size in range(1, 10) for end in ends)]
    rows = [f"{c},{len(c)}.5,{i % 7 + 0.5 if i % 3 else ''}\n" for i, c in enumerate(cells)]
    (path := tmp_path_factory.mktemp("engine") / "molecules.csv").write_text(
        "smiles,y,z\n" + "".join(rows)
    )
    return path
