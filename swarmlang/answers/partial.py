"""Reads a text reply while it arrives, as `read_reply` will read it once it is whole."""

import re
from collections.abc import Sequence

from swarmlang.answers.patterns import deferred
from swarmlang.answers.replies import REASONING_TAG, closing_tag, opens_reasoning

_START_OF_TAG = deferred(r"[<\[]/?[a-zA-Z]{0,10}")
_END_OF_THOUGHT = "</think>"
_LONGEST_TAG = len("</scratchpad>")


class PartialText:
    """Leaves out the reasoning at a reply's start, and the spaces at both its ends.

    It can be wrong in one way: text may turn out to be a thought that the chat template opened.
    """

    def __init__(self, prompts: Sequence[str]) -> None:
        self._prompts, self._held = prompts, ""
        self._closing: re.Pattern[str] | None = None
        self._has_begun = self._is_in_doubt = False

    def feed(self, piece: str) -> str:
        """Takes the next piece of the reply, and returns what is now known to be more text."""
        if self._is_in_doubt:
            return ""
        self._held += piece
        if not (self._has_begun or self._skip_reasoning()):
            return ""
        text, found, _ = self._held.partition(_END_OF_THOUGHT)
        self._is_in_doubt = bool(found)
        if (start := text.rfind("<")) >= 0 and _END_OF_THOUGHT.startswith(text[start:]):
            text = text[:start]
        text = text.rstrip()
        self._held = self._held[len(text) :]
        return text

    def _skip_reasoning(self) -> bool:
        """Drops reasoning from what is held, and tells whether the text has begun."""
        while True:
            if self._closing:
                if not (end := self._closing.search(self._held)):
                    self._held = self._held[-_LONGEST_TAG:]
                    return False
                self._held, self._closing = self._held[end.end() :], None
            self._held = self._held.lstrip()
            tag = REASONING_TAG.match(self._held)
            if not (tag and opens_reasoning(tag, self._prompts)):
                self._has_begun = bool(self._held) and not _START_OF_TAG.fullmatch(self._held)
                return self._has_begun
            self._held, self._closing = self._held[tag.end() :], closing_tag(tag)
