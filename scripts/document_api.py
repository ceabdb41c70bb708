"""Write docs/reference.md from the docstrings of the public classes."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ngnn.bags import Policy

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
PACKAGES = ("ngnn.bags", "ngnn.nn", "ngnn.ops", "ngnn.loop")
INTRODUCTION = """\
# Reference

<!-- Written by scripts/document_api.py. Edit the docstrings, and run it again. -->

This page lists the public classes with their docstrings. [Concepts](concepts.md#a-worked-example)
explains the terms, [the Python API](python.md) has examples and says which names stay stable, and
[Configuration](configuration.md) lists the settings of each policy, base GNN and scheme."""
INTERNAL_METHODS = {"BagLoader"}
"""The classes whose methods only ngnn itself calls."""
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Shapes):\n((?: .*\n?)+)", re.M)


def page() -> str:
    parts = [INTRODUCTION]
    for package in map(import_module, PACKAGES):
        names = sorted(package.__all__, key=str.lower)
        parts += [f"## {package.__name__}", _markdown(package.__doc__ or "")]
        parts.append(", ".join(f"[`{name}`](#{name.lower()})" for name in names))
        for name in names:
            parts += _class(getattr(package, name))
    return "\n\n".join(filter(None, parts)) + "\n"


def _class(cls: type) -> Iterator[str]:
    """Yield the paragraphs on a class, and on the public members that it documents itself."""
    yield f"### {cls.__name__}"
    definition: Any = ast.parse(inspect.getsource(cls)).body[0]
    if (arguments := _constructor(cls)) is not None:
        yield f"```python\n{cls.__name__}({arguments})\n```"
    if bases := [base.__name__ for base in cls.__mro__[1:] if _is_public(base)]:
        yield f"Extends [`{bases[0]}`](#{bases[0].lower()})."
    yield _markdown(ast.get_docstring(definition) or "")
    for pair in pairwise(definition.body):
        match pair:
            case (
                ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ) if not name.startswith("_"):
                yield f"**`{cls.__name__}.{name}`**: {_markdown(text)}"
    for node in () if cls.__name__ in INTERNAL_METHODS else definition.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
            call = "" if is_property else f"({_arguments(node)})"
            if docstring := ast.get_docstring(node):
                yield f"**`{cls.__name__}.{node.name}{call}`**: {_markdown(docstring)}"


def _is_public(cls: type) -> bool:
    return any(getattr(import_module(name), cls.__name__, None) is cls for name in PACKAGES)


def _constructor(cls: type) -> str | None:
    """Return the constructor's arguments, or None unless ngnn's own code defines them."""
    if issubclass(cls, Policy) and cls is not Policy:
        fields = cls.Settings.model_fields.items()
        return ", ".join(f"{name}={to_jsonable_python(field.default)!r}" for name, field in fields)
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if issubclass(cls, Enum) or is_dataclass(owner) or not owner.__module__.startswith("ngnn."):
        return None
    source = textwrap.dedent(inspect.getsource(vars(owner)["__init__"]))
    return _arguments(ast.parse(source).body[0])


def _arguments(function: Any) -> str:
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args))


def _markdown(docstring: str) -> str:
    """Turn a docstring's Google-style sections into lists. Indented blocks stay as code."""

    def section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title in ("Returns", "Yields"):
            return f"*{title}:* {' '.join(body.split())}\n"
        entries = (" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", body))
        items = (re.sub(r"^([^:`]+): ", r"`\1`: ", entry) for entry in entries)
        return f"*{title}:*\n\n" + "".join(f"- {item}\n" for item in items)

    return SECTION.sub(section, inspect.cleandoc(docstring)).strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
