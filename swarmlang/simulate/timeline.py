"""One run, agent by agent."""

from swarmlang.simulate.entrants import Entrant
from swarmlang.simulate.experiment import Experiment
from swarmlang.simulate.result import Stint, Timeline

_MOST_SEATS = 128
_MOST_STEPS = 50_000


def trace(experiment: Experiment, entrant: Entrant) -> Timeline:
    dags, runs = experiment.sample_run(entrant)
    log, clock = runs.last_log, experiment.units[0].clock
    shown = log[log["seat"] < _MOST_SEATS][:_MOST_STEPS]
    layers = dags.steps["layer"][shown["step"]].tolist()
    entries = shown[["seat", "agent", "part", "start", "end"]].tolist()
    stints = tuple(
        Stint(seat, agent, part, layer, start * clock, end * clock)
        for (seat, agent, part, start, end), layer in zip(entries, layers, strict=True)
    )
    return Timeline(entrant.name, stints, len(log))
