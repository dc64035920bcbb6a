"""Decides which answers are worth buying.

The search is optimistic about what it has not seen. It fills the table's gaps with answers that
are as good as is plausible, finds the best rules at every cost, and buys the doubtful answers that
those rules rest on. It stops when they rest on none. The job's goal plays no part, so a job with
another goal finds all these answers in the cache.
"""

import math
import random
from collections.abc import Callable, Iterable

import numpy as np

from swarmlang.optimize.stages.voters.evolution import ParetoSet
from swarmlang.optimize.stages.voters.imputation import Imputer
from swarmlang.optimize.stages.voters.rules import Estimate, Replay, Rule
from swarmlang.optimize.stages.voters.table import Flags, Floats, Ints, Table

SCREENING_SHARE = 0.04
"""The cheapest voters, up to this share of the price of all, answer every row to show its ease."""
FIRST_ROWS = 10
"""How many hard rows every voter answers, and how many one may be asked in any round."""
FIRST_ANSWERS = 150
"""A small panel shares at least this many, since it can afford a longer look at each voter."""
GROWTH = 0.6
"""A voter may also be asked this share of the rows that it has answered already."""
OPTIMISM = 1.0
"""In standard errors of a voter's log odds."""
WORTH_BUYING = 0.05
"""The variance of its score from which an answer as dear as the best voter's is worth buying."""
SPOT_CHECKS = 16
"""How many of the easier rows a voter must answer before a rule may count on it for the others."""
WORTH_DOUBLING = 0.02
"""Past the best voter's cost, rules are checked while twice the cost may buy this much score."""
_SPACING = 1.3
"""The ratio between the costs of the rules that are checked."""
# For the rounds and for the final search: the rules tried for each voter, and each one's handicap.
_ROUND, _FINAL = (120, 0.003), (800, 0.0005)
_FEWEST_REPLAYED_ROWS = 1200
"""A small table is copied until it has this many rows, so that the guesses' luck averages out."""


