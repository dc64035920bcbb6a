"""How one generated task differs from the next."""

import math
from typing import NamedTuple

from numpy.random import Generator

from swarmlang.ir.simulation import Synthetic

# The post's bounds on a drawn task. They widen in proportion when the user asks for more.
_STEP_BOUNDS = (10, 1_500)
_LAYER_BOUNDS = (3, 30)


class Shape(NamedTuple):
    """What all DAGs of one task share. The fields are those of `Synthetic`."""

    steps: int
    layers: int
    peak: float
    merge: float
    steepness: float
    layer_noise: float
    preference: float
    merge_exponent: float
    max_merge: int
    sibling: float
    reach_decay: float
    first_gain: float
    last_gain: float
    gain_noise: float
    fertility: float
    first_cost: float
    last_cost: float


def draw_shape(spec: Synthetic, rng: Generator) -> Shape:
    """One task, varied around the spec."""
    z = rng.standard_normal(4).tolist()
    usual = Synthetic()
    steps = _vary(spec.steps, spec.steps_spread * z[0], usual.steps, _STEP_BOUNDS)
    if spec.width is None:
        layers = _vary(spec.layers, spec.layers_spread * z[1], usual.layers, _LAYER_BOUNDS)
    else:
        layers = max(_LAYER_BOUNDS[0], round(steps / spec.width))
    drawn = {
        "steps": steps,
        "layers": min(layers, steps),
        "peak": min(1.0, max(0.0, spec.peak + spec.peak_spread * z[2])),
        "merge": min(1.0, spec.merge * math.exp(spec.merge_spread * z[3])),
    }
    return Shape(*(drawn.get(name, getattr(spec, name)) for name in Shape._fields))


def _vary(asked: int, exponent: float, usual: int, bounds: tuple[int, int]) -> int:
    lowest, highest = min(asked, bounds[0]), bounds[1] * max(1.0, asked / usual)
    return round(min(highest, max(lowest, asked * math.exp(exponent))))
