"""Who won, and what to do about it, in plain words."""

import math
from collections.abc import Iterator

from swarmlang.simulate.entrants import SOLO, Entrant
from swarmlang.simulate.result import ALL, GOOD, GREAT, Goal
from swarmlang.simulate.summary import Summary

_NEARLY = 1.1
_MOST_NAMED = 3


def decide(summary: Summary) -> tuple[Entrant, Goal]:
    """The post's rule: first to 0.95, or else first to 0.8. Failing both, first to finish."""
    goal = next(goal for goal in (GREAT, GOOD, ALL) if _ranking(summary, goal))
    return _ranking(summary, goal)[0], goal


def recommend(summary: Summary) -> tuple[str, ...]:
    """A paragraph for each kind of work: finding one best result, and finishing every step."""
    _, goal = decide(summary)
    paragraphs = []
    if summary.experiment.tasks.valued:
        sentences = [*_advice(summary, goal, "For the best result")] if goal != ALL else []
        paragraphs.append(" ".join([*sentences, *_ceiling(summary)]))
    paragraphs.append(" ".join(_advice(summary, ALL, "To finish every step")))
    return tuple(paragraph for paragraph in paragraphs if paragraph)


def _time(summary: Summary, entrant: Entrant, goal: Goal) -> float:
    return float(summary.times[entrant][goal][0])


def _ranking(summary: Summary, goal: Goal) -> list[Entrant]:
    """Those that reach the goal, soonest first; a tie goes to the smaller team."""
    reached = [e for e in summary.experiment.listed if _time(summary, e, goal) < math.inf]
    if goal == ALL:
        # Parts don't share the steps of one task, so they are no way to finish it.
        reached = [entrant for entrant in reached if entrant.parts == 1] or reached
    return sorted(reached, key=lambda e: (float(f"{_time(summary, e, goal):.9g}"), e.agents))


def _advice(summary: Summary, goal: Goal, aim: str) -> Iterator[str]:
    first, *others = _ranking(summary, goal)
    time = _time(summary, first, goal)
    speedup = summary.lead(first, SOLO, goal).value
    versus = ""
    if speedup is not None and first != SOLO:
        versus = f", {speedup:.1f}× as fast as one agent"
        if speedup < 1:
            versus = ", but one agent alone is faster"
    deed = "finishes" if goal == ALL else f"reaches {goal}"
    yield f"{aim}, use {first.name}: it {deed} at {time:.3g} T₁{versus}."
    smaller = [
        other
        for other in others
        if other.agents < first.agents and _time(summary, other, goal) <= _NEARLY * time
    ]
    if smaller:
        thrifty = min(smaller, key=lambda entrant: entrant.agents)
        yield (
            f"{thrifty.name} comes within {_NEARLY - 1:.0%} of that with "
            f"{thrifty.agents:,} of the {first.agents:,} agents."
        )
    elif close := [other.name for other in others if _too_close(summary, first, other, goal)]:
        yield f"These runs can't tell it from {' or '.join(close[:_MOST_NAMED])}."


def _too_close(summary: Summary, first: Entrant, other: Entrant, goal: Goal) -> bool:
    interval = summary.lead(first, other, goal).interval
    return interval is not None and interval[0] is not None and interval[0] <= 1


def _ceiling(summary: Summary) -> Iterator[str]:
    """Why single swarms fall short on generated tasks."""
    if _time(summary, SOLO, GREAT) < math.inf:
        return
    final = summary.team(SOLO).final_best
    yield f"A single swarm of any size levels off near {final:.2f}, the best that one DAG holds."
    if all(entrant.parts == 1 for entrant in summary.experiment.listed):
        yield "To go higher, try independent parts: add arena(n) or racing(n) to the teams."
