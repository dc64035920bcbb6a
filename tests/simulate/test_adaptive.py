"""The post's adaptive swarm, and ours."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmlang.ir.simulation import Adaptive, Independent, Racing, Synthetic
from swarmlang.simulate.dags import ceilings
from swarmlang.simulate.entrants import entrants_of
from swarmlang.simulate.grow import grow
from swarmlang.simulate.result import GREAT
from swarmlang.simulate.tasks import stream
from tests.simulate.support import FREE, POST, one_run, shape, simulated

pytestmark = pytest.mark.slow


def busy(log, time):
    """The agents at work in each part."""
    return np.bincount(log["part"][(log["start"] <= time) & (time < log["end"])])


def test_halving_levels_are_the_posts():
    levels = [e.levels for e in entrants_of(Adaptive(agents=agents) for agents in (4, 16, 64))]
    assert levels[:2] == [(), (0.25, 0.6)]
    assert levels[2] == pytest.approx(np.linspace(0.25, 0.6, 4))


def test_a_halving_on_paper():
    # Two chains of three steps. The second passes the level at time 2.5, when the first is
    # halfway through a step; its agent moves over, and finds nothing to do beside the other.
    dags = grow(shape(steps=3, layers=3), 2, stream(0, "test"))
    dags.steps["cost"] = [1, 1, 1, 1, 1.5, 4]
    dags.steps["value"] = [0, 0.1, 0.9, 0, 0.3, 0.5]
    dags.median_cost[:] = 1, 1.5
    log = one_run(Adaptive(agents=2, keep=1), dags, FREE._replace(handoff=0.1))
    assert log["step"].tolist()[2:] == [1, 4, 5]
    assert log["end"].tolist() == pytest.approx([1, 1, 2, 2.5, 2.5 + 4 + 2 * 0.15])


def test_a_step_under_way_in_a_kept_part_starts_again():
    dags = grow(shape(steps=3, layers=3), 4, stream(0, "test"))
    dags.steps["cost"] = [1, 2, 1, 1, 1, 5, 1, 9, 9, 1, 9, 9]
    dags.steps["value"] = [0, 0.3, 0.4, 0, 0.2, 0.9, 0, 1, 1, 0, 1, 1]
    log = one_run(Adaptive(agents=4, keep=2), dags, FREE)
    assert log[["step", "start", "end"]].tolist()[-2:] == [(2, 3, 4), (5, 3, 8)]


def test_sixteen_agents_end_as_four_swarms_of_four():
    dags = grow(shape(), 16, stream(0, "test"))
    log = one_run(Adaptive(agents=16), dags, POST, scale=ceilings(dags).max())
    second = log["end"][np.argmax(log["best"] >= 0.6 * ceilings(dags).max())]
    assert sorted(busy(log, second))[-5:] == [0, 4, 4, 4, 4]
    assert (np.bincount(log["part"]) == dags.size).sum() == 4


def test_four_adaptive_agents_are_four_independent_ones():
    dags = grow(shape(steps=80), 4, stream(0, "test"))
    logs = [one_run(team, dags, POST) for team in (Adaptive(agents=4), Independent(parts=4))]
    assert logs[0].tolist() == logs[1].tolist()


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    kind=st.sampled_from([Adaptive, Racing]),
    agents=st.integers(1, 40),
    steps=st.integers(4, 60),
    seed=st.integers(0, 2**32),
)
def test_schedules_keep_to_the_budget_and_the_edges(kind, agents, steps, seed):
    dags = grow(shape(steps=steps, layers=4), agents, stream(seed, "test"))
    log = one_run(kind(agents=agents), dags, POST, seed, scale=max(0.1, ceilings(dags).max()))
    ends = dict(log[["step", "end"]].tolist())
    assert len(ends) == len(log)
    assert log["most_done"][-1] == steps
    for step, start in log[["step", "start"]].tolist():
        record = dags.steps[step]
        parents = dags.parents[record["parents_from"] : record["parents_to"]]
        assert all(ends[parent] <= start for parent in parents.tolist())
        assert busy(log, start).sum() <= agents


def test_racing_acts_the_same_whatever_the_scale_and_unit_of_values():
    dags = grow(shape(steps=200), 8, stream(0, "test"))
    whole = one_run(Racing(agents=8), dags, POST, scale=1e9)
    cut_short = one_run(Racing(agents=8), dags, POST, scale=0.01)
    dags.steps["value"] = 1024 * dags.steps["value"] - 7
    rescaled = one_run(Racing(agents=8), dags, POST, scale=1e9)
    assert rescaled["step"].tolist() == whole["step"].tolist()
    assert cut_short["step"].tolist() == whole["step"][: len(cut_short)].tolist()


def test_racing_cannot_see_steps_that_are_not_finished():
    dags = grow(shape(steps=200), 8, stream(0, "test"))
    early = one_run(Racing(agents=8), dags, POST, scale=1e9)["step"][:150].tolist()
    unseen = np.setdiff1d(np.arange(len(dags.steps)), early)
    dags.steps["value"][unseen] = stream(0, "other").normal(0, 50, len(unseen))
    assert one_run(Racing(agents=8), dags, POST, scale=1e9)["step"][:150].tolist() == early


def test_racing_gathers_on_a_rich_dag():
    dags = grow(shape(fertility=0), 16, stream(0, "test"))
    rich = dags.steps[5 * dags.size : 6 * dags.size]
    rich["value"] += 0.8 * rich["layer"]
    log = one_run(Racing(agents=16), dags, POST, scale=1e9)
    assert np.mean(log["part"][200:600] == 5) > 0.9


@pytest.mark.parametrize(
    ("agents", "tasks", "lead"),
    [
        (16, {}, 2),
        (64, {}, 2),
        (16, {"fertility": 0}, 1),
        (64, {"fertility": 0}, 1),
        (16, {"width": 8}, 1),
        (64, {"width": 128}, 1),
    ],
)
def test_racing_beats_the_posts_adaptive_swarm(agents, tasks, lead):
    teams = [Adaptive(agents=agents), Racing(agents=agents)]
    result = simulated(teams, tasks=Synthetic(**tasks), runs=512, seed=7)
    theirs, ours = (team.time_to[GREAT].value for team in result.teams)
    assert theirs > lead * ours
