"""The distribution over graphs: a logit per potential edge, learned with Adam."""

import numpy as np
import torch
from torch.optim.adam import adam

from swarmlang.optimize.edge_space import Floats

SUREST_PRIOR = 1e-4


class EdgePolicy(torch.nn.Module):
    def __init__(self, start: Floats, lr: Floats | float, momentum: float) -> None:
        """`start` holds the first probabilities. `lr` is one rate, or one for each edge."""
        super().__init__()
        self._start = torch.logit(torch.as_tensor(start, dtype=torch.float32), SUREST_PRIOR)
        # Adam's steps don't depend on a gradient's scale, so scaling a weight sets its rate.
        self._rate = torch.as_tensor(lr, dtype=torch.float32)
        self.weights = torch.nn.Parameter(torch.zeros(len(start)))
        self._momentum = momentum
        self._mean, self._square = torch.zeros(2, len(start))
        self._steps = torch.tensor(0.0)

    def forward(self) -> torch.Tensor:
        return self._start + self._rate * self.weights

    def probabilities(self) -> Floats:
        with torch.no_grad():
            return self.forward().sigmoid().numpy()

    def ascend(self, gradient: Floats) -> None:
        """One step along an estimate of the score's gradient with respect to the logits."""
        [slope] = torch.autograd.grad(
            self.forward(), self.weights, torch.from_numpy(gradient.astype(np.float32))
        )
        # The class `Adam` would import torch's compiler, which takes longer than most jobs' steps.
        with torch.no_grad():
            adam(
                [self.weights],
                [slope],
                [self._mean],
                [self._square],
                [],
                [self._steps],
                amsgrad=False,
                beta1=self._momentum,
                beta2=0.999,
                lr=1.0,
                weight_decay=0.0,
                eps=1e-8,
                maximize=True,
            )
