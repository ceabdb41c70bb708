import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes
from ngnn.ops.cpu.process import keep_freed_memory, release_freed_memory

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
keep_freed_memory()
start = libc.sbrk(0)
libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(3 * 2**30))))  # never touched
kept = libc.sbrk(0) - start
release_freed_memory()
print(round(kept / 2**30), round((libc.sbrk(0) - start) / 2**30))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc takes the advice")
def test_the_heap_keeps_gigabytes_that_are_freed_until_it_is_told_to_release_them():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["3", "0"]
