"""How many tokens a request comes to, with no tokenizer at hand."""

from collections.abc import Sequence
from typing import Any

from swarmlang.semantics.values import to_json


def likely_tokens(messages: Sequence[Any], tools: Sequence[Any] = ()) -> int:
    """An estimate: four bytes to a token, as in English prose."""
    return _bytes(messages, tools) // 4 + sum(4 + 1_000 * len(m.images) for m in messages)


def most_tokens(messages: Sequence[Any], tools: Sequence[Any] = ()) -> int:
    """A bound: no token is shorter than a byte, and the server's own framing is allowed for."""
    return 256 + _bytes(messages, tools) + sum(16 + 50_000 * len(m.images) for m in messages)


def _bytes(messages: Sequence[Any], tools: Sequence[Any]) -> int:
    texts = [message.text for message in messages]
    texts += map(to_json, [*tools, *(call for m in messages for call in m.tool_calls)])
    return len("".join(texts).encode(errors="replace"))
