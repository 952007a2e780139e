"""The source text of `runtime/`, so that a generated file can carry the definitions that it needs."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cache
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
    # The emitter's own definitions use `cache`.
    definitions = _imports(ast.ImportFrom("functools", [ast.alias("cache")], 0))
    for path in sorted(Path(runtime.__file__).parent.glob("*.py")):
        text = path.read_text(encoding="utf-8")
        lines, end = text.splitlines(), 0
        for node in ast.parse(text).body:
            # The comments and decorators above a statement belong to it.
            own, end = "\n".join(lines[end : node.end_lineno]).strip(), node.end_lineno or 0
            if isinstance(node, ast.Import | ast.ImportFrom):
                definitions |= _imports(node)
            for name in _defined(node):
                assert name not in definitions, f"runtime/ defines {name} twice"
                definitions[name] = Definition(f"{runtime.__name__}.{path.stem}", own, node)
    return definitions


def inlined(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The imports and the definitions behind these names. Each definition follows those that it reads."""
    seen: set[str] = set()
    imports: list[str] = []
    texts: list[str] = []

    def include(name: str) -> None:
        definition = library().get(name)
        if definition is None or definition.text in seen:
            return
        seen.add(definition.text)
        for node in ast.walk(definition.node):
            if isinstance(node, ast.Name):
                include(node.id)
        (texts if definition.module else imports).append(definition.text)

    for name in sorted(names):
        include(name)
    return sorted(imports, key=lambda line: ("numpy" in line, line.startswith("from"), line)), texts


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
