"""Holds the vocabulary sizes of OGB's features, and imports `ogb` without its online check."""

import importlib
import sys
from functools import cache
from types import ModuleType

ATOM_VOCABULARY = (119, 5, 12, 12, 10, 6, 6, 2, 2)
BOND_VOCABULARY = (5, 6, 2)


@cache
def ogb_module(name: str) -> ModuleType:
    # ogb would otherwise start threads that ask PyPI for its latest version, with no timeout.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    return importlib.import_module(f"ogb.{name}")
