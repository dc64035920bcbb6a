"""What the mock agents of each task reply, and the Python that the specs name."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from swarmlang import Context

OPTIONS = "ABCD"
TRAINING_ROWS = 267  # a quarter of them validate, which leaves 200
TEST_ROWS = 100


class Question(NamedTuple):
    answer: str
    distractor: str
    known: float
    """The chance that an honest agent is right."""
    hardness: float
    topic: int
    words: tuple[float, ...]


@cache
def question(row: int) -> Question:
    rng = random.Random(row)
    answer, distractor = rng.sample(OPTIONS, 2)
    words = tuple(rng.gauss(0, 1) for _ in range(10))
    return Question(
        answer, distractor, rng.betavariate(0.83, 0.17), rng.gauss(0, 1.3), rng.randrange(6), words
    )


def training_rows() -> list[dict[str, Any]]:
    return [{"id": row, "answer": question(row).answer} for row in range(TRAINING_ROWS)]


def rows_to_test() -> list[dict[str, Any]]:
    return [{"id": -row, "answer": question(-row).answer} for row in range(1, TEST_ROWS + 1)]


def plurality(letters: Sequence[str], rng: random.Random) -> str:
    counts = Counter(letters)
    most = max(counts.values())
    return rng.choice(sorted(letter for letter, count in counts.items() if count == most))


def letter_of(answer: str | dict[str, str]) -> str:
    return answer if isinstance(answer, str) else answer["letter"]


def vote(votes: list[dict[str, str]], ctx: Context) -> dict[str, str] | None:
    return {"letter": plurality([v["letter"] for v in votes], ctx.rng), "by": ""} if votes else None


def best_board(boards: list[str]) -> float:
    return max((board.count("r") for board in boards), default=0) / 10


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def _letter(asked: Question, chance: float, rng: random.Random) -> str:
    if rng.random() < chance:
        return asked.answer
    if rng.random() < 0.7:
        return asked.distractor
    return rng.choice([o for o in OPTIONS if o not in (asked.answer, asked.distractor)])


class Liars:
    """Half the agents are never right. Any agent adopts what it hears 40% of the time."""

    def __init__(self, names: list[str], rng: random.Random) -> None:
        self.honest = set(rng.sample(names, len(names) // 2))
        self.ideals = [[(name, "last") for name in self.honest]]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        if name == "last":
            if not heard:
                return rng.choice(OPTIONS)
            return rng.choice(heard) if rng.random() < 0.1 else plurality(heard, rng)
        if heard and rng.random() < 0.4:
            return plurality(heard, rng)
        return _letter(asked, asked.known * (name in self.honest), rng)


class Experts:
    """Each agent has an ability, and a strength in each of six topics.

    Where weak, it is swayed more.
    """

    def __init__(self, names: list[str], rng: random.Random) -> None:
        self.ability = {name: rng.gauss(0.6, 0.7) for name in names}
        self.strength = {name: [rng.gauss(0, 0.8) for _ in range(6)] for name in names}
        ranked = sorted(names, key=lambda n: -self.ability[n] - sum(self.strength[n]) / 6)
        self.ideals = [[(name, "last") for name in ranked[:count]] for count in (1, 3, 5, 7, 9)]
        self.ideals += [
            [(a, b) for a in ranked[:count] for b in ranked[count:]]
            + [(name, "last") for name in ranked]
            for count in (1, 3)
        ]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        strength = self.strength[name][asked.topic]
        if heard and rng.random() < (0.5 if strength < 0 else 0.15):
            return plurality(heard, rng)
        return _letter(asked, _sigmoid(self.ability[name] + strength - asked.hardness), rng)


class KeyEdge:
    """All are at chance, but one is right 95% of the time when one particular agent speaks to
    it.
    """

    length = 1

    def __init__(self, names: list[str], rng: random.Random) -> None:
        self.chain = rng.sample(names, self.length + 1)
        self.ideals = [list(zip(self.chain, [*self.chain[1:], "last"], strict=True))]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        place = self.chain.index(name) if name in self.chain else 0
        informed = place > 0 and any(said["by"] == " ".join(self.chain[:place]) for said in heard)
        chance = 0.95 if informed and place == self.length else _sigmoid(-asked.hardness)
        return {
            "letter": _letter(asked, chance, rng),
            "by": " ".join(self.chain[: place + 1]) if informed else name,
        }


class KeyPair(KeyEdge):
    """The same, given a chain of two edges, neither of which helps alone."""

    length = 2


class Composition:
    """Five words across and five down.

    Right crossings make a word easier, and wrong ones harder.
    """

    def __init__(self, names: list[str], rng: random.Random) -> None:
        kinds = ["careful"] * 6 + ["bold"] * 5 + ["eraser"] * 3
        mix = [kinds[position * len(kinds) // len(names)] for position in range(len(names))]
        self.kind = dict(zip(names, rng.sample(mix, len(mix)), strict=True))
        self.ideals: list[list[tuple[str, str]]] = []

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        board, kind = list(heard[0]), self.kind[name]
        if kind == "eraser":
            return "".join(
                "." if rng.random() < {"w": 0.7, "r": 0.1, ".": 0}[word] else word for word in board
            )
        empty = [word for word in range(10) if board[word] == "."]
        for word in rng.sample(empty, min(len(empty), 1 if kind == "careful" else 3)):
            crossing = board[5:] if word < 5 else board[:5]
            ease = 0.6 * (crossing.count("r") - crossing.count("w")) - asked.words[word]
            board[word] = (
                "r" if rng.random() < _sigmoid(ease + (1.5 if kind == "careful" else -0.5)) else "w"
            )
        return "".join(board)


class CorrelatedVoters:
    """Voters of widely different skill, in three groups whose members tend to err together."""

    def __init__(self, names: list[str], rng: random.Random) -> None:
        self.skill = {name: rng.gauss(0.3, 1.3) for name in names}
        self.group = {name: rng.choice([0, 0, 0, 1, 1, 2]) for name in names}
        ranked = sorted(names, key=lambda name: -self.skill[name])
        self.ideals = [[(name, "last") for name in ranked[:count]] for count in (1, 3, 5, 7)]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        group = self.group[name]
        if rng.random() < _sigmoid(self.skill[name] - asked.hardness - 1.5 * asked.words[group]):
            return asked.answer
        wrong = [option for option in OPTIONS if option != asked.answer]
        return wrong[
            int(100 * asked.words[3 + group]) % 3 if rng.random() < 0.8 else rng.randrange(3)
        ]


class MixedHelpers:
    """Each of two helpers helps two agents and harms the rest. Other voices distract a little."""

    def __init__(self, names: list[str], rng: random.Random) -> None:
        helpers = rng.sample(names, 2)
        others = [name for name in names if name not in helpers]
        self.effect = {(helper, name): -1.0 for helper in helpers for name in others}
        helped = [(helper, name) for helper in helpers for name in rng.sample(others, 2)]
        self.effect |= dict.fromkeys(helped, 1.5)
        self.ideals = [[*helped, *{(name, "last") for _, name in helped}]]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        effect = sum(self.effect.get((said["by"], name), -0.1) for said in heard)
        return {"letter": _letter(asked, _sigmoid(effect - asked.hardness), rng), "by": name}


class Revisers:
    """Three writers improve the best draft that they hear, and the rest make it worse.

    So the best graph is a chain of three edges. The judge picks a draft by a noisy reading of each.
    """

    def __init__(self, names: list[str], rng: random.Random) -> None:
        self.skill = {name: rng.uniform(0.3, 0.5) for name in names}
        self.editors = rng.sample(names, 3)
        first = max(
            (name for name in names if name not in self.editors), key=self.skill.__getitem__
        )
        self.ideals = [list(pairwise([first, *self.editors, "last"]))]

    def reply(self, name: str, asked: Question, heard: Sequence[Any], rng: random.Random) -> Any:
        if not heard:
            grade = self.skill.get(name, 0.2) - 0.1 * asked.hardness
        else:
            grade = max(heard, key=lambda draft: draft + rng.gauss(0, 0.2))
            if name == "last":
                return grade
            grade += 0.2 * (1 - grade) if name in self.editors else -0.08
        return round(min(1.0, max(0.0, grade + rng.gauss(0, 0.12))), 2)
