import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from ngnn import jit

CALLER = "from ngnn.jit import jit\nfrom ngnn.inner import gain\n@jit\ndef f(): return gain()\n"
INNER = "from ngnn.jit import jit\nfrom ngnn.constant import G\n@jit\ndef gain(): return G + {}\n"
SCRIPT = "from ngnn.caller import f; print(f(), sum(f.stats.cache_hits.values()))"


def test_a_cached_kernel_follows_what_it_inlines_from_other_files(tmp_path):
    (package := tmp_path / "ngnn").mkdir()
    (package / "__init__.py").touch()
    (package / "jit.py").write_bytes(Path(jit.__file__).read_bytes())
    (package / "caller.py").write_text(CALLER)

    def result_and_hits(constant, addend):
        (package / "constant.py").write_text(f"G = {constant}")
        (package / "inner.py").write_text(INNER.format(addend))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert result_and_hits(1, 0) == ["1", "0"]
    assert result_and_hits(1, 0) == ["1", "1"]
    assert result_and_hits(1, 10) == ["11", "0"]
    assert result_and_hits(2, 10) == ["12", "0"]


def test_without_a_writable_cache_a_kernel_still_runs(monkeypatch, caplog):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    jit._warn_of_no_cache.cache_clear()
    assert jit.jit(lambda: 3)() == 3
    assert "NUMBA_CACHE_DIR" in caplog.text


@pytest.mark.parametrize("folder", ["ngnn", "scripts"])
def test_no_kernel_is_cached_by_numba_alone(folder):
    sources = (Path(__file__).parents[1] / folder).rglob("*.py")
    assert {p.name for p in sources if "njit(" in p.read_text(encoding="utf-8")} <= {"jit.py"}
