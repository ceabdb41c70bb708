"""Paths and names as people type them, which Hydra's grammar takes only in quotes."""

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
    """The override, with quotes around text that Hydra would refuse or take for a number."""
    key, _, value = override.partition("=")
    if key in (f"+dataset.{name}" for name in EDGE_LIST_KEYS):  # an argument of a PyG class
        return override
    kinds = _kinds(key.lstrip("+"))
    is_file = Path in kinds and os.path.exists(value)  # noqa: PTH110, which raises on long text
    if value == "," or ("," in value and is_file):
        return f"{key}={quoted(value)}"
    if not (value and kinds & {str, Path}):
        return override
    choices = [
        f"[{','.join(_text(item, kinds) for item in _items(choice[1:-1]))}]"
        if list in kinds and choice.startswith("[") and choice.endswith("]")
        else _text(choice, kinds)
        for choice in _items(value)
    ]
    unchanged = ",".join(choices).replace(" ", "") == value.replace(" ", "")
    return override if unchanged else f"{key}={','.join(choices)}"


def _kinds(key: str) -> set[Any]:
    """The types that occur in a setting's annotation."""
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


def _text(item: str, kinds: set[Any]) -> str:
    try:
        value = parse(f"key={item}").value()
    except HydraException:
        return quoted(item)
    number = isinstance(value, int | float) and not kinds & {int, float, bool, Any}
    altered = Path in kinds or str(value).casefold() != item.casefold()
    return quoted(item) if number and altered else item
