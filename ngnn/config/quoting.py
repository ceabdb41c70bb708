"""Adds the quotes that Hydra needs around paths and names, so that users can leave them out."""

import os
import re
from pathlib import Path
from typing import Any, get_args

from hydra.errors import HydraException

from ngnn.config.composer import parse, quoted
from ngnn.settings.data import EDGE_LIST_KEYS
from ngnn.settings.root import Config, sections

_PIECE = re.compile(r"""(?<![^,\[ ])('[^']*'|"[^"]*")|\\.|.""", re.DOTALL)


def as_typed(override: str) -> str:
    """Return the override with quotes around text that Hydra would reject or read as a number."""
    key, _, value = override.partition("=")
    if key in (f"+dataset.{name}" for name in EDGE_LIST_KEYS):  # an argument of a PyG class
        return override
    kinds = _kinds(key.lstrip("+"))
    is_file = Path in kinds and os.path.exists(value)  # noqa: PTH110 (Path raises on long text)
    if value == "," or ("," in value and is_file):
        return f"{key}={quoted(value)}"
    if not (value and kinds & {str, Path}):
        return override
    choices = [
        f"[{','.join(_quote_if_needed(item, kinds) for item in _items(choice[1:-1]))}]"
        if list in kinds and choice.startswith("[") and choice.endswith("]")
        else _quote_if_needed(choice, kinds)
        for choice in _items(value)
    ]
    unchanged = ",".join(choices).replace(" ", "") == value.replace(" ", "")
    return override if unchanged else f"{key}={','.join(choices)}"


def _kinds(key: str) -> set[Any]:
    """Return all types that occur in a key's annotation."""
    section, _, name = key.rpartition(".")
    schema = sections().get(section) if section else Config
    field = schema.model_fields.get(name) if schema else None
    kinds, pending = set(), [field.annotation] if field else []
    while pending:
        kind = pending.pop()
        kinds.add(getattr(kind, "__origin__", kind) if get_args(kind) else kind)
        pending += get_args(kind)
    return kinds


def _items(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    items, depth = [""], 0
    for piece in (found[0] for found in _PIECE.finditer(text)):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _quote_if_needed(item: str, kinds: set[Any]) -> str:
    try:
        value = parse(f"key={item}").value()
    except HydraException:
        return quoted(item)
    number = isinstance(value, int | float) and not kinds & {int, float, bool, Any}
    altered = Path in kinds or str(value).casefold() != item.casefold()
    return quoted(item) if number and altered else item
