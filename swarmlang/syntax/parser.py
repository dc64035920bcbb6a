"""Parses a file one declaration at a time, and goes on past mistakes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

import lark
from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex

from swarmlang import user_cache
from swarmlang.diagnostics import Diagnostic, Span
from swarmlang.syntax import layout, tree
from swarmlang.syntax.builder import BadLiteralError, Builder, current_file, span_of
from swarmlang.syntax.errors import explain

MAX_SOURCE_CHARACTERS = 5_000_000
MAX_NESTING = 50
MAX_ERRORS = 50

Parsed = tuple[list[tree.Declaration], list[Diagnostic]]
# Outside strings and code, `layout.split` always starts a declaration at such a line.
_BLOCK_START = re.compile(
    r"^(?=(?:op|agent|swarm|optimize|simulate) +(?!for\b)[A-Za-z_][A-Za-z_0-9]*\b)", re.M
)


class _KeepStrayText(PostLex):
    """Keeps the terminals that no rule uses. Lark drops them unless a post-lexer asks for them."""

    always_accept = ("OPEN_LONG_STRING", "OPEN_CODE", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _lark() -> Lark:
    grammar = resources.files("swarmlang.grammar").joinpath("swarm.lark").read_text("utf-8")
    if (folder := user_cache.folder()) is None:
        return _build(grammar)
    # A saved parser also holds this file's options and a `Builder`.
    package = resources.files("swarmlang.syntax")
    code = [package.joinpath(name).read_text("utf-8") for name in ("parser.py", "builder.py")]
    tables = folder / f"parser-{user_cache.key(grammar, lark.__version__, *code)}.tables"
    with suppress(Exception), tables.open("rb") as file:  # a damaged pickle can raise anything
        return Lark.load(file)
    parser = _build(grammar)
    with suppress(OSError):
        _save(parser, tables)
    return parser


def _build(grammar: str) -> Lark:
    return Lark(
        grammar, parser="lalr", lexer="basic", postlex=_KeepStrayText(), transformer=Builder()
    )


def _save(parser: Lark, path: Path) -> None:
    """Writes the file whole or not at all. Lark's own cache lets two processes write one file."""
    draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            parser.save(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def parse(text: str, file: str) -> Parsed:
    """Parses `text`, whose line ends are `\\n`, into its declarations and its syntax errors."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        message = f"this file is past the limit of {MAX_SOURCE_CHARACTERS:,} characters"
        return [], [Diagnostic("error", message, Span(file))]
    current_file.set(file)
    declarations: list[tree.Declaration] = []
    errors: list[Diagnostic] = []
    for chunk in layout.split(tokenize(text)):
        if len(errors) >= MAX_ERRORS:
            return [], errors
        declarations += _parse_chunk(chunk, errors)
    return declarations, errors


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    parser = _lark().parse_interactive(text)  # `Lark.lex` would build a new lexer on each call
    for token in parser.lexer_thread.lex(parser.parser_state):  # type: ignore[no-untyped-call]
        if token.type != "_NL" or (tokens and tokens[-1].type != "_NL"):
            tokens.append(token)
    return tokens


def _parse_chunk(chunk: layout.Chunk, errors: list[Diagnostic]) -> list[tree.Declaration]:
    if chunk.depth > MAX_NESTING:
        message = f"brackets here nest past the limit of {MAX_NESTING}"
        errors.append(Diagnostic("error", message, span_of(chunk.tokens[0])))
        return _placeholder(chunk)
    left_out: set[int] = set()
    while len(errors) < MAX_ERRORS:
        parser = _lark().parse_interactive("")
        position = 0
        try:
            for position, token in enumerate([*chunk.tokens, Token("_NL", "\n")]):
                if position not in left_out:
                    parser.feed_token(token)
            parsed = parser.feed_token(Token("$END", ""))
            return _placeholder(chunk) if left_out else list(parsed)
        except BadLiteralError as error:
            errors.append(Diagnostic("error", error.message, error.span, error.hint))
            position -= 1  # a literal is built once the token after it is seen
        except UnexpectedToken as error:
            errors.append(explain(chunk, position, error.expected))
        statement = _statement_around(chunk, position)
        if not statement or left_out.issuperset(statement):
            break
        left_out.update(statement)
    return _placeholder(chunk)


def _statement_around(chunk: layout.Chunk, position: int) -> range | None:
    """Finds the line of a block that holds `position`, if the rest can be parsed without it."""
    tokens = chunk.tokens
    breaks = [i for i, token in enumerate(tokens) if token.type == "_NL"]
    start = max((i for i in breaks if i < position), default=None)
    end = min((i for i in breaks if i >= position), default=None)
    if start is None or end is None or chunk.open_at[start] is not chunk.open_at[end]:
        return None
    return range(start + 1, end + 1)


def _placeholder(chunk: layout.Chunk) -> list[tree.Declaration]:
    tokens = chunk.tokens
    if len(tokens) < 2 or tokens[0] in ("optimize", "simulate"):
        return []
    name = tokens[-1] if tokens[0] == "import" else tokens[1]
    return [tree.Broken(tree.Name(span_of(name), str(name)))] if name.isidentifier() else []


def reparse(text: str, file: str) -> Parsed:
    """Parses as `parse` does, reusing unchanged declarations. Don't change the shared trees."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        return parse(text, file)
    declarations: list[tree.Declaration] = []
    errors: list[Diagnostic] = []
    start = lines = 0
    for piece in _BLOCK_START.split(text):
        runs_on = _runs_on(piece, file)
        more = _at_line(text[start:] if runs_on else piece, file, lines)
        declarations += more[0]
        errors += more[1]
        if runs_on:
            break
        start, lines = start + len(piece), lines + piece.count("\n")
    return (declarations, errors) if len(errors) < MAX_ERRORS else parse(text, file)


def _runs_on(piece: str, file: str) -> bool:
    """Tells whether the cut after a piece may lie inside a string, an expression or an enum."""
    if not _cached_parse(piece, file)[1]:
        return False
    tokens = tokenize(piece)
    return "|" in tokens[-2:] or any(t.type in ("OPEN_LONG_STRING", "OPEN_CODE") for t in tokens)


_cached_parse = lru_cache(maxsize=4096)(parse)


@lru_cache(maxsize=2048)
def _at_line(piece: str, file: str, lines_above: int) -> Parsed:
    declarations, errors = _cached_parse(piece, file)
    if not errors:
        with suppress(RecursionError):
            return _moved(declarations, lines_above), []
    return parse("\n" * lines_above + piece, file)


def _moved(node: Any, lines: int) -> Any:
    kind = type(node)
    if kind is Span:
        return Span(node.file, node.line + lines, node.column, node.length)
    if kind is list or kind is tuple:
        return kind([_moved(item, lines) for item in node])
    if isinstance(node, tree.Syntax):
        return kind(*[_moved(part, lines) for part in vars(node).values()])
    return node
