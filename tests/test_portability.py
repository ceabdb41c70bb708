"""What macOS and Windows lack, played on any system."""

import ast
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numba
import psutil

import ngnn
from ngnn.ops.cpu import process
from ngnn.runtime.runtime import Runtime

UNIX_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
UNIX_CALLS = {"fork", "getppid", "getuid", "killpg", "sched_getaffinity", "sysconf", "uname"}


def test_no_module_needs_unix():
    for path in Path(ngnn.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        imports = [node for node in tree.body if isinstance(node, ast.Import)]
        assert not {alias.name for node in imports for alias in node.names} & UNIX_MODULES, path
        assert not {getattr(node, "attr", None) for node in ast.walk(tree)} & UNIX_CALLS, path


def test_windows_has_a_peak_of_memory_too(monkeypatch):
    runtime = Runtime.start("cpu", "float32")
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(peak_wset=2**30))
    monkeypatch.setattr(sys, "platform", "win32")
    assert runtime.peak_memory_mb() == 1024


def test_a_mac_gets_numbas_own_threads_and_plain_vectors(monkeypatch):
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", Mock(side_effect=RuntimeError))
    try:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            patch.setattr(os, "environ", dict(os.environ))
            assert not runpy.run_path(process.__file__)["processor_has"]("avx512f")
            assert numba.config.THREADING_LAYER == "workqueue"
    finally:
        numba.config.reload_config()
