"""Finds the best rule at every cost, by changing good rules a little and keeping the better."""

import random
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from swarmlang.optimize.stages.voters.rules import NEVER, Estimate, Replay, Rule

_STEEPNESS = (0.0, 0.4, 1.0, 2.5)
"""From equal votes, to one in which the best voter that was asked decides."""


@dataclass
class ParetoSet:
    """The rules found so far that no cheaper one equals, from cheap to dear."""

    replay: Replay
    voters: int
    """How many of the table's columns a rule may ask."""
    cascades: bool
    """Without it, the rules are plain majorities."""
    handicap: float
    """The score that each voter must add to be in a rule, which keeps lucky extras out."""
    allows: Callable[[Estimate], bool] = lambda _: True
    points: list[Estimate] = field(default_factory=list)
    _tried: set[Rule] = field(default_factory=set)

    def evolve(self, known: Iterable[Rule], trials: int, rng: random.Random) -> "ParetoSet":
        """Starts from the `known` rules and some obvious ones, and then tries `trials` more."""
        for rule in (*self._obvious(), *known):
            self._try(rule)
        for _ in range(trials if self.points else 0):
            rule = rng.choice(self.points).rule
            for _ in range(rng.choice((1, 1, 2, 3))):
                rule = self._changed(rule, rng)
            self._try(rule)
        return self

    def _try(self, rule: Rule) -> None:
        if self.cascades and len(rule.voters) > 1:
            rule = rule._replace(leads=(*rule.leads[:-1], NEVER))
        else:
            rule = Rule.majority(*rule.voters)
        if rule in self._tried:
            return
        self._tried.add(rule)
        points, new = self.points, self.replay.estimate(rule)
        at, merit = bisect_right(points, new.cost, key=lambda point: point.cost), self._merit(new)
        if (not at or self._merit(points[at - 1]) < merit) and self.allows(new):
            points[at:] = [new, *(point for point in points[at:] if self._merit(point) > merit)]
            if at and points[at - 1].cost == new.cost:
                del points[at - 1]

    def _merit(self, point: Estimate) -> float:
        return point.score - self.handicap * len(point.rule.voters)

    def _obvious(self) -> Iterator[Rule]:
        """Each voter alone, and teams of those that are best for their price."""
        skill, prices = self.replay.skill[: self.voters], self.replay.prices[: self.voters]
        yield from map(Rule.majority, range(self.voters))
        for thrift in (0.0, 0.3, 0.6, 1.2):
            ranked = np.argsort(thrift * np.log(prices + 1e-12) - skill, kind="stable").tolist()
            for size in range(1, self.voters + 1):
                team = sorted(ranked[:size], key=lambda voter: prices[voter])
                yield Rule(tuple(team), (NEVER, *[0.6] * (size - 1)), 1.0)
                if size < 5 and (best := int(skill.argmax())) not in team:
                    unanimous = (*[NEVER] * (size - 1), 1.0, NEVER)
                    yield Rule((*team, best), unanimous, _STEEPNESS[-1])
                    if self.replay.has_confidence:
                        yield Rule((*team, best), (0.9,) * (size + 1), _STEEPNESS[-1], True)

    def _changed(self, rule: Rule, rng: random.Random) -> Rule:
        steps = list(zip(rule.voters, rule.leads, strict=True))
        at, voter = rng.randrange(len(steps)), rng.randrange(self.voters)
        # Confidences crowd near 1, so leads are tried there too.
        lead = rng.choice((NEVER, 1.0, round(rng.random(), 2), round(1 - 0.005 ** rng.random(), 3)))
        match rng.randrange(6 + self.replay.has_confidence if self.cascades else 3):
            case 0:  # add a voter, or move it
                steps = [step for step in steps if step[0] != voter]
                at = rng.randint(0, len(steps))
                if at and at == len(steps):
                    steps[-1] = (steps[-1][0], lead)
                steps.insert(at, (voter, lead))
            case 1 if len(steps) > 1:
                del steps[at]
            case 1 | 2:  # replace a voter, or swap two
                swap = {steps[at][0]: voter, voter: steps[at][0]}
                steps = [(swap.get(asked, asked), then) for asked, then in steps]
            case 3 | 4:
                steps[at] = (steps[at][0], lead)
            case 5:
                rule = rule._replace(steepness=rng.choice(_STEEPNESS))
            case _:
                rule = rule._replace(by_confidence=not rule.by_confidence)
        voters, leads = zip(*steps, strict=True)
        return rule._replace(voters=voters, leads=leads)
