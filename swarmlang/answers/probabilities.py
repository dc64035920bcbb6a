"""Reads a model's probability for each option of an enum from the tokens that it passed over."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from swarmlang.answers.confidence import value_spans
from swarmlang.answers.replies import read_reply
from swarmlang.ir.types import Type

RIVALS = 20
"""How many tokens are read at each place. It is the most that OpenAI gives."""


class Token(NamedTuple):
    text: str
    logprob: float
    rivals: Sequence[tuple[str, float]]
    """The likeliest tokens at its place, with their log probabilities."""


def probabilities_in(tokens: Iterable[Token], text: str, type_: Type) -> dict[str, float] | None:
    """Returns each option's probability, or None where the tokens don't spell one of them.

    A token that was passed over counts for the options that it would have begun, in equal shares.

    >>> from swarmlang.ir.types import Type
    >>> rivals = [("re", math.log(0.5)), ("pay", math.log(0.25)), ("Sure", math.log(0.25))]
    >>> tokens = [Token("re", math.log(0.5), rivals), Token("turn", 0.0, [])]
    >>> probabilities_in(tokens, "return", Type(kind="enum", options=("payment", "return")))
    {'payment': 0.333333, 'return': 0.666667}
    """
    if type_.kind != "enum" or not (spans := value_spans(text, type_)):
        return None
    (start, end), given = spans[0], read_reply(text, type_)
    found: dict[str, float] = defaultdict(float)
    spelled, reached = "", 1.0
    for token in tokens:
        if start < len(spelled) + len(token.text) and len(spelled) <= end:
            for rival, logprob in token.rivals:
                if rival != token.text and logprob > -math.inf:
                    begun = _begun_by(spelled[start:] + rival, type_.options)
                    for option in begun:
                        found[option] += reached * math.exp(logprob) / len(begun)
            reached *= math.exp(token.logprob)
        spelled += token.text
    found[given] += reached
    if not spelled.startswith(text[:end]) or not (total := sum(found.values())):
        return None
    return {option: round(share / total, 6) for option, share in found.items()}


def _begun_by(spelled: str, options: Sequence[str]) -> list[str]:
    """The options that start with this text, or else those that it spells and then ends."""
    if not (spelled := spelled.lstrip(" \n\"':*`").casefold()):
        return []
    return [option for option in options if option.casefold().startswith(spelled)] or [
        option
        for option in options
        if spelled.startswith(option.casefold()) and spelled[len(option.casefold())] in '"<.\n'
    ]


def likeliest(probabilities: Mapping[str, float], bias: Mapping[str, float]) -> tuple[str, float]:
    """Returns the likeliest option once `bias` is added to the log odds, and its probability."""
    odds = {name: share * math.exp(bias.get(name, 0)) for name, share in probabilities.items()}
    option = max(odds, key=odds.__getitem__)
    return option, odds[option] / sum(odds.values())
