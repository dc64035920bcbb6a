"""The keys and values of a local request: its own, behind those that it shares with others."""

from typing import NamedTuple

import torch

_SPARE_TOKENS = 16


class Run(NamedTuple):
    """The first `size` tokens of a request's own store."""

    layers: dict[int, list[torch.Tensor]]
    """Each layer's keys and values, as (1, heads, tokens, size of a head)."""
    size: int


def joined(runs: list[Run], layer: int) -> list[torch.Tensor]:
    """The keys and the values of some runs, end to end."""
    parts = [[run.layers[layer][i][:, :, : run.size] for run in runs] for i in (0, 1)]
    return [torch.cat(pieces, dim=2) if len(runs) > 1 else pieces[0] for pieces in parts]


class Past:
    """A store is only ever added to, so other requests may go on using the start of it."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.borrowed: list[Run] = []
        self.own = Run({}, 0)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for parts in self.own.layers.values() for part in parts)

    def start_as(self, other: "Past", count: int) -> None:
        """Shares the first `count` tokens of another request, which are the same as its own."""
        self.tokens = other.tokens[:count]
        for layers, size in [*other.borrowed, other.own]:
            if count > 0 and size:
                self.borrowed.append(Run(layers, min(size, count)))
            count -= size

    def write(self, layer: int, *new: torch.Tensor) -> None:
        """Adds the keys and values of new tokens to one layer."""
        layers, known = self.own
        total = known + new[0].shape[2]
        parts = layers.get(layer) or [part[:, :, :0] for part in new]
        if parts[0].shape[2] < total:
            size = total + max(_SPARE_TOKENS, total // 4)
            grown = [part.new_empty(1, part.shape[1], size, part.shape[3]) for part in parts]
            for part, old in zip(grown, parts, strict=True):
                part[:, :, :known] = old[:, :, :known]
            parts = layers[layer] = grown
        for part, added in zip(parts, new, strict=True):
            part[:, :, known:total] = added

    def commit(self, tokens: list[int]) -> None:
        """Ends a pass in which these tokens were written to every layer."""
        self.tokens += tokens
        self.own = Run(self.own.layers, self.own.size + len(tokens))
        # Joining costs a copy in every pass. Once most tokens are its own, a last copy is cheaper.
        if self.borrowed and 2 * self.own.size > len(self.tokens):
            runs, self.borrowed = [*self.borrowed, self.own], []
            self.own = Run({at: joined(runs, at) for at in self.own.layers}, len(self.tokens))
