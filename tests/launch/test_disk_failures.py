"""Each failure of a disk gives one message, whose advice is then followed."""

import errno
import logging
import os
import re
import runpy
from pathlib import Path

import numba
import pytest

from ngnn.errors import UserError
from ngnn.launch import disk_failures, job
from tests.training import toy

fcntl, resource = pytest.importorskip("fcntl"), pytest.importorskip("resource")


@pytest.fixture
def train(ngnn):
    graphs = toy.write_graphs(Path("toy.g6"))

    def run(*changes):
        small = "split.only=0", "train.epochs=1", "cache_dir=cache"
        return ngnn(*toy.command(graphs, "run", *small, *changes))

    return run


def test_a_cache_that_fills_the_disk(train):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    toy.run(*toy.command(Path("toy.g6"), "warm", "split.only=0", "train.epochs=1"))  # for Numba
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        code, output = train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert code == 1
    assert re.search(r"Cannot use cache/datasets/\w+: .* Free some space.* cache_dir", output)
    assert not [*Path("cache").rglob("*.npy")]
    assert train()[0] == 0


@pytest.mark.parametrize(("key", "folder"), [("cache_dir", "cache"), ("output_dir", "run")])
@pytest.mark.parametrize(
    ("module", "call", "number", "cause"),
    [
        (fcntl, "flock", errno.ENOSYS, "no file locks"),
        (fcntl, "flock", errno.ENOLCK, "no file locks"),
        (os, "replace", errno.EROFS, "Read-only"),
    ],
)
def test_a_file_system_that_will_not_do(
    train, monkeypatch, key, folder, module, call, number, cause
):
    works = getattr(module, call)

    def fails_in_folder(file, *rest):
        handle = isinstance(file, int) and os.fstat(file)
        inside = list(Path(folder).rglob("*"))
        if (
            any(os.path.samestat(handle, p.stat()) for p in inside)
            if handle
            else Path(file) in inside
        ):
            raise OSError(number, os.strerror(number), *([] if handle else [str(file)]))
        return works(file, *rest)

    monkeypatch.setattr(module, call, fails_in_folder)
    code, output = train()
    assert code == 1
    assert re.search(rf"error: Cannot use {folder}.*{cause}.*hoose another {key}", output), output
    assert train(f"{key}=elsewhere")[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_log_on_a_full_disk_is_no_reason_for_a_traceback(capsys):
    with job._log_to(logging.FileHandler("/dev/full")):
        logging.getLogger("ngnn").info("a line")
    assert not capsys.readouterr().err


def test_numbas_own_cache_cut_short(tmp_path, monkeypatch):
    source = tmp_path / "kernel.py"
    source.write_text("import numba\n@numba.njit(cache=True)\ndef one():\n    return 1\n")

    def call_with(cache):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / cache))  # NUMBA_CACHE_DIR
        with disk_failures.explained():
            return runpy.run_path(str(source))["one"]()

    call_with("first")
    [index] = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    with pytest.raises(UserError, match="NUMBA_CACHE_DIR to a new folder"):
        call_with("first")
    assert call_with("second") == 1
