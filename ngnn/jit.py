"""Numba's compiler, with a disk cache that notices changes in the files that a kernel uses.

Numba recompiles a cached function only when its own file changes, although the machine code
also contains the functions and constants that it imports from other files.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

log = logging.getLogger(__name__)

_IMPORT = re.compile(r"^from (ngnn[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILED = re.compile(r"^(@\w*(jit|kernel)|from numba|from ngnn\.jit)", re.MULTILINE)
_ROOT = Path(__file__).parents[1]


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit(cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled: Any = numba.njit(**options)(function)
        if compiled is function:  # NUMBA_DISABLE_JIT is set
            return function
        try:
            compiled.enable_caching()
        except RuntimeError:  # Numba finds no folder that it may write to
            _warn_of_no_cache()
            return compiled
        # Numba has no public way to extend its cache key. A test checks that this way works.
        index = compiled._cache._cache_file
        index._source_stamp = index._source_stamp, _digest(Path(function.__code__.co_filename))
        return compiled

    return decorate


jit = compiler(nogil=True)
"""The decorator that compiles a single-threaded function and releases the GIL while it runs."""


@cache
def _digest(file: Path) -> str:
    """Hash a file and the ngnn modules that it imports, recursing through those with kernels."""
    pending, sources = [file], {}
    while pending:
        if (path := pending.pop()) not in sources and path.is_file():
            sources[path] = text = path.read_text(encoding="utf-8")
            for module, names in _IMPORT.findall(text) if _COMPILED.search(text) else ():
                place = _ROOT.joinpath(*module.split("."))
                pending += [place.with_suffix(".py")]
                pending += [place / f"{name}.py" for name in re.findall(r"\w+", names)]
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()


@cache
def _warn_of_no_cache() -> None:
    log.warning(
        "Compiled kernels cannot be kept on disk, so every start compiles them again. "
        "Set the environment variable NUMBA_CACHE_DIR to a folder that you may write to."
    )
