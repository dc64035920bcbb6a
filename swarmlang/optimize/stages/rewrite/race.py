"""Races each change against the best prompts so far, on as few rows as will tell."""

import math
from collections.abc import Mapping
from statistics import fmean

from swarmlang.data.examples import Example
from swarmlang.evaluate.statistics import Scale
from swarmlang.evaluate.summary import Scored
from swarmlang.optimize import goal
from swarmlang.optimize.selection import is_allowed
from swarmlang.optimize.study import Candidate, Study

BLOCK = 8
"""The rows that run together before the next decision."""
FEWEST_ROWS = 12
FIRST_ROWS = 48
"""The rows that a race starts with, unless the budget is tight."""
MOST_ROWS = 128
FEWEST_FAILURES = 6


def falls_short(score: float, scale: Scale) -> bool:
    """Whether a row's score is below the highest seen, or is no better than a failure."""
    return scale.relative(score) < 1 or score <= scale.on_failure


class Race:
    """The leader, and its runs on the rows that are in use. Those grow as gains get smaller."""

    def __init__(
        self, study: Study, leader: Candidate, rows: list[Example], rounds: int, length: int
    ) -> None:
        """A prompt that is `length` characters longer must gain the job's tolerance more."""
        self.leader, self._study, self._rows, self._length = leader, study, rows[:MOST_ROWS], length
        self._runs: list[Scored] = []
        self._first = max(FEWEST_ROWS, study.affordable_rows(leader, 2 * rounds, FIRST_ROWS))
        self.entered = 0
        """How many changes have been raced."""

    def can_go_on(self) -> bool:
        """Whether the budget could still pay for a win."""
        return self._affords(len(self._runs) or 2 * min(self._first, len(self._rows)))

    async def challenge(self, change: Mapping[str, Mapping[str, object]]) -> bool:
        """Makes the change to the leader, and keeps it if it wins."""
        study, rival = self._study, self.leader.tuned("rewrite", change)
        await self._find_failures()
        runs = await self._unless_behind(rival)
        if wins := bool(runs) and self._is_better(rival, runs):
            self.leader, self._runs = rival, runs
        self.entered += 1
        study.record("rewrite", self.entered, fmean(_scores(self._runs)))
        return wins

    async def _find_failures(self) -> None:
        """Runs the leader on more rows until it fails on a few, since only those can be won."""
        study = self._study
        if not self._runs:
            self._runs += (await study.measure(self.leader, self._rows[: self._first])).runs
        while sum(falls_short(s, study.scale) for s in _scores(self._runs)) < FEWEST_FAILURES:
            rows = self._rows[len(self._runs) :][:BLOCK]
            if not (rows and self._affords(len(self._runs) + 2 * BLOCK)):  # a rival runs them too
                return
            self._runs += (await study.measure(self.leader, rows)).runs

    async def _unless_behind(self, rival: Candidate) -> list[Scored]:
        """The rival's runs of the rows in use, or none if it was given up on the way.

        The leader's worst rows go first. A rival is given up if it mends none of the first block,
        or once the highest score on all the rest would not put it ahead.
        """
        study, old, new = self._study, _scores(self._runs), dict[int, Scored]()
        waiting = sorted(range(len(old)), key=lambda index: study.scale.relative(old[index]))
        while waiting:
            size = max(BLOCK, len(new))
            block, waiting = waiting[:size], waiting[size:]
            summary = await study.measure(rival, [self._rows[index] for index in block])
            new |= zip(block, summary.runs, strict=True)
            gains = [study.scale.share(run.score - old[index]) for index, run in new.items()]
            room = [1 - study.scale.relative(old[index]) for index in waiting]
            if max(gains) <= 0 or math.fsum(gains + room) <= 0:
                return []
        return [new[index] for index in range(len(old))]

    def _is_better(self, rival: Candidate, runs: list[Scored]) -> bool:
        """Whether it leads by more than the price of its length, and keeps to `subject_to`."""
        study, target = self._study, self._study.evaluator.target
        new, old = study.summarize(runs), study.summarize(self._runs)
        if is_allowed(old, target) and not is_allowed(new, target):
            return False
        longer = max(0, _characters(rival) - _characters(self.leader)) / self._length
        gain = study.scale.share(fmean(_scores(runs)) - fmean(_scores(self._runs)))
        return gain > longer * goal.tolerance(target, study.scale)

    def _affords(self, rows: int) -> bool:
        return self._study.affordable_rows(self.leader, 1, rows) >= rows


def _scores(runs: list[Scored]) -> list[float]:
    return [run.score for run in runs]


def _characters(candidate: Candidate) -> int:
    return sum(
        len(tuning.instruction or "") + sum(shown.characters for shown in tuning.demonstrations)
        for tuning in candidate.overlay.tunings.values()
    )
