"""Compile the collation and the dropout for a real GPU, which the interpreter does not try."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ngnn.batch import collation_kernel
from ngnn.ops.triton import dropout


def compile_for_sm_90(kernel, types, **constants):
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    source = ASTSource(kernel, signature, constants)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


if __name__ == "__main__":
    for real in ("*fp32", "*fp64"):
        buffers = "*i32", real, "*u8", "*i16", "*i32", real, "*i64", "*i32", "*i64"
        compile_for_sm_90(
            collation_kernel.collate,
            [*buffers, "i32", "i32", "i32"],
            FILLERS=collation_kernel.FILLERS,
            BLOCK=collation_kernel.BLOCK,
        )
    for real in ("*fp32", "*fp64", "*bf16"):
        types = real, real, "*i64", "i32", "i32", "fp32"
        compile_for_sm_90(dropout.keyed_dropout, types, BLOCK=dropout.BLOCK)
