"""Importing the ogb package without letting it reach for the network."""

import importlib
import sys
from functools import cache
from types import ModuleType


@cache
def ogb_module(name: str) -> ModuleType:
    # ogb would otherwise start threads that ask PyPI for its latest version, with no timeout.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    return importlib.import_module(f"ogb.{name}")
