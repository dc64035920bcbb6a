"""The distribution over graphs: a logit per potential edge, learned with Adam."""

import numpy as np
import torch

from swarmlang.optimize.space import Floats

SUREST_PRIOR = 1e-4


class EdgePolicy(torch.nn.Module):
    def __init__(self, start: Floats, lr: Floats | float, momentum: float) -> None:
        """`start` holds the first probabilities. `lr` is one rate, or one for each edge."""
        super().__init__()
        self._start = torch.logit(torch.as_tensor(start, dtype=torch.float32), SUREST_PRIOR)
        # Adam's steps don't depend on a gradient's scale, so scaling a weight sets its rate.
        self._rate = torch.as_tensor(lr, dtype=torch.float32)
        self.weights = torch.nn.Parameter(torch.zeros(len(start)))
        self._adam = torch.optim.Adam([self.weights], 1.0, (momentum, 0.999), maximize=True)

    def forward(self) -> torch.Tensor:
        return self._start + self._rate * self.weights

    def probabilities(self) -> Floats:
        with torch.no_grad():
            return self.forward().sigmoid().numpy()

    def ascend(self, gradient: Floats) -> None:
        """One step along an estimate of the score's gradient with respect to the logits."""
        self._adam.zero_grad()
        self.forward().backward(torch.from_numpy(gradient.astype(np.float32)))
        self._adam.step()
