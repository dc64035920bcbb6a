"""The distribution over graphs: a logit per potential edge, learned with Adam."""

import numpy as np
import torch

from swarmlang.optimize.space import EdgeSpace, Floats

_SUREST_PRIOR = 1e-4


class EdgePolicy(torch.nn.Module):
    """With an `offset_lr`, a logit also has terms shared by its source, its target and all edges.

    Those let one edge's evidence move its neighbours: an agent that misleads one listener
    probably misleads the rest. Edges into the output share none, and have their own rate.
    """

    def __init__(
        self,
        space: EdgeSpace,
        prior: Floats,
        *,
        lr: float,
        momentum: float,
        output_lr: float | None = None,
        offset_lr: float = 0,
    ) -> None:
        super().__init__()
        into_output = torch.from_numpy(space.into_output)
        self._start = torch.logit(torch.from_numpy(prior.astype(np.float32)), _SUREST_PRIOR)
        self._source, self._target = torch.from_numpy(space.source), torch.from_numpy(space.target)
        self._shares = (~into_output).float()
        # Adam's steps don't depend on a gradient's scale, so scaling a weight scales its rate.
        self._rate = torch.where(into_output, (output_lr or lr) / lr, 1.0)
        self.weights = torch.nn.Parameter(torch.zeros(len(space)))
        self.offsets = torch.nn.Parameter(torch.zeros(2 * space.nodes + 1)) if offset_lr else None
        groups = [{"params": [self.weights], "lr": lr}]
        groups += [] if self.offsets is None else [{"params": [self.offsets], "lr": offset_lr}]
        self._adam = torch.optim.Adam(groups, betas=(momentum, 0.999), maximize=True)

    def forward(self) -> torch.Tensor:
        logits = self._start + self._rate * self.weights
        if self.offsets is None:
            return logits
        by_source, by_target = self.offsets[1:].chunk(2)
        shared = by_source.index_select(0, self._source) + by_target.index_select(0, self._target)
        return logits + self._shares * (shared + self.offsets[0])

    def probabilities(self) -> Floats:
        with torch.no_grad():
            return self.forward().sigmoid().numpy()

    def ascend(self, gradient: Floats) -> None:
        """One step along an estimate of the score's gradient with respect to the logits."""
        self._adam.zero_grad()
        self.forward().backward(torch.from_numpy(gradient.astype(np.float32)))
        self._adam.step()
