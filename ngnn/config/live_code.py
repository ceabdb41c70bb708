"""Describes classes and functions from memory, to hash code that has no source file."""

import ast
import dis
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_BOOKKEEPING = ("__doc__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__")


class LiveCode:
    """Describes the objects of one module by their bytecode and the values that they refer to.

    Objects from other modules are described only by name, and those modules are added to `imports`.
    """

    def __init__(self, module: str) -> None:
        self.module = module
        self.imports: set[str] = set()
        self._seen: dict[int, Any] = {}

    def describe(self, value: Any) -> Any:
        """Describe a value as nested lists whose `repr` is the same in every process."""
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            self.imports.update(_operands(value, "IMPORT_NAME"))
            return [value.co_code, value.co_names, value.co_varnames, *self._each(value.co_consts)]
        if isinstance(value, tuple):
            return self._each(value)
        if id(value) in self._seen:
            return "described above"
        self._seen[id(value)] = value  # kept alive, so that no other object gets its id
        return self._described(value)

    def _described(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._each(value.items())
        if isinstance(value, list):
            return self._each(value)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, self._each(value)))
        if isinstance(value, staticmethod | classmethod):
            return self.describe(value.__func__)
        if isinstance(value, property):
            return self._each([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self.describe(value.func)
        if isinstance(value, partial):
            return self._each([value.func, value.args, value.keywords])
        if isinstance(value, type) or inspect.isroutine(value) or hasattr(value, "__wrapped__"):
            return self._definition(value)
        if hasattr(value, "__array__"):
            import numpy as np  # imported late, to keep --help fast

            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            return self._each(array.flat) if array.dtype.hasobject else _digest(array)
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        kind, text = type(value), repr(value)
        if kind.__module__ == self.module or " at 0x" in text:
            attributes = getattr(value, "__dict__", {})
            return self._each([kind, {k: v for k, v in attributes.items() if k[0] != "_"}])
        return text

    def _definition(self, value: Any) -> Any:
        module = getattr(value, "__module__", None)
        if module != self.module:
            self.imports.update(filter(None, [module]))
            return f"{module}.{value.__name__}"
        if isinstance(value, type):
            if fields := vars(value).get("__pydantic_fields__"):  # pydantic generates the rest
                return [repr(fields), *self._each(_functions(value))]
            members = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
            return self._each([value.__name__, value.__bases__, members])
        if not isinstance(function := inspect.unwrap(value), FunctionType):
            return repr(type(value))
        code = function.__code__
        names = sorted({name for each in _nested(code) for name in _operands(each, "LOAD_GLOBAL")})
        return self._each(
            [
                code,
                function.__defaults__,
                function.__kwdefaults__,
                [cell.cell_contents for cell in function.__closure__ or ()],
                {name: function.__globals__.get(name) for name in names},
            ]
        )

    def _each(self, values: Any) -> list[Any]:
        return [self.describe(value) for value in values]


def matches(module: ModuleType, tree: ast.Module) -> bool:
    """Return whether a loaded module's functions and literal constants match this syntax tree."""
    compiled = compile(tree, "", "exec", dont_inherit=True)
    written = [LiveCode("").describe(code) for code in _nested(compiled)]
    for function in _functions(module):
        from_file = function.__code__.co_filename == module.__file__
        if from_file and LiveCode("").describe(function.__code__) not in written:
            return False
    return _literals_match(module, tree.body)


def _literals_match(owner: Any, body: list[ast.stmt]) -> bool:
    expected, members = {}, vars(owner)
    for node in body:
        if isinstance(node, ast.ClassDef) and isinstance(members.get(node.name), type):
            if not _literals_match(members[node.name], node.body):
                return False
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            with suppress(ValueError, TypeError):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    expected[ast.unparse(target)] = repr(ast.literal_eval(node.value))
        elif isinstance(node, ast.FunctionDef) and inspect.isfunction(members.get(node.name)):
            with suppress(ValueError, TypeError):
                defaults = inspect.unwrap(members[node.name]).__defaults__ or ()
                if repr(tuple(map(ast.literal_eval, node.args.defaults))) != repr(defaults):
                    return False
    return all(repr(members[name]) == text for name, text in expected.items() if name in members)


def _functions(owner: Any) -> Iterator[FunctionType]:
    """Yield the functions of a module or class, and of the classes that it defines."""
    prefix = f"{owner.__qualname__}." if isinstance(owner, type) else ""
    for name, value in vars(owner).items():
        if isinstance(value, staticmethod | classmethod | FunctionType):
            function = inspect.unwrap(value if isinstance(value, FunctionType) else value.__func__)
            if isinstance(function, FunctionType):
                yield function
        elif isinstance(value, type) and value.__qualname__ == prefix + name:
            yield from _functions(value)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _operands(code: CodeType, operation: str) -> list[str]:
    return [each.argval for each in dis.get_instructions(code) if each.opname == operation]


def _digest(array: Any) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
