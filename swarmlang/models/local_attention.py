"""Attention over many requests that are packed end to end, each with keys and values of its own.

The rest of a model treats tokens one by one, so it can take any mixture of prompts and replies in
one pass, with no padding. Only attention has to know where each request begins.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

_SPARE_TOKENS = 16

_Layers = dict[int, list[torch.Tensor]]
"""The keys and the values of each layer."""


class Past:
    """The keys and values of one request. They are only ever added to, so others may share them."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._borrowed: list[tuple[_Layers, int]] = []
        """Parts of other requests, and how many tokens of each, that come before its own."""
        self._own: _Layers = {}
        self._own_count = 0

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for parts in self._own.values() for part in parts)

    def start_as(self, other: "Past", count: int) -> None:
        """Shares the first `count` tokens of another request, which are the same as its own."""
        self.tokens = other.tokens[:count]
        for layers, size in [*other._borrowed, (other._own, other._own_count)]:
            if count > 0 and size:
                self._borrowed.append((layers, min(size, count)))
            count -= size

    def extend(self, layer: int, *new: torch.Tensor) -> list[torch.Tensor]:
        """Adds the keys and values of new tokens to one layer, and returns all that it holds."""
        known = self._own_count
        total = known + new[0].shape[2]
        parts = self._own.get(layer) or [part[:, :, :0] for part in new]
        if parts[0].shape[2] < total:
            size = total + max(_SPARE_TOKENS, total // 4)
            grown = [part.new_empty(1, part.shape[1], size, part.shape[3]) for part in parts]
            for part, old in zip(grown, parts, strict=True):
                part[:, :, :known] = old[:, :, :known]
            parts = self._own[layer] = grown
        for part, added in zip(parts, new, strict=True):
            part[:, :, known:total] = added
        return self._joined(layer, total)

    def commit(self, tokens: list[int]) -> None:
        """Ends a pass in which every layer was extended by these tokens."""
        self.tokens += tokens
        self._own_count += len(tokens)
        # Joining costs a copy in every pass. Once most tokens are its own, one last copy is
        # cheaper.
        if self._borrowed and 2 * self._own_count > len(self.tokens):
            self._own = {layer: self._joined(layer, self._own_count) for layer in self._own}
            self._borrowed, self._own_count = [], len(self.tokens)

    def _joined(self, layer: int, own_count: int) -> list[torch.Tensor]:
        if not self._borrowed:
            return [part[:, :, :own_count] for part in self._own[layer]]
        runs = [*self._borrowed, (self._own, own_count)]
        return [torch.cat([run[layer][i][:, :, :n] for run, n in runs], dim=2) for i in (0, 1)]


@dataclass
class Stretch:
    """One request's share of a pass."""

    past: Past
    tokens: list[int]
    _mask: torch.Tensor | None = None

    def mask(self, queries: torch.Tensor) -> torch.Tensor | None:
        """Hides later tokens from earlier ones. It is the same in every layer."""
        known, new = len(self.past.tokens), len(self.tokens)
        if self._mask is None and new > 1:
            hidden = queries.new_full((new, known + new), -torch.inf).triu(known + 1)
            self._mask = hidden.repeat(queries.shape[2] // new, 1)
        return self._mask


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    stretches: list[Stretch],
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function for `transformers`. Tensors are (1, heads, tokens, size of a head)."""
    sizes, heads = [len(stretch.tokens) for stretch in stretches], query.shape[1]
    pieces = (tensor.split(sizes, dim=2) for tensor in (query, key, value))
    outputs = []
    for stretch, queries, *new in zip(stretches, *pieces, strict=True):
        keys, values = stretch.past.extend(module.layer_idx, *new)
        # Heads that share keys stand in for a longer run of tokens, so the keys are read only once.
        queries = queries.reshape(1, keys.shape[1], -1, keys.shape[3])
        mask = stretch.mask(queries)
        seen = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling)
        outputs.append(seen.reshape(1, heads, len(stretch.tokens), -1))
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None
