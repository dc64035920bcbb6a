"""The post's figures, in bands wide enough for another draw of tasks."""

import pytest

from swarmlang.ir.simulation import Adaptive, Independent, Recursive, Solo, Standard, Synthetic
from swarmlang.simulate.result import ALL, GOOD, GREAT, HALF
from tests.simulate.family import family_statistics
from tests.simulate.support import ALIKE, simulated

pytestmark = pytest.mark.slow

SIZES = (4, 8, 16, 32, 64)


@pytest.fixture(scope="module")
def team():
    teams = [Solo(), Standard(agents=32), Standard(agents=64), Adaptive(agents=16)]
    teams += [Recursive(agents=agents) for agents in SIZES]
    teams += [Independent(parts=8, team=Recursive(agents=8)), Independent(parts=64)]
    return simulated([*teams, Adaptive(agents=64)], tasks=Synthetic(count=48), runs=1_024).team


def test_t1_is_the_slowest_solo_run(team):
    assert team("solo").time_to[ALL].value == pytest.approx(1)


def test_speedups_of_a_standard_swarm_of_64(team):
    assert team("standard@64").speedup[HALF].value == pytest.approx(33, rel=0.1)
    assert team("standard@64").speedup[GOOD].value == pytest.approx(16, rel=0.3)


def test_the_last_steps_come_little_sooner_past_32_agents(team):
    with_32, with_64 = (team(f"standard@{n}").time_to[ALL].value for n in (32, 64))
    assert (with_32, with_64) == pytest.approx((0.1, 0.1), rel=0.35)
    assert with_64 > 0.85 * with_32


@pytest.mark.parametrize("agents", SIZES)
def test_recursive_swarms_scale_almost_linearly(team, agents):
    assert 0.87 < team(f"recursive@{agents}").exponent.value < 0.94


def test_the_arena_at_64_agents(team):
    assert team("pass@8 recursive@8").time_to[GREAT].value == pytest.approx(0.13, rel=0.15)
    assert team("standard@64").time_to[GREAT].value is None
    assert team("standard@64").final_best == pytest.approx(0.83, abs=0.02)


def test_pass_at_64_comes_later_on_narrower_tasks():
    # 0.48 is quoted from the post, with no word of the width that its arena was set to.
    teams = [Independent(parts=64)]
    results = [simulated(teams, tasks=Synthetic(width=width)) for width in (8, 64)]
    narrow, wide = (result.teams[0].time_to[GREAT].value for result in results)
    assert narrow > 0.48 > 1.2 * wide


def test_the_adaptive_swarm_beats_the_best_fixed_team(team):
    fixed = team("pass@8 recursive@8").time_to[GREAT].value
    assert 0.6 * fixed < team("adaptive@64").time_to[GREAT].value < fixed


def test_the_generator():
    assert family_statistics(seed=0) == {
        "cross-layer edges": pytest.approx(0.18, abs=0.03),
        "steps with no child": pytest.approx(0.5, abs=0.05),
        "best score of a typical DAG": pytest.approx(0.83, abs=0.02),
        "DAGs that reach 0.95": pytest.approx(1 / 6, abs=0.06),
        "rank correlation at 0.08 T₁": pytest.approx(0.4, abs=0.1),
    }


def test_the_best_step_of_a_typical_dag_is_in_the_last_layer_but_one():
    result = simulated([Solo()], tasks=Synthetic(count=64, **ALIKE), runs=1)
    assert result.statistics.best_depth == 15 / 16
