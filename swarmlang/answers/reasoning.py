"""Separates the reasoning that a model writes between tags from its answer."""

import re
from collections.abc import Iterable

from swarmlang.semantics.coercion import MisfitError

TAG = re.compile(
    r"<(?P<closes>/?)(?:think|thinking|thoughts?|reasoning|scratchpad)>|\[(?P<ends>/?)THINK\]",
    re.IGNORECASE,
)
# Some chat templates open the thought themselves. A tag that is talked about is spaced or quoted.
_UNOPENED_END = re.compile(r"""(?<![ "'`(\[])</think>(?!["'`)\]])""")


def after_reasoning(text: str, prompts: Iterable[str] = ()) -> str:
    """The reply without the reasoning at its start. A tag that `prompts` ask for is left in."""
    start = 0
    while tag := TAG.match(text, start):
        is_wanted = tag[0] != "<think>" and any(tag[0] in prompt for prompt in prompts)
        if is_wanted or tag["closes"] or tag["ends"]:
            break
        start = end_of_block(text, tag)
    if not start and (end := _UNOPENED_END.search(text)):
        before = text[: end.start()]
        if "<think>" not in before and before.count("```") % 2 == 0:
            start = end.end()
    return text[start:].strip()


def without_reasoning(text: str) -> str:
    """Prose without any of its reasoning, wherever that stands."""
    parts, start = list[str](), 0
    while tag := TAG.search(text, start):
        if tag["closes"] or tag["ends"]:
            parts, start = [], tag.end()
        else:
            parts.append(text[start : tag.start()])
            start = end_of_block(text, tag)
    return "\n".join([*parts, text[start:]]).strip()


def end_of_block(text: str, tag: re.Match[str]) -> int:
    """Where the text goes on after the block that `tag` opens."""
    closing = re.compile(re.escape(f"{tag[0][0]}/{tag[0][1:]}") + r"\s*", re.IGNORECASE)
    if not (end := closing.search(text, tag.end())):
        raise MisfitError(f"the reply ends inside {tag[0]}")
    return end.end()
