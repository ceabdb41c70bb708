"""What the Triton kernels need when they are compiled for real GPUs. This needs no GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

MOST_STACK = 64
"""More bytes than this mean that registers spill, which has doubled the time of a step."""
SHARED_MEMORY = {75: 64 * 1024, 80: 99 * 1024, 90: 227 * 1024}
"""The bytes that a program may use. An sm_80 has 163 KB, but sm_86 and sm_89 run the same forms."""
ON_TENSOR_CORES = {"stage", "stage_gradients", "wide_map", "wide_matrix_gradient"}
NEEDING_TF32 = {"wide_map", "wide_matrix_gradient"}


@pytest.mark.parametrize("flags", [[], pytest.param(["--all"], marks=pytest.mark.slow)], ids=str)
def test_every_kernel_compiles_without_atomics_or_spills_and_fits_shared_memory(flags, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.ops.ahead_of_time", *flags]
    report = json.loads(
        subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])
    )
    kernels, forms = set(report["kernels"]), report["forms"]
    assert kernels >= ON_TENSOR_CORES | {"collate", "keyed_dropout"}
    for capability in SHARED_MEMORY:
        reached = {form["kernel"] for form in forms if form["capability"] == capability}
        assert reached == (kernels if capability >= 80 else kernels - NEEDING_TF32)
    assert not [form for form in forms if form["atomics"]]
    assert not [form for form in forms if form["stack"] > MOST_STACK]
    assert not [form for form in forms if form["shared"] > SHARED_MEMORY[form["capability"]]]
    products = [form for form in forms if form["kernel"] in ON_TENSOR_CORES]
    assert all(form["tensor_cores"] == (form["capability"] >= 80) for form in products)
