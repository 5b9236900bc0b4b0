"""This module finds the source code on which a function's result can depend.

It follows each name that the function mentions to the function, class or constant that defines it, through
imports, and so on from there. A class counts whole, and type annotations count as mentions, which is how the
methods of an argument are reached. Other projects' libraries are not followed.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

PROJECT_PREFIX = "plmsearch"  # the names of all our packages begin with this
ON_IMPORT = "<import>"  # stands for the calls and loops at a module's top level, which could change any of its names


class _Symbol(NamedTuple):
    module: str
    name: str | None  # None stands for everything in the module


@cache
def reachable_code(function: FunctionType) -> str:
    """Return the code that `function` can reach, in a standard layout and without comments or docstrings."""
    outermost_name = function.__qualname__.partition(".")[0]
    pending = [_Symbol(function.__module__, outermost_name)]
    modules: dict[str, _Module] = {}
    code: dict[_Symbol, list[str]] = {}
    while pending:
        symbol = pending.pop()
        is_followed = symbol.module.startswith(PROJECT_PREFIX) or symbol.module == function.__module__
        if symbol in code or not is_followed:
            continue
        if symbol.module not in modules:
            modules[symbol.module] = _Module(symbol.module)
        code[symbol] = modules[symbol.module].definition(symbol.name)
        pending += modules[symbol.module].dependencies(symbol.name)
    return "\n".join(sorted(f"{symbol}: {text}" for symbol, texts in code.items() for text in texts))


class _Module:
    """A module's top-level statements and its imports, by the names that they define."""

    def __init__(self, name: str) -> None:
        spec = find_spec(name)
        if not spec or not spec.origin:
            raise ImportError(f"the source of {name} cannot be found")
        tree = ast.parse(Path(spec.origin).read_bytes())
        _remove_docstrings(tree)

        self._name = name
        self._statements: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in tree.body:
            for defined_name in _defined_names(statement):
                self._statements[defined_name].append(statement)
        self._imports: dict[str, list[_Symbol]] = defaultdict(list)
        for local_name, origin in _imports(tree, spec.parent):
            self._imports[local_name].append(origin)

    def definition(self, name: str | None) -> list[str]:
        """Return the text of whatever gives `name` its value."""
        if name is None:
            return []
        statements = [ast.unparse(statement) for statement in self._statements.get(name, [])]
        return statements + [f"import {origin}" for origin in self._imports.get(name, [])]

    def dependencies(self, name: str | None) -> list[_Symbol]:
        """Return the symbols that the definition of `name` mentions or imports."""
        if name is None:
            return [_Symbol(self._name, defined_name) for defined_name in [*self._statements, *self._imports]]
        symbols = [_Symbol(self._name, ON_IMPORT)]
        symbols += [_as_module_if_it_is_one(origin) for origin in self._imports.get(name, [])]
        for statement in self._statements.get(name, []):
            symbols += [_Symbol(self._name, node.id) for node in _name_nodes(statement)]
        return symbols


def _remove_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]


def _defined_names(statement: ast.stmt) -> set[str]:
    """Return the names whose values a top-level statement can set or change."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        # A decorator such as numba's `@overload(target)` gives its argument a new meaning.
        calls = [decorator for decorator in statement.decorator_list if isinstance(decorator, ast.Call)]
        arguments = [argument for call in calls for argument in call.args]
        return {statement.name} | {argument.id for argument in arguments if isinstance(argument, ast.Name)}
    if _only_imports(statement):
        return set()
    assigned = {node.id for node in _name_nodes(statement) if isinstance(node.ctx, ast.Store)}
    return assigned if assigned and isinstance(statement, ast.Assign | ast.AnnAssign) else {ON_IMPORT}


def _only_imports(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_only_imports, statement.body + statement.orelse))
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _name_nodes(statement: ast.stmt) -> list[ast.Name]:
    return [node for node in ast.walk(statement) if isinstance(node, ast.Name)]


def _imports(tree: ast.Module, package: str | None) -> Iterator[tuple[str, _Symbol]]:
    """Yield each imported name with its origin, including those that are imported inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or alias.name.partition(".")[0], _Symbol(alias.name, None)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield alias.asname or alias.name, _Symbol(module, alias.name)


def _as_module_if_it_is_one(origin: _Symbol) -> _Symbol:
    """Tell `from package import module` from the import of a function, class or constant."""
    if origin.name is None or not origin.module.startswith(PROJECT_PREFIX):
        return origin
    parent = find_spec(origin.module)
    submodule = f"{origin.module}.{origin.name}"
    if parent and parent.submodule_search_locations and find_spec(submodule):
        return _Symbol(submodule, None)
    return origin
