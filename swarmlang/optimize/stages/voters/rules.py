"""Voting rules, and what they would score and cost on a table of answers."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from swarmlang.optimize.stages.voters.table import (
    CHARGE,
    RANK,
    SECONDS,
    Answers,
    Floats,
    Ints,
    Table,
)
from swarmlang.simulate.compiled import compiled

NEVER = 2.0
"""A lead that no answer can have, so that the next voter is asked in the same wave."""


class Rule(NamedTuple):
    """Whom to ask, in order. After each, it stops if an answer leads by that share of the weight.

    A plain majority is the rule that never stops early, with equal weights.
    """

    voters: tuple[int, ...]
    leads: tuple[float, ...]
    steepness: float = 0.0
    """How fast a voter's weight grows with its log odds of a good answer."""
    by_confidence: bool = False

    @classmethod
    def majority(cls, *voters: int) -> "Rule":
        return cls(tuple(sorted(voters)), (NEVER,) * len(voters))


class Estimate(NamedTuple):
    """What a rule is expected to score and cost for one row."""

    rule: Rule
    score: float
    costs: Floats
    cost_errors: Floats
    """The standard error of each kind of cost."""

    @property
    def cost(self) -> float:
        return float(self.costs[RANK])


class Played(NamedTuple):
    scores: Floats
    asked: Ints
    """How many voters each row needed."""
    sums: Floats
    """Of each kind of cost over the real rows, and of its square."""


class Replay:
    """Plays rules on complete answers, which costs nothing."""

    def __init__(self, table: Table, completed: Answers, simulated: Answers) -> None:
        """Scores come from the rows of both kinds, and costs from the `completed` ones."""
        self.table, self.rows, self.real_rows = table, len(table.bought), len(completed.answer)
        # Voter by voter, since most rows reach only the first few.
        self._answer, self._score, self._confidence = (
            np.ascontiguousarray(np.concatenate(parts).swapaxes(0, 1))
            for parts in zip(completed[:3], simulated[:3], strict=True)
        )
        self._cost = np.ascontiguousarray(completed.cost.swapaxes(0, 1))
        self._sure = np.ones_like(self._confidence)
        self.has_confidence = bool((self._confidence < 1).any())
        self.skill: Floats = logit(np.clip(self._score.mean(axis=1), 0.02, 0.98))
        self._usual = completed.cost.mean(axis=0)
        self.prices: Floats = self._usual[:, RANK]

    def weights(self, rule: Rule) -> Floats:
        skill = self.skill[list(rule.voters)]
        weights: Floats = np.exp(rule.steepness * (skill - skill.max()))
        return np.maximum(0.01, weights.round(2))

    def play(self, rule: Rule) -> Played:
        confidence = self._confidence if rule.by_confidence else self._sure
        cells = (self._answer, self._score, confidence, self._cost)
        steps = (np.array(rule.voters), self.weights(rule), np.array(rule.leads))
        return Played(*_play(*cells, *steps))

    def estimate(self, rule: Rule) -> Estimate:
        played = self.play(rule)
        mean, square = played.sums / self.real_rows
        errors = np.sqrt(np.maximum(0, square - mean**2) / self.rows)
        # A last wave that is dear and rare is easily seen too seldom, so one more row reaches it.
        unspent = self._usual[list(rule.voters)].sum(axis=0) - mean
        errors[:SECONDS] += np.maximum(0, unspent[:SECONDS]).round(12) / self.rows
        score = round(played.scores.mean() - mean[CHARGE], 9)
        return Estimate(rule, score, mean + self.table.shared_cost, errors)

    def error(self, rule: Rule, other: Rule | None) -> float:
        """The standard error of a rule's lead over another, or else of its own score."""
        lead = self.play(rule).scores - (self.play(other).scores if other else 0)
        return float(lead.std() / np.sqrt(self.rows))

    def reached(self, rule: Rule) -> Floats:
        """For each row of the table and each voter of the rule, the chance that it is asked."""
        asked = self.play(rule).asked[: self.real_rows].reshape(-1, self.rows, 1)
        chance: Floats = (asked > np.arange(len(rule.voters))).mean(axis=0)
        return chance

    def simplified(self, rule: Rule) -> Rule:
        """The rule with the fewest waves and the roundest leads that stops on the same rows."""
        asked = self.play(rule).asked
        for turn, lead in enumerate(rule.leads):
            for rounder in (NEVER, 1.0, round(lead, 1), round(lead, 2)):
                plainer = rule._replace(
                    leads=(*rule.leads[:turn], rounder, *rule.leads[turn + 1 :])
                )
                if np.array_equal(self.play(plainer).asked, asked):
                    rule = plainer
                    break
        return rule


@compiled
def _play(
    answer: Ints,
    score: Floats,
    confidence: Floats,
    cost: Floats,
    voters: Ints,
    weights: Floats,
    leads: Floats,
) -> tuple[Floats, Ints, Floats]:
    """Does what `decide.Cascade` does, on each row. A tie scores the mean of the tied answers."""
    rows, size = answer.shape[1], len(voters)
    scores, asked, sums = np.empty(rows), np.empty(rows, np.int64), np.zeros((2, SECONDS + 1))
    heard, votes, values = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for row in range(rows):
        camps, total, top, second, turn = 0, 0.0, 0.0, 0.0, 0
        while turn < size:
            voter = voters[turn]
            total += weights[turn]
            if answer[voter, row] >= 0:
                camp = 0
                while camp < camps and heard[camp] != answer[voter, row]:
                    camp += 1
                if camp == camps:
                    heard[camp], votes[camp] = answer[voter, row], 0.0
                    values[camp], camps = score[voter, row], camps + 1
                was_top = votes[camp] == top
                votes[camp] += weights[turn] * confidence[voter, row]
                if votes[camp] > top:
                    top, second = votes[camp], second if was_top else top
                else:
                    second = max(second, votes[camp])
            turn += 1
            if camps and top - second >= leads[turn - 1] * total - 1e-9:
                break
        value, tied = 0.0, 0
        for camp in range(camps):
            if votes[camp] >= top - 1e-9:
                value, tied = value + values[camp], tied + 1
        scores[row], asked[row] = value / tied if tied else score[voter, row], turn
        for kind in range(SECONDS + 1 if row < cost.shape[1] else 0):
            amount = wave = 0.0
            for step in range(turn):
                wave = max(wave, cost[voters[step], row, kind])
                # The voters of one wave take their time together.
                if kind != SECONDS or leads[step] <= 1 or step == turn - 1:
                    amount, wave = amount + wave, 0.0
            sums[0, kind] += amount
            sums[1, kind] += amount * amount
    return scores, asked, sums
