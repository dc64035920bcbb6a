"""The rules that real teams follow give the same schedules as the simulator's compiled ones."""

import math

import pytest

from swarmlang.ir.simulation import Adaptive, Racing, Recursive, Standard
from swarmlang.simulate import replications
from swarmlang.simulate.entrants import entrants_of
from swarmlang.simulate.grow import grow
from swarmlang.simulate.policies import Step, coordinator_for, replay
from swarmlang.simulate.tasks import stream
from tests.simulate.support import FREE, one_run, plain, shape

pytestmark = pytest.mark.slow


def both_schedules(team, seed, scale=1.0, **settings):
    """When each step ends by either rules. Where a rule leaves a choice to chance, ours makes the
    one that the simulator made, and so can follow it only if that was among the choices.
    """
    (entrant,) = entrants_of([team])
    dags = grow(shape(**settings), entrant.parts, rng := stream(seed, "dags"))
    dags.steps["cost"] *= rng.lognormal(0, 0.5, len(dags.steps))  # so that no two end together
    log = one_run(team, dags, FREE, seed, scale)
    theirs = {divmod(int(entry["step"]), dags.size): entry for entry in log}
    taken = sorted(theirs, key=lambda step: (theirs[step]["start"], theirs[step]["agent"]))
    ranks, steps = {step: rank for rank, step in enumerate(taken)}, {}
    for part in range(entrant.parts):
        dag = plain(dags, part)
        for number, parents in enumerate(dag.parents):
            rank = ranks.get((part, number), len(ranks) + len(steps))
            step = Step(part, str(number), list(map(str, parents)), dag.value[number], rank=rank)
            steps[step] = dag.cost[number]
    levels = [scale * level for level in entrant.levels]
    coordinator = coordinator_for(entrant.kind, entrant.agents, entrant.parts, levels=levels)
    ours = replay(coordinator, steps, steps.get)
    return (
        [((timed.step.part, int(timed.step.id)), timed.end) for timed in ours],
        [(step, pytest.approx(entry["end"])) for step, entry in theirs.items()],
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "team",
    [
        *(Standard(agents=n) for n in (1, 3, 16)),
        Recursive(agents=8),
        Adaptive(agents=4),  # which never halves, and so is `independent(4)`
        Racing(agents=6),
    ],
    ids=str,
)
def test_every_step_ends_when_it_does_in_the_simulator(team, seed, monkeypatch):
    # With no value that is high enough, a race goes on to its last step.
    monkeypatch.setattr(replications, "ceilings", lambda dags: dags.median_cost + math.inf)
    ours, theirs = both_schedules(team, seed, scale=1e9, steps=120, layers=8)
    assert len(theirs) >= 120 and ours == theirs


@pytest.mark.parametrize("seed", range(5))
def test_an_adaptive_team_halves_when_the_simulator_s_does_and_keeps_the_same_parts(seed):
    """The simulator then starts the steps under way again, and a real team lets them finish."""
    team = Adaptive(agents=8, first_level=1, last_level=1)
    ours, theirs = both_schedules(team, seed, scale=5.0, steps=12, layers=12, merge=0, last_gain=1)
    ours_kept, kept = ({part for (part, step), _ in log if step == 11} for log in (ours, theirs))
    assert len(kept) == 4 and ours_kept == kept
    halved = max(index for index, ((part, _), _) in enumerate(theirs) if part not in kept)
    assert halved > 8 and ours[: halved + 1] == theirs[: halved + 1]
    assert len(ours) == len(theirs) + 4  # one in each part that was dropped


def test_independent_parts_share_the_agents_and_never_lend_them():
    steps = [Step(part, str(n), []) for part, size in enumerate([6, 1]) for n in range(size)]
    log = replay(coordinator_for("independent", 4, 2), steps, lambda step: 1)
    assert [timed.end for timed in log if timed.step.part == 0] == [1, 1, 2, 2, 3, 3]
