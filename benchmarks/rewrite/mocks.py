"""Tickets that are routed by hidden rules, a mock that routes them, and a mock that writes rules.

Each ticket names three things, of which one, its topic, decides the queue. Both mocks read only
the text that they are sent. They know what a ticket and a queue look like, and no word of any
optimizer's prompt.
"""

import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from benchmarks.rewrite.meter import Body, completion
from benchmarks.rewrite.tasks import Row

INSTRUCTION = "Route the ticket to a queue."
QUEUES = ["Amber", "Birch", "Coral", "Dune", "Ember", "Fjord"]
_QUEUE = re.compile(rf"\b(?:{'|'.join(QUEUES)})\b")
_THING = re.compile(r"\b[a-z]{4}ix\b")
_TICKET = re.compile(r"Ticket \d+: \w+, \w+, \w+")
_THINGS = [f"{a}{b}{c}oix" for a in "bdfgkmps" for b in "aeiu" for c in "lnrt"]
_NEAR = 200
"""How many characters after a ticket the writer looks for its queue."""


@dataclass
class World:
    topics: int
    skew: float
    """The topic of rank r has the weight 1 / r ** skew."""
    known: float
    """The share of the topics that the router gets right untaught."""
    insight: float
    """The writer's chance to see, from one ticket, which of its things is the topic."""
    forgets: float
    """Its chance to drop each rule that the prompt has already."""
    new_rules: int = 6
    """The most that it adds in one reply, however many tickets it reads."""
    seed: int = 0

    def __post_init__(self) -> None:
        rng = random.Random(f"world {self.seed}")
        things = rng.sample(_THINGS, len(_THINGS))
        self.queue_of = dict(zip(things[: self.topics], cycle(QUEUES)))
        self.others = things[self.topics :]
        self.is_known = {topic: rng.random() < self.known for topic in self.queue_of}

    def rows(self, count: int) -> list[Row]:
        rng, rows = random.Random(f"rows {self.seed}"), []
        weights = [1 / rank**self.skew for rank in range(1, self.topics + 1)]
        for number, topic in enumerate(rng.choices(list(self.queue_of), weights, k=count)):
            things = rng.sample([topic, *rng.sample(self.others, 2)], 3)
            text = f"Ticket {number}: {', '.join(things)}"
            rows.append({"text": text, "label": self.queue_of[topic]})
        return rows

    def complete(self, body: Body, salt: str) -> Body:
        messages = body["messages"]
        if body["model"] == "task":
            text = json.dumps({"answer": self.route(messages)})
        else:
            text = self.write(messages, salt)
        return completion(text, sum(len(m["content"]) for m in messages) // 4, len(text) // 4)

    def route(self, messages: list[dict[str, Any]]) -> str:
        """Follows a rule, or else an example with the same topic, or else its own guess.

        On some tickets it slips, and which they are changes with any change to the prompt.
        """
        system, *shown, ticket = (message["content"] for message in messages)
        rng, things = random.Random(json.dumps(messages)), _THING.findall(ticket)
        topic, rules = next(thing for thing in things if thing in self.queue_of), _rules(system)
        if rng.random() < 0.08 + len(system) / 20_000:
            return rng.choice(QUEUES)
        if ruled := [rules[thing] for thing in things if thing in rules]:
            return rng.choice(ruled)
        for prompt, reply in zip(shown[::2], shown[1::2], strict=True):
            if topic in prompt and rng.random() < 0.8:
                return str(_QUEUE.findall(reply)[0])
        guess = random.Random(ticket).choice(QUEUES)
        return self.queue_of[topic] if self.is_known[topic] else guess

    def write(self, messages: list[dict[str, Any]], salt: str) -> str:
        """Keeps the rules that it reads, mends those that tickets belie, and adds some.

        A ticket's right queue is the last one named close after it. Tickets for which another
        queue is named too were answered wrongly, and come first.
        """
        text = "\n".join(message["content"] for message in messages)
        rng, (head, *tails) = random.Random(salt + text), _TICKET.split(text)
        cases = [
            (_THING.findall(ticket), named[-1], len(set(named)) == 1)
            for ticket, tail in zip(_TICKET.findall(text), tails, strict=True)
            if (named := _QUEUE.findall(tail[:_NEAR]))
        ]
        queues: dict[str, Counter[str]] = defaultdict(Counter)
        for things, queue, _ in cases:
            for thing in things:
                queues[thing][queue] += 1
        rules = {
            thing: queue
            for thing, queue in _rules("\n".join([head, *tails])).items()
            if set(queues[thing]) <= {queue} and rng.random() >= self.forgets
        }
        room = len(rules) + self.new_rules
        for things, queue, _ in sorted(cases, key=lambda case: case[2]):
            if len(rules) < room and not rules.keys() & things:
                rules[self._suspect(things, queues, rng)] = queue
        return " ".join([INSTRUCTION, *(f"Send {t} to {q}." for t, q in rules.items())])

    def _suspect(
        self, things: list[str], queues: dict[str, Counter[str]], rng: random.Random
    ) -> str:
        """The thing that it takes for a ticket's topic. Insight stands for a grasp of meaning."""
        if rng.random() < self.insight:
            return next(thing for thing in things if thing in self.queue_of)
        return max(things, key=lambda t: (len(queues[t]) == 1, queues[t].total(), rng.random()))


def _rules(text: str) -> dict[str, str]:
    """Each sentence that names one thing and one queue."""
    found = ((_THING.findall(part), _QUEUE.findall(part)) for part in re.split(r"[.\n]", text))
    return {things[0]: queues[0] for things, queues in found if len(things) == len(queues) == 1}


WORLDS: dict[str, dict[str, Any]] = {
    "few rules": {"topics": 10, "skew": 0, "known": 0.2, "insight": 0.7, "forgets": 0.03},
    "many rules": {"topics": 40, "skew": 0.8, "known": 0.2, "insight": 0.7, "forgets": 0.03},
    "a good start": {"topics": 30, "skew": 0, "known": 0.8, "insight": 0.7, "forgets": 0.03},
    "a poor writer": {"topics": 16, "skew": 0.5, "known": 0.4, "insight": 0.1, "forgets": 0.3},
}
DEVELOPMENT_WORLDS: dict[str, dict[str, Any]] = {
    "middling": {"topics": 20, "skew": 1, "known": 0.3, "insight": 0.5, "forgets": 0.05},
    "little to learn": {"topics": 24, "skew": 0.3, "known": 0.7, "insight": 0.8, "forgets": 0.1},
    "careless": {"topics": 28, "skew": 0.5, "known": 0.3, "insight": 0.2, "forgets": 0.2},
}
"""`rewrite()` was developed on these, with seeds from 100."""
