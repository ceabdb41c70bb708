"""Simulates macOS and Windows, on any system, by removing what they lack."""

import ast
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numba
import psutil
import pytest

import ngnn
from ngnn.ops.cpu import process
from ngnn.runtime.runtime import Runtime

UNIX_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
UNIX_CALLS = {"fork", "getppid", "getuid", "killpg", "sched_getaffinity", "sysconf", "uname"}


def unix_names(source):
    """Return the Unix-only modules that the source imports on loading, and such calls anywhere."""
    tree, modules, calls = ast.parse(source), set(), set()
    for node in tree.body:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            calls.add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            calls |= {alias.name for alias in node.names}
    return modules & UNIX_MODULES | calls & UNIX_CALLS


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import fcntl", "fcntl"),
        ("from fcntl import flock", "fcntl"),
        ("import os; os.fork()", "fork"),
        ("def f():\n    from os import getuid", "getuid"),
    ],
)
def test_each_form_of_import_is_seen(source, name):
    assert unix_names(source) == {name}


def test_no_module_needs_unix():
    for path in Path(ngnn.__file__).parent.rglob("*.py"):
        assert not unix_names(path.read_bytes()), path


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
