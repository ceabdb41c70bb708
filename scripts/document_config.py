"""Rewrite the list of keys in docs/configuration.md from the schemas and the parts."""

import ast
import inspect
import json
import textwrap
import typing
from copy import copy
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from ngnn.config.choices import choice
from ngnn.config.composer import shipped
from ngnn.nn.schemes.reign import TermSettings
from ngnn.settings.model import AXES
from ngnn.settings.root import Config, sections
from ngnn.settings.tables import TablePart

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"
MARK = "<!-- The rest is written by scripts/document_config.py. -->\n"


def page() -> str:
    schemas: dict[str, type[BaseModel]] = {"": Config, **sections()}
    schemas |= {"aggregation.terms[i]": TermSettings, "table.parts.NAME": TablePart}
    tables = [_table(prefix, schema) for prefix, schema in schemas.items()]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(tables)


@cache
def _described(schema: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return each field's docstring. Pydantic could, but would parse them at every start."""
    fields = {name: copy(field) for name, field in schema.model_fields.items()}
    for cls in reversed(schema.__mro__[: schema.__mro__.index(BaseModel)]):
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    fields[name].description = text
    return fields


def _fields_of_parts(axis: str) -> list[tuple[str, FieldInfo, str]]:
    """List each key that a part declares, once for each default, with the parts that have it."""
    found: dict[tuple[str, str], tuple[FieldInfo, list[str]]] = {}
    for option in shipped().options(axis):
        target = shipped().preview([f"{axis}={option}"])[0][axis]._target_
        for name, field in _described(choice(axis, target).cls.Settings).items():
            found.setdefault((name, repr(field.default)), (field, []))[1].append(f"`{option}`")
    ordered = sorted(found.items(), key=lambda item: item[0][0])
    return [(name, field, f"{', '.join(options)}: ") for (name, _), (field, options) in ordered]


def _table(prefix: str, schema: type[BaseModel]) -> str:
    lines = ["", f"### {f'`{prefix}`' if prefix else 'Top level'}", ""]
    lines += ["| Key | Default | Meaning |", "|---|---|---|"]
    fields = [(name, field, "") for name, field in _described(schema).items()]
    for name, field, owners in fields + (_fields_of_parts(prefix) if prefix in AXES else []):
        if field.exclude or (schema is Config and name in sections()):
            continue
        key = f"{prefix}.{field.alias or name}".lstrip(".")
        fixed = not (field.is_required() or field.default_factory)
        default = f"`{_typed(to_jsonable_python(field.default))}`" if fixed else ""
        meaning = owners + " ".join((field.description or "").split()).replace("|", r"\|")
        if choices := _choices(field.annotation):
            meaning += f" Values: {', '.join(f'`{choice}`' for choice in choices)}."
        lines.append(f"| `{key}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


def _typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    return value if value and isinstance(value, str) else json.dumps(value)


def _choices(annotation: Any) -> list[Any]:
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return list(arguments)
    return [choice for argument in arguments for choice in _choices(argument)]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
