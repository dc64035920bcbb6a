"""The distribution over graphs: a logit per potential edge, learned with Adam."""

import numpy as np
import torch
from torch.optim.adam import adam

from swarmlang.optimize.edge_space import Floats


def logit(probabilities: Floats) -> torch.Tensor:
    """Returns the log-odds. Those of 0 and 1 are finite, so that evidence can still move them."""
    return torch.logit(torch.as_tensor(probabilities, dtype=torch.float32), eps=1e-4)


class EdgePolicy(torch.nn.Module):
    """Holds the chance of each edge, starting from the probabilities in `start`."""

    def __init__(self, start: Floats, lr: float, momentum: float) -> None:
        super().__init__()
        self.logits = torch.nn.Parameter(logit(start))
        self._lr, self._momentum = lr, momentum
        self._mean, self._square = torch.zeros(2, len(start))
        self._steps = torch.tensor(0.0)

    def forward(self) -> torch.Tensor:
        return self.logits.sigmoid()

    def probabilities(self) -> Floats:
        with torch.no_grad():
            return self.forward().numpy()

    def ascend(self, gradient: Floats) -> None:
        """Takes one step along an estimate of the score's gradient with respect to the logits."""
        # The class `Adam` would import torch's compiler, which takes longer than most jobs' steps.
        with torch.no_grad():
            adam(
                [self.logits],
                [torch.from_numpy(gradient.astype(np.float32))],
                [self._mean],
                [self._square],
                [],
                [self._steps],
                amsgrad=False,
                beta1=self._momentum,
                beta2=0.999,
                lr=self._lr,
                weight_decay=0.0,
                eps=1e-8,
                maximize=True,
            )
