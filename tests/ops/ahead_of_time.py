"""Compile for real GPUs, without one, every form of a kernel that the cases launch."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ngnn.ops import forms
from ngnn.ops import triton as kernels
from tests.ops import cases

POINTERS = {torch.float32: "*fp32", torch.int32: "*i32"}
sources = {}


def note(kernel, *arguments, **options):
    signature, constants = {}, {}
    for parameter, value in zip(kernel.params, arguments, strict=True):
        is_one = isinstance(value, int) and value == 1 and not parameter.do_not_specialize
        if parameter.is_constexpr or value is None or is_one:  # as Triton does at a launch
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = POINTERS[value.dtype] if torch.is_tensor(value) else "i32"
    # Unless asked for all, one form of each kernel and mode: the first, which has the most parts.
    key = repr(constants) if "--all" in sys.argv else constants.get("MODE")
    sources.setdefault((kernel.__name__, key), ASTSource(kernel, signature, constants))


if __name__ == "__main__":
    triton.JITFunction.run, forms.KERNELS["cpu"] = note, kernels
    for case in cases.CASES:
        cases.run(case, torch.float32)
    for (name, _), source in sources.items():
        for capability in (80, 90):
            compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm
            assert compiled["cubin"] and "atom." not in compiled["ptx"], name
        print(name)
