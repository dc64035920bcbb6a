"""Keeps a local model's reply within its type, token by token."""

import json
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import torch

from swarmlang.ir.types import Type
from swarmlang.semantics.schema import ANSWER, as_asked, json_schema

# Wider than JSON: denied its comma, a model that means 70,000 would stop at 70.
_WHOLE = "-?([0-9]{1,3}(,[0-9]{3}){1,9}|[0-9]{1,30})"
_NUMBERS = {"int": _WHOLE, "float": _WHOLE + r"(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?"}
_WRAPPED = {kind: rf'\{{"{ANSWER}": {number}\}}' for kind, number in _NUMBERS.items()}


class Constraint(Protocol):
    done: bool

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        """The logits, with minus infinity for each token that may not come next."""

    def take(self, token: int) -> list[int]:
        """Accepts a token, and returns it with any that must follow, which need no pass of
        their own.
        """


class _Free:
    def __init__(self, ends: list[int]) -> None:
        self._ends, self.done = ends, False

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        return logits

    def take(self, token: int) -> list[int]:
        self.done = token in self._ends
        return [] if self.done else [token]


class _Options:
    """Walks the options' own tokens, and stops as soon as only one option is left."""

    def __init__(self, options: list[list[int]], end: int) -> None:
        self._left, self._end, self.done = [[*option, end] for option in options], end, False

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        allowed = list({option[0] for option in self._left})
        restricted = torch.full_like(logits, -torch.inf)
        restricted[allowed] = logits[allowed]
        if self._end in allowed:
            # One option is the start of another. Whatever doesn't go on to the longer one ends it.
            others = logits.clone()
            others[[token for token in allowed if token != self._end]] = -torch.inf
            restricted[self._end] = others.logsumexp(0)
        return restricted

    def take(self, token: int) -> list[int]:
        left = [option for option in self._left if option[0] == token]
        shared = common_length(left)
        self._left, self.done = [option[shared:] for option in left], shared == len(left[0])
        return [token for token in left[0][:shared] if token != self._end]


class _Numerals(NamedTuple):
    digits: frozenset[int]
    points: frozenset[int]


class _Grammar:
    def __init__(self, matcher: Any, ends: list[int], numerals: _Numerals) -> None:
        self._matcher, self._ends, self.done = matcher, ends, False
        self._numerals, self._after_digit = numerals, False

    def restrict(self, logits: torch.Tensor) -> torch.Tensor:
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        wanted = int(logits.argmax())
        if self._after_digit and wanted in self._numerals.points and not allowed[wanted]:
            # Denied its point, a model that means 18.00 would go on to write 1800.
            ended = allowed.index_fill(0, torch.tensor(list(self._numerals.digits)), 0)
            allowed = ended if ended.any() else allowed
        return logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)

    def take(self, token: int) -> list[int]:
        matcher = self._matcher
        matcher.consume_token(token)
        forced = [] if matcher.is_stopped() else matcher.compute_ff_tokens()
        matcher.consume_tokens(forced)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        self.done = matcher.is_stopped()
        self._after_digit = not forced and token in self._numerals.digits
        return [token for token in (token, *forced) if token not in self._ends]


class Constraints:
    """Makes the constraint for each reply of one model."""

    def __init__(self, tokenizer: Any, ends: list[int], vocabulary: int) -> None:
        self._tokenizer, self._ends, self._vocabulary = tokenizer, ends, vocabulary

    def new(self, type_: Type) -> Constraint:
        if type_.kind == "text":
            return _Free(self._ends)
        if type_.kind in ("enum", "bool"):
            words = list(type_.options or ("true", "false"))
            options = self._tokenizer(words, add_special_tokens=False, split_special_tokens=True)
            return _Options(options["input_ids"], self._ends[0])
        if type_.kind in _WRAPPED:
            from llguidance import LLMatcher

            return self._of_grammar(LLMatcher.grammar_from_regex(_WRAPPED[type_.kind]))
        return self.of_schema(json_schema(as_asked(type_, frozenset(["optional"]))))

    def of_schema(self, schema: dict[str, Any]) -> Constraint:
        from llguidance import LLMatcher

        # Fixed spacing lets the keys be filled in without the model, and rules out endless blanks.
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        layout["lenient"] = True  # an MCP server's schema may use keywords that can't be enforced
        text = json.dumps(schema)
        return self._of_grammar(LLMatcher.grammar_from_json_schema(text, layout))  # type: ignore[arg-type]

    def _of_grammar(self, grammar: str) -> Constraint:
        from llguidance import LLMatcher

        return _Grammar(LLMatcher(self._guide, grammar, log_level=0), self._ends, self._numerals)

    @cached_property
    def _numerals(self) -> _Numerals:
        tokens = self._tokenizer.get_vocab().items()
        return _Numerals(
            frozenset(token for text, token in tokens if text.isdecimal()),
            frozenset(token for text, token in tokens if text.startswith(".")),
        )

    @cached_property
    def _guide(self) -> Any:
        from llguidance.hf import from_tokenizer

        size = max(self._vocabulary, len(self._tokenizer))
        return from_tokenizer(self._tokenizer, n_vocab=size, eos_token=self._ends)


def common_length(sequences: list[list[int]]) -> int:
    """How many tokens all the sequences start with."""
    first, last = min(sequences), max(sequences)
    return next(
        (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
    )
