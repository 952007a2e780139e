"""RDDL text to syntax trees, with errors that say what was expected and what was found."""

from __future__ import annotations

import sys
import unicodedata
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place, Source
from rddl_transfer.language import syntax as s
from rddl_transfer.language.builder import TreeBuilder

FRAMES_PER_LEVEL = 15
TERMINAL_WORDS = {
    "NAME": "a name",
    "VAR": "a ?variable",
    "ENUM": "an @value",
    "NUMBER": "a number",
    "$END": "the end of the file",
}
OPERATORS = {"EQUIV", "IMPLY", "OR", "AND", "COMPARE", "PLUS", "MINUS", "TIMES"}

_source: ContextVar[Source] = ContextVar("source")


def read_source(path: Path) -> Source:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read this file: {error.strerror}") from error
    if len(text) > limits.FILE_BYTES:
        raise LimitError(f"{path}: the file is over the size limit of {limits.FILE_BYTES // 2**20} MiB")
    return Source(str(path), text)


def parse(source: Source) -> list[s.Block]:
    blocks: list[s.Block] = _run(source, "file")
    for block in blocks:
        if isinstance(block, s.Domain | s.Policy):
            for cpf in block.cpfs:
                _check_nesting(cpf.body)
        if isinstance(block, s.Domain):
            for root in (block.reward, *(c for group in block.conditions.values() for c in group)):
                _check_nesting(root)
    # Later passes recurse over the tree, whose depth is now known to be within the limit.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), FRAMES_PER_LEVEL * limits.NESTING))
    return blocks


def parse_setting(text: str, option: str = "--set") -> s.Override:
    """One `NAME(args)=VALUE`, as `--set` takes it."""
    return _run(Source(option, text), "override")


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    builder = TreeBuilder(lambda token: Place(_source.get(), token.line or 1, token.column or 1))
    return Lark(grammar, parser="lalr", lexer="basic", start=["file", "override"], transformer=builder)


def _run(source: Source, start: str) -> Any:
    _source.set(source)
    try:
        return _lark().parse(source.text, start=start)
    except UnexpectedCharacters as error:
        raise InputError(_describe_character(error.char), Place(source, error.line, error.column)) from None
    except UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            at = Place(source, token.end_line or 1, token.end_column or 1)
        else:
            at = Place(source, error.line, error.column)
        expected = error.interactive_parser.accepts()
        raise InputError(
            f"expected {_describe_expected(expected)}, found {_describe(token, expected)}", at
        ) from None


def _describe_character(character: str) -> str:
    if character == "\ufffd" or character == "\0":
        return "unexpected bytes that are not UTF-8 text; save the file as UTF-8"
    hint = "; RDDL writes 'not' as '~'" if character == "!" else ""
    name = "" if character.isascii() else f" ({unicodedata.name(character, 'unnamed').lower()})"
    return f"unexpected character {character!r}{name}{hint}"


def _describe(token: Token, expected: set[str]) -> str:
    if token.type == "$END":
        return TERMINAL_WORDS["$END"]
    reserved = "NAME" in expected and token.type != "NAME" and token[0].isalpha()
    return f"{'the reserved word ' if reserved else ''}'{token[:60]}'"


def _describe_expected(terminals: set[str]) -> str:
    words = []
    if "IF" in terminals:
        words, terminals = ["an expression"], terminals & {"RBRACE"}
    if "TIMES" in terminals:
        words, terminals = ["an operator"], terminals - OPERATORS - {"LPAR", "LSQB", "UNDERSCORE"}
    named = (
        TERMINAL_WORDS.get(name) or f"'{_lark().get_terminal(name).pattern.value}'" for name in terminals
    )
    *others, last = sorted(named) + words
    return f"{', '.join(others)} or {last}" if others else last


def _check_nesting(root: s.Node) -> None:
    level, depth = [root], 0
    while level:
        depth += 1
        if depth > limits.NESTING:
            raise LimitError(
                f"expressions nest deeper than the limit of {limits.NESTING} levels", level[0].at
            )
        level = [child for node in level for child in s.children(node)]
