"""Parses Jinja code so that every node and error has an exact place, where Jinja gives a line."""

import re
from collections.abc import Iterator

from jinja2 import TemplateSyntaxError, nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser

from swarmlang.compiler.findings import CompileError
from swarmlang.semantics.templates import environment
from swarmlang.syntax import tree

# Jinja turns code into Python, which has limits of its own just above these.
MAX_CODE_DEPTH = 80
MAX_LOOP_DEPTH = 16

_BLOCK_TAG = re.compile(r"\{%[-+]?\s*(end)?(for|if|with|filter|macro|call)\b")
_HINTS = {
    "&": "write `and`",
    "!": "write `not`",
    "?": "write `a if condition else b`",
    "\\": "to keep braces as text, put them between {% raw %} and {% endraw %}",
}


class _Tokens:
    """Jinja's tokens, with each line number replaced by an offset into the text."""

    def __init__(self, text: str, state: str | None) -> None:
        self.text, self.state = text, state
        self.offset = 0
        self.unreadable = False

    def __iter__(self) -> Iterator[tuple[int, str, str]]:
        try:
            for _, kind, value in environment.lexer.tokeniter(self.text, None, state=self.state):
                start = max(self.offset, self.text.find(value, self.offset))
                self.offset = start + len(value)
                yield start, kind, value
        except TemplateSyntaxError:
            self.unreadable = True
            raise


def parse_code(string: tree.String, bare: bool) -> nodes.Node:
    """Parses a template, or a `bare` expression. Each node's `lineno` is an offset into it."""
    tokens = _Tokens(string.value, "variable" if bare else None)
    parser = Parser(environment, "")
    try:
        parser.stream = TokenStream(environment.lexer.wrap(tokens), None, None)
        parsed = parser.parse_expression() if bare else parser.parse()
        if not parser.stream.eos:
            parser.fail(f"unexpected {parser.stream.current.value!r}")
    except TemplateSyntaxError as error:
        offset = tokens.offset if tokens.unreadable else error.lineno
        raise _explain(string, error.message or "", offset, bare) from None
    except ValueError:
        span = string.span_at(tokens.offset)
        raise CompileError(span, "this number is past the limit on size") from None
    _check_depth(parsed, string)
    return parsed


def _check_depth(root: nodes.Node, string: tree.String) -> None:
    pending = [(root, 0, 0)]
    while pending:
        node, depth, loops = pending.pop()
        loops += isinstance(node, nodes.For)
        if depth > MAX_CODE_DEPTH or loops > MAX_LOOP_DEPTH:
            limit = f"{MAX_LOOP_DEPTH} loops" if loops > MAX_LOOP_DEPTH else MAX_CODE_DEPTH
            message = f"this code nests past the limit of {limit}"
            raise CompileError(string.span_at(node.lineno or 0), message)
        pending += [(child, depth + 1, loops) for child in node.iter_child_nodes()]


def _explain(string: tree.String, message: str, offset: int, bare: bool) -> CompileError:
    text = string.value
    hint: str | None
    if "innermost block" in message and (tag := open_tag(text[:offset])):
        if "end of template" in message:
            span = string.span_at(tag.start(), len(tag[0]))
            hint = f"add {{% end{tag[2]} %}}"
            return CompileError(span, f"this `{{% {tag[2]} %}}` is never closed", hint)
        word = re.findall("'(.*?)'", message)[0]
        hint = f"the `{tag[2]}` before it is still open, and ends with {{% end{tag[2]} %}}"
        return CompileError(string.span_at(offset, len(word)), f"unexpected tag `{word}`", hint)
    message = message.replace("end of print statement", "}}")
    message = message.replace("end of statement block", "%}").replace("expected token", "expected")
    message = message.replace("end of template", "}}" if bare else "end of the text")
    message = (
        re.sub(r" at \d+$", "", message).replace("Encountered ", "").replace(", got", ", found")
    )
    message = re.sub(r"'(.+?)'", r"`\1`", message).replace("char ", "character ").rstrip(".")
    hint = _HINTS.get(text[offset : offset + 1])
    if text[offset : offset + 2] in ("= ", '="'):
        hint = "compare with `==`"
    if hint is None and not bare:
        hint = _HINTS["\\"] if text.count("}}") >= text.count("{{") else "end each `{{` with `}}`"
    where = "expression" if bare else "template"
    message = f"in this {where}: {message[:1].lower()}{message[1:]}"
    return CompileError(string.span_at(min(offset, len(text))), message, hint)


def open_tag(text: str) -> re.Match[str] | None:
    opened: list[re.Match[str]] = []
    for tag in _BLOCK_TAG.finditer(text):
        opened = opened[:-1] if tag[1] else [*opened, tag]
    return opened[-1] if opened else None
