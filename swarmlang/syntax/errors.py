"""Puts a syntax error into words: what was found, what was expected and what is still open."""

from collections.abc import Set

from lark import Token

from swarmlang.diagnostics import Diagnostic, suggest
from swarmlang.syntax.builder import span_of
from swarmlang.syntax.layout import CLOSER, DECLARATION_WORDS, Chunk

_SIGNS = {
    "COMMA": "`,`", "COLON": "`:`", "EQUAL": "`=`", "FIXED_ARROW": "`->`", "OPEN_ARROW": "`~>`",
    "IN": "`in`", "RPAR": "`)`", "RSQB": "`]`", "LBRACE": "`{`", "RBRACE": "`}`",
    "CODE": "a `{{ condition }}`", "STRING": "a string", "_NL": "the end of the line",
}  # fmt: skip

_STATEMENTS = {
    "op": "`gather name: T`, `each name: T`, `lazy name: T`, `reply: T` or `setting = value`",
    "agent": "`name = Recipe()`, `a -> b`, `a ~> b`, `for` or `output node`",
    "swarm": "`input name: T`, `name = Recipe()`, `a -> b`, `a ~> b`, `for` or `output node`",
    "optimize": "`label name: T`, `label name: T = Recipe()` or `setting = value`",
    "simulate": "`setting = value`",
}
_STATEMENT_WORDS = ("gather", "each", "lazy", "input", "output", "label", "for", "let")

_STRAY_HINTS = {
    ";": "a statement ends at the end of its line",
    "~": "a potential edge is written `a ~> b`",
    ">": "edges are written `a -> b` and `a ~> b`; comparisons go inside `{{ }}`",
    "<": "edges run left to right, as in `a -> b`; comparisons go inside `{{ }}`",
}


def explain(chunk: Chunk, position: int, expected: Set[str]) -> Diagnostic:
    """Describes the failure at token `position`; one past the last token is the chunk's end."""
    tokens = chunk.tokens
    hint: str | None
    opener: Token | None
    if position == len(tokens) and chunk.unclosed:
        opener = chunk.unclosed
        hint = f"add a `{CLOSER[opener]}` where it ends"
        return Diagnostic("error", f"this `{opener}` is never closed", span_of(opener), hint)
    if position == len(tokens) or tokens[position].type == "_NL":
        last = span_of(tokens[position - 1])
        span, found = last._replace(column=last.column + last.length, length=1), None
    else:
        span, found = span_of(tokens[position]), tokens[position]
    if found is not None and (unreadable := _unreadable(found)):
        return Diagnostic("error", unreadable[0], span._replace(length=1), unreadable[1])
    shown = "the end of the line" if found is None else _describe(found)
    if position == 0:
        hint = "comments start with `#`" if found == "/" else None
        hint = hint or suggest(found or "", DECLARATION_WORDS, "declarations")
        return Diagnostic("error", f"expected a declaration, found {shown}", span, hint)

    opener = chunk.open_at[position] if position < len(tokens) else None
    in_block = opener is None or opener.start_pos in chunk.blocks
    message = f"expected {_wanted(expected, opener, in_block)}, found {shown}"
    if opener is not None and not in_block:
        moved_on = opener.line != span.line
        related = ((f"this `{opener}` is still open", span_of(opener)),) if moved_on else ()
        hint = _hint(tokens, position, found) or (
            f"separate items with `,` and end with `{CLOSER[opener]}`"
        )
        return Diagnostic("error", message, span, hint, related)
    if opener is not None and (misspelt := _misspelt_keyword(tokens, position, found)):
        return misspelt
    hint = _hint(tokens, position, found)
    if hint is None and opener is not None and tokens[0] in _STATEMENTS:
        hint = f"a statement here is {_STATEMENTS[tokens[0]]}"
    return Diagnostic("error", message, span, hint)


def _unreadable(token: Token) -> tuple[str, str | None] | None:
    if token.type == "OPEN_LONG_STRING":
        return "this string is never closed", 'end it with """'
    if token.type == "OPEN_CODE":
        return "this `{{` is never closed", "end it with `}}`, after any quote or brace inside it"
    if token.type != "STRAY":
        return None
    if token[0] == '"':
        return "this string is not closed on its line", 'text of several lines goes in """..."""'
    if token[0] in "'“‘":
        return f"a string can't start with {token[0]}", 'use straight double quotes: "..."'
    shown = f"`{token}`" if token.isprintable() else f"U+{ord(token):04X}"
    return f"unexpected character {shown}", _STRAY_HINTS.get(token)


def _describe(token: Token) -> str:
    kinds = {"STRING": "a string", "LONG_STRING": "a string", "CODE": "a `{{ }}` expression"}
    return kinds.get(token.type, f"`{token[:40]}`")


def _wanted(expected: Set[str], opener: Token | None, in_block: bool) -> str:
    if "NUMBER" in expected:
        return "a value"
    if "NAME" in expected:
        if "VBAR" in expected:
            return "a type"
        return "a statement" if in_block and "RBRACE" in expected else "a name"
    # LALR lookaheads are merged across contexts, so those that can't apply here are dropped.
    if opener is not None and not in_block:
        allowed = {"`,`", "`:`", "`=`", "`in`", "a string", f"`{CLOSER[opener]}`"}
    else:
        allowed = set(_SIGNS.values()) - {"`)`", "`]`", "`}`"}
    signs = [sign for name, sign in _SIGNS.items() if name in expected and sign in allowed]
    if not signs:
        return f"`{CLOSER[opener]}`" if opener else "the end of the line"
    return " or ".join(filter(None, [", ".join(signs[:-1]), signs[-1]]))


def _misspelt_keyword(tokens: list[Token], position: int, found: Token | None) -> Diagnostic | None:
    """Detects a misspelt keyword: `gathr notes: text` fails at `notes`, one word too late."""
    word = tokens[position - 1]
    if tokens[position - 2] not in ("\n", "{") or not (found and found.isidentifier()):
        return None
    if not word.isidentifier() or tokens[0] not in _STATEMENTS:
        return None
    statements = _STATEMENTS[tokens[0]]
    known = [keyword for keyword in _STATEMENT_WORDS if f"`{keyword}" in statements]
    hint = suggest(word, known) or ""
    if not hint.startswith("did you"):
        hint = f"a statement here is {statements}"
    message = f"`{word}` does not start a statement in this `{tokens[0]}` block"
    return Diagnostic("error", message, span_of(word), hint)


def _hint(tokens: list[Token], position: int, found: Token | None) -> str | None:
    before = tokens[position - 1]
    if before.type == "STRING" and found in (":", "=") and "|" in tokens[:position][-2:]:
        return 'an option is described with `about`, as in "a" about "the first"'
    if found == ":":
        return "a value is given with `=`; `:` gives a type"
    if found == "/" or before == "/":
        return "comments start with `#`"
    if before == "when":
        return "write the condition as `when {{ value == ... }}`"
    if found == "if":
        return "a condition on an edge is written `when {{ ... }}`"
    if found == "|" or before == "|":
        return 'only strings can be joined with `|`, as in "a" | "b"; `T?` makes a type optional'
    if found is None and position == 2 and tokens[0] in _STATEMENTS:
        return "the `{` goes on the same line as the name"
    return None