class Search:
    """One search among the voters of one node. The caller buys what it asks for."""

    def __init__(self, voters: int, cascades: bool, seed: int) -> None:
        """The table may have more columns than `voters`. No rule asks the others."""
        self._voters, self._cascades = voters, cascades
        self._rng, self._changes = np.random.default_rng(seed), random.Random(seed)
        self._rules: list[Rule] = []
        self._doubt: Floats = np.zeros(0)
        self._contenders: list[int] = []
        self.simulates = True
        """Whether rules are also played on rows that are wholly made up."""

    def screening(self, table: Table) -> Flags:
        """The first cells to buy, once each voter's cost is known."""
        prices = table.mean_cost[: self._voters]
        order = np.argsort(prices, kind="stable")
        cheap = int((np.cumsum(prices[order]) <= SCREENING_SHARE * prices.sum()).sum())
        wanted = np.zeros_like(table.bought)
        wanted[:, order[: max(min(3, self._voters - 1), cheap)]] = True
        return wanted & ~table.bought

    def hard_rows(self, table: Table) -> Flags:
        """For each voter, a few rows on which it is hard to predict, and a few that the rest fail.

        Only those show whether a dear voter can do what the cheap ones can't.
        """
        rows = max(FIRST_ROWS, FIRST_ANSWERS // self._voters)
        chance, half = self._fit(table).chance, np.full(table.bought.shape[1], rows // 2)
        doubtful = _greatest(self._doubt, half)
        return doubtful | _greatest((1 - chance) * ~table.bought * ~doubtful, half)

    def next_round(self, table: Table) -> tuple[Flags, float]:
        """The doubtful cells that the best rules may rest on, and the best score that is hoped for.

        Where there are no such cells, the search is done.
        """
        replay = self._replay(table, 1, 1, OPTIMISM)
        best, points = self.best_single(replay), self._evolve(replay, *_ROUND).points
        singles = [Rule.majority(voter) for voter in self._contenders if voter < self._voters]
        rules = [best.rule, *_spaced(points, best.cost)]
        wanted = self.doubtful(replay, [*rules, *singles], GROWTH)
        return wanted | self._spot_checks(replay, rules), points[-1].score

    def doubtful(self, replay: Replay, rules: Iterable[Rule], growth: float) -> Flags:
        """The cells that these rules ask and that are worth their price, by the latest `replay`."""
        dearness = replay.prices / (replay.prices[self.best_single(replay).rule.voters[0]] or 1)
        doubt = self._doubt * _asked(replay, rules)
        doubt *= doubt > WORTH_BUYING * np.sqrt(np.minimum(1, dearness))
        return _greatest(doubt, np.maximum(FIRST_ROWS, growth * replay.table.bought.sum(axis=0)))

    def _spot_checks(self, replay: Replay, rules: Iterable[Rule]) -> Flags:
        """A few of the cells that these rules take for granted.

        A voter that does well on hard rows is expected to get the easy ones. One that is good at
        other rows than its peers does not, and no doubtful cell would show that.
        """
        bought = replay.table.bought
        ease = replay.table.cells.score @ (bought.sum(axis=0) == bought.sum(axis=0).max())
        easy = (ease >= np.median(ease))[:, None]
        granted = easy & ~bought & (_asked(replay, rules) > 0.5)
        missing = SPOT_CHECKS - (easy & bought).sum(axis=0)
        # The rows are in a random order, so the first are a fair sample.
        wanted: Flags = granted & (granted.cumsum(axis=0) <= missing)
        return wanted

    def final(self, table: Table) -> ParetoSet:
        """The best rules at every cost, with no optimism."""
        return self._evolve(self._replay(table, 1, 3, 0.0), *_FINAL)

    def within(self, found: ParetoSet, allows: Callable[[Estimate], bool]) -> ParetoSet:
        """The best rules among those that a limit allows."""
        allowed = ParetoSet(found.replay, self._voters, self._cascades, found.handicap, allows)
        return allowed.evolve(self._rules, _ROUND[0] * self._voters, self._changes)

    def singles(self, replay: Replay) -> list[Estimate]:
        return [replay.estimate(Rule.majority(voter)) for voter in range(self._voters)]

    def best_single(self, replay: Replay) -> Estimate:
        return max(self.singles(replay), key=lambda single: (single.score, -single.cost))

    def _fit(self, table: Table) -> Imputer:
        imputer = Imputer(table, self._rng)
        self._doubt = imputer.chance * (1 - imputer.chance) * ~table.bought
        self._contenders = imputer.contenders()
        return imputer

    def _replay(self, table: Table, real: int, simulated: int, optimism: float) -> Replay:
        imputer = self._fit(table)
        copies = math.ceil(_FEWEST_REPLAYED_ROWS / 2 / len(table.bought)) + (not optimism)
        completed = imputer.completed(real * copies, optimism)
        made_up = imputer.simulated(simulated * copies, optimism) if self.simulates else completed
        return Replay(table, completed, made_up)

    def _evolve(self, replay: Replay, trials: int, handicap: float) -> ParetoSet:
        found = ParetoSet(replay, self._voters, self._cascades, handicap)
        found.evolve(self._rules, trials * self._voters, self._changes)
        self._rules = [point.rule for point in found.points]
        return found


def _asked(replay: Replay, rules: Iterable[Rule]) -> Floats:
    """For each cell, the highest chance that one of the rules asks it."""
    asked = np.zeros(replay.table.bought.shape)
    for rule in rules:
        asked[:, rule.voters] = np.maximum(asked[:, rule.voters], replay.reached(rule))
    return asked


def _greatest(doubt: Floats, counts: Floats | Ints) -> Flags:
    """Each voter's most doubtful cells."""
    ranks = np.argsort(np.argsort(-doubt, axis=0, kind="stable"), axis=0)
    chosen: Flags = (ranks < counts) & (doubt > 0)
    return chosen


def _spaced(points: list[Estimate], usual_cost: float) -> list[Rule]:
    """A rule for each band of cost, up to the dearest that may be worth its cost."""

    def worth(point: Estimate) -> float:
        doublings = math.log2(max(1, point.cost / (usual_cost or 1)))
        return point.score - WORTH_DOUBLING * doublings

    spaced = [max(points, key=worth)]
    for point in reversed(points):
        if point.cost * _SPACING < spaced[-1].cost:
            spaced.append(point)
    return [point.rule for point in spaced]
