"""Compiles the Triton kernels for real GPUs, without one, and prints what each form needs as JSON.

The package's own code makes the launches, and Triton's own code specialises them. Of a kernel's
forms, the one that takes the most tensors is compiled. With `--all`, that is done for each of the
recipes' widths and each of the kernel's modes.
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

import ngnn
from ngnn import bags, nn
from ngnn.batch.collation import PackedBatch
from ngnn.batch.writer import Placement
from ngnn.ops import BatchNorm, forms
from ngnn.ops import triton as kernels
from ngnn.ops.triton import dropout, products
from tests.helpers import assorted, batcher, flat, make
from tests.ops import cases
from tests.ops.indices import grouping, lookup, relation

CAPABILITIES = 75, 80, 90
WIDTHS = (
    8, 16, 18, 28, 32, 60, 64, 70, 80, 90, 96, 106, 110, 124, 128, 135, 145, 148, 235, 240, 256,
    275, 300,
)  # fmt: skip
DOUBLED = 32, 64, 300
"""Some recipes map these widths to twice as many columns and back."""


def kernels_of_the_package():
    """Return the names of the Triton functions that are launched, not called by others."""
    package, names = Path(ngnn.__file__).parent, set()
    for path in package.rglob("*.py"):
        if "@triton.jit" in path.read_text(encoding="utf-8"):
            module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            found = vars(importlib.import_module(module)).values()
            names |= {f.__name__ for f in found if isinstance(f, triton.JITFunction)}
    return {name for name in names if not name.startswith("_")}


def launch_dense(width):
    """Train on many rows and on few, estimate statistics, and evaluate."""
    networks = ["linear norm relu linear norm relu linear", "norm"]
    networks += ["linear:2x norm relu linear relu linear:1"] * (width in DOUBLED)
    for steps in networks:
        model = nn.Steps(steps.split(), width)
        for rows in (products.FEW_ROWS + 1, 200):
            x, size = torch.zeros(rows, width, requires_grad=True), torch.ones(rows)
            model.train()(x, size).sum().backward()
        with torch.no_grad():
            model.eval()(x, size)
            with patch.object(BatchNorm, "observer", lambda *moments: None):
                model(x, size)


def launch_sparse(width):
    def leaf(*shape):
        return torch.zeros(shape, requires_grad=True)

    def place(tree):
        return cases.trees.mapped(tree, lambda x: x.float() if _is_real(x) else x)

    links = place(relation(cases.DEGREES, 3, kinds=2, weighted=True))
    groups = place(grouping(900, 2, weighted=True))
    outputs = [
        links.sum(leaf(3, width), leaf(2, width), place(lookup(9, 3)), leaf()),
        place(relation([2, 0, 1, 3], 4)).sum(leaf(4, width), scale=leaf()),
        groups.spread(groups.pool(leaf(900, width), "mean")),
        cases.matrices([2, 1], padding=0).multiply(leaf(5, width), leaf(5, width)),
    ]
    sum(each.sum() for each in outputs).backward()


def _is_real(x):
    return torch.is_tensor(x) and x.is_floating_point()


def packed_batch():
    graphs, policy, ids = flat(assorted()), bags.Ego(1), np.arange(7)
    model = make(nn.Nested, graphs, policy, {"layers": 1, "width": 2})
    place = Placement(torch.device("cpu"), torch.float32)
    return PackedBatch.of(batcher(model, graphs, policy, place=place).packed(ids, None).packs, ids)


def launch_all(everything):
    for width in WIDTHS if everything else (64, 300):
        launch_dense(width)
        launch_sparse(width)
    if everything:
        with forms.tf32_products(True):
            for width in (28, 32, 60, 64):
                launch_dense(width)
    for case in cases.CASES:
        cases.run(case, torch.float32)
    x = torch.zeros(2000)
    dropout.drop(torch.empty_like(x), x, torch.zeros((), dtype=torch.int64), 1, 0.5)


def forms_for(capability, batch, everything):
    """Return the source and the options of each form that a GPU of this kind would compile."""
    backend = make_backend(GPUTarget("cuda", capability, 32))
    found, most, binders = {}, {}, {}

    def note(kernel, *arguments, grid, warmup, **named):
        if kernel not in binders:
            binders[kernel] = create_function_from_signature(
                kernel.signature, kernel.params, backend
            )
        bound, specialisation, options = binders[kernel](*arguments, **named)
        options, *typed = kernel._pack_args(backend, named, bound, specialisation, options)
        modes = [
            bound[each.name]
            for each in kernel.params
            if everything and each.is_constexpr and not each.name.startswith("RELU")
        ]
        key, tensors = (kernel.__name__, *modes), sum(map(torch.is_tensor, arguments))
        if tensors > most.get(key, -1):
            most[key], found[key] = tensors, (ASTSource(kernel, *typed), options)

    with (
        patch.object(triton.JITFunction, "run", note),
        patch.object(products, "capability", lambda device: capability),
        patch.object(forms, "KERNELS", {"cpu": kernels}),
    ):
        launch_all(everything)
        batch.collate()
    return list(found.values())


def needs(source, options, capability):
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), vars(options))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
        usage = subprocess.check_output(command, text=True)
    return {
        "kernel": source.name,
        "capability": capability,
        "constants": {source.fn.arg_names[at]: repr(v) for (at,), v in source.constants.items()},
        "stack": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared": compiled.metadata.shared,
        "atomics": bool(re.search(r"\b(atom|red)\.", compiled.asm["ptx"])),
        "tensor_cores": "mma" in compiled.asm["ptx"],
    }


if __name__ == "__main__":
    everything, batch = "--all" in sys.argv, packed_batch()
    compiled = [
        needs(source, options, capability)
        for capability in CAPABILITIES
        for source, options in forms_for(capability, batch, everything)
    ]
    print(json.dumps({"kernels": sorted(kernels_of_the_package()), "forms": compiled}))
