"""Attention over many requests that are packed end to end.

The rest of a model treats tokens one by one, so it can take any mixture of prompts and replies in
one pass, with no padding. Only attention has to know where each request begins.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from swarmlang.models.local.kv_cache import Past, Run, joined

ENOUGH_TOKENS = 80
"""With this many new tokens in a group, reading the stem is a small part of the work."""


class Group:
    """Requests that attend together, so that the long prefix which they share is read only once."""

    def __init__(self, stem: list[Run]) -> None:
        self._stem = stem
        self.members: list[tuple[Past, list[int]]] = []
        """Each with the tokens that it feeds in this pass."""
        self._runs, self._tails = stem[:], list[int]()
        self._mask: torch.Tensor | None = None

    @property
    def is_full(self) -> bool:
        """Every member pays to ignore the tails of the others, so they stay shorter than the
        stem. Prompts, which feed many tokens each, gain nothing from a large group.
        """
        if sum(len(tokens) for _, tokens in self.members) >= ENOUGH_TOKENS:
            return True
        return sum(self._tails) >= sum(run.size for run in self._stem)

    def add(self, past: Past, tokens: list[int]) -> None:
        tail = [
            *past.borrowed[len(self._stem) :],
            Run(past.own.layers, past.own.size + len(tokens)),
        ]
        self.members.append((past, tokens))
        self._runs += tail
        self._tails.append(sum(run.size for run in tail))

    def attend(self, layer: int, query: torch.Tensor, scale: float | None) -> torch.Tensor:
        keys, values = joined(self._runs, layer)
        _, heads, count, size = query.shape
        if self._mask is None and count > 1:
            self._mask = self._hidden(keys).repeat(heads // keys.shape[1], 1)
        # Heads that share keys stand in for a longer run of tokens, so the keys are not repeated.
        query = query.reshape(1, keys.shape[1], -1, size)
        seen = scaled_dot_product_attention(query, keys, values, self._mask, scale=scale)
        return seen.reshape(1, heads, count, -1)

    def _hidden(self, keys: torch.Tensor) -> torch.Tensor:
        """A new token sees the stem, and its own request's tokens up to itself."""
        blocks, start = [], keys.shape[2] - sum(self._tails)
        stem = start
        for (_, tokens), tail in zip(self.members, self._tails, strict=True):
            block = keys.new_full((len(tokens), keys.shape[2]), -torch.inf)
            blocks.append(block.triu(start + tail - len(tokens) + 1))
            blocks[-1][:, stem:start] = -torch.inf
            start += tail
        return torch.cat(blocks)


def grouped(feeding: Iterable[tuple[Past, list[int]]]) -> list[Group]:
    """A request's stem is what it borrows, up to the end of the longest run."""
    groups: list[Group] = []
    latest: dict[object, Group] = {}
    for past, tokens in feeding:
        sizes = [run.size for run in past.borrowed]
        stem = past.borrowed[: sizes.index(max(sizes)) + 1] if sizes else []
        key = tuple((id(run.layers), run.size) for run in stem)
        if key not in latest or latest[key].is_full:
            latest[key] = Group(stem)
            groups.append(latest[key])
        latest[key].add(past, tokens)
    return groups


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    groups: list[Group],
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function for `transformers`. Tensors are (1, heads, tokens, size of a head)."""
    outputs, end = [], 0
    for group in groups:
        first = end
        for past, tokens in group.members:
            start, end = end, end + len(tokens)
            past.write(module.layer_idx, key[:, :, start:end], value[:, :, start:end])
        outputs.append(group.attend(module.layer_idx, query[:, :, first:end], scaling))
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None
