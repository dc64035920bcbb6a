"""Turns messages into a prompt's tokens, by a model's own chat template."""

import re
from typing import Any

from jinja2 import TemplateError

from swarmlang.contracts import Message

END_OF_THOUGHT = "</think>"
_MARK = "\U0010fffd"


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._controls = re.compile("|".join(map(re.escape, [_MARK, *controls])))
        try:  # a template with no system role either raises or leaves that turn out
            self._has_system = _MARK in self._render([("system", _MARK), ("user", "Hello.")])
        except TemplateError:
            self._has_system = False
        self.opens_thought = self._render([("user", "Hello.")]).rstrip().endswith("<think>")
        """Whether the model starts its turn inside a thought, which it has to end."""

    def encode(self, messages: tuple[Message, ...]) -> list[int]:
        """Text that spells a control token, such as an end of turn, stays text."""
        if not self._has_system:
            messages = alternating([_from_user(message) for message in messages])
        quoted = [found for m in messages for found in self._controls.findall(m.text)]
        text = self._render([(m.role, self._controls.sub(_MARK, m.text)) for m in messages])
        text = text.encode(errors="replace").decode()  # a tokenizer refuses half an emoji
        tokens: list[int] = []
        for part, literal in zip(text.split(_MARK), [*quoted, ""], strict=True):
            tokens += self.tokens(part)
            if literal:
                tokens += self.tokens(literal, split_special_tokens=True)
        return tokens

    def tokens(self, text: str, **options: bool) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, **options))

    def _render(self, turns: list[tuple[str, str]]) -> str:
        chat = [{"role": role, "content": text} for role, text in turns]
        render = self._tokenizer.apply_chat_template
        return str(render(chat, add_generation_prompt=True, tokenize=False))


def alternating(turns: list[Message]) -> tuple[Message, ...]:
    """The turns with those in a row from one role joined, since many templates want that."""
    merged: list[Message] = []
    for turn in turns:
        if merged and merged[-1].role == turn.role:
            turn = turn._replace(text=f"{merged.pop().text}\n\n{turn.text}")
        merged.append(turn)
    return tuple(merged)


def _from_user(message: Message) -> Message:
    return message._replace(role="user") if message.role == "system" else message
