"""The source text of `runtime/`, so that a generated file can carry the definitions that it needs."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from rddl_transfer import runtime


class Definition(NamedTuple):
    """A top-level statement. An import from outside the package has no `module`."""

    module: str
    text: str
    node: ast.stmt


@cache
def library() -> dict[str, Definition]:
    """In an order in which they can run: each module follows those that it imports."""
    texts = {
        f"{runtime.__name__}.{path.stem}": path.read_text(encoding="utf-8")
        for path in sorted(Path(runtime.__file__).parent.glob("*.py"))
    }
    bodies = {module: ast.parse(text).body for module, text in texts.items()}
    imported = {
        module: [node.module for node in body if isinstance(node, ast.ImportFrom) and node.module in texts]
        for module, body in bodies.items()
    }
    # The emitter's own definitions use `cache`.
    definitions = _imports(ast.ImportFrom("functools", [ast.alias("cache")], 0))
    for module in TopologicalSorter(imported).static_order():
        lines, end = texts[module].splitlines(), 0
        for node in bodies[module]:
            # The comments and decorators above a statement belong to it.
            own, end = "\n".join(lines[end : node.end_lineno]).strip(), node.end_lineno or 0
            if isinstance(node, ast.Import | ast.ImportFrom):
                definitions |= _imports(node)
            for name in _defined(node):
                assert name not in definitions, f"runtime/ defines {name} twice"
                definitions[name] = Definition(module, own, node)
    return definitions


def inlined(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The imports and the definitions that these names need."""
    needed, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name not in needed:
            needed.add(name)
            pending += _names_read(name)
    chosen = [definition for name, definition in library().items() if name in needed]
    imports = sorted(definition.text for definition in chosen if not definition.module)
    imports.sort(key=lambda line: ("numpy" in line, line.startswith("from")))
    return imports, list(dict.fromkeys(definition.text for definition in chosen if definition.module))


@cache
def _names_read(name: str) -> list[str]:
    nodes = ast.walk(library()[name].node)
    return [node.id for node in nodes if isinstance(node, ast.Name) and node.id in library()]


def _imports(node: ast.Import | ast.ImportFrom) -> dict[str, Definition]:
    origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
    if runtime.__name__ in origin:
        return {}
    return {
        alias.asname or alias.name: Definition("", f"{origin}import {ast.unparse(alias)}", node)
        for alias in node.names
    }


def _defined(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([target]) | ast.AnnAssign(target):
            return [part.id for part in ast.walk(target) if isinstance(part, ast.Name)]
    return []
