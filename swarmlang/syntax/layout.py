"""Groups tokens into statements and declarations, by line breaks and brackets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lark import Token

DECLARATION_WORDS = (
    "import",
    "let",
    "model",
    "type",
    "op",
    "agent",
    "swarm",
    "optimize",
    "simulate",
)
CLOSER = {"(": ")", "[": "]", "{": "}"}

# After one of these a `{` starts a value or a type; after anything else it starts a block.
_BEFORE_RECORD = frozenset(["=", ":", ",", "(", "[", "->", "+", "-", "*", "/", "in", "many"])


@dataclass
class Chunk:
    """The tokens of one declaration. Every `_NL` left among them ends a statement."""

    tokens: list[Token] = field(default_factory=list)
    open_at: list[Token | None] = field(default_factory=list)
    """For each token, the innermost bracket that is open before it."""
    blocks: set[int | None] = field(default_factory=set)
    """The positions in the text of the braces that open blocks."""
    unclosed: Token | None = None
    depth: int = 0


def split(tokens: Sequence[Token]) -> Iterator[Chunk]:
    """Cuts a file into declarations, so that a mistake in one leaves the others readable."""
    chunk = Chunk()
    stack: list[Token] = []
    for position, token in enumerate(tokens):
        if stack and _starts_declaration(tokens, position):
            chunk.unclosed = stack[-1]
            yield chunk
            chunk, stack = Chunk(), []
        if token.type == "_NL":
            if not chunk.tokens or chunk.tokens[-1] in ("\n", "|"):
                continue
            if stack and stack[-1].start_pos not in chunk.blocks:
                continue
            if _next_word(tokens, position) == "|":
                continue
            if not stack:
                yield chunk
                chunk = Chunk()
                continue
        chunk.open_at.append(stack[-1] if stack else None)
        if token in CLOSER:
            if token == "{" and not _opens_record(chunk.tokens):
                chunk.blocks.add(token.start_pos)
            stack.append(token)
            chunk.depth = max(chunk.depth, len(stack))
        elif stack and token in CLOSER.values():
            _close(stack, token)
        chunk.tokens.append(token)
    if chunk.tokens:
        chunk.unclosed = stack[-1] if stack else None
        yield chunk


def _opens_record(before: list[Token]) -> bool:
    # `swarm many {` names a swarm.
    return len(before) > 2 and before[-1] in _BEFORE_RECORD


def _close(stack: list[Token], closer: Token) -> None:
    """Pops the bracket that `closer` ends. A `}` also ends any `(` or `[` left open inside."""
    while closer == "}" and stack and stack[-1] != "{":
        stack.pop()
    if stack and (closer == "}" or stack[-1] != "{"):
        stack.pop()


def _next_word(tokens: Sequence[Token], position: int) -> str:
    return tokens[position + 1] if position + 1 < len(tokens) else ""


def _starts_declaration(tokens: Sequence[Token], position: int) -> bool:
    token, following = tokens[position], _next_word(tokens, position)
    return (
        token.column == 1
        and token in DECLARATION_WORDS
        and token != "let"  # also a statement of a graph
        and following.isidentifier()
        and following != "for"
    )
