"""What the writer reads about a node: cases that went badly, and more rows with their labels.

All of it may end up in the lock file, so nothing that may carry a private input is in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from swarmlang.contracts import Message
from swarmlang.data.examples import Example
from swarmlang.diagnostics import RunError
from swarmlang.optimize.demonstrations import history_in
from swarmlang.optimize.stages.rewrite.race import BLOCK, falls_short
from swarmlang.optimize.study import Candidate, RowRun, Study
from swarmlang.semantics.values import shorten

FAILURES = 6
MOST_BLOCKS = 4
OTHER_ROWS = 32
TURNS = 6
MOST_CHARACTERS = 12_000
"""Of the failures."""
READ_PER_WRITTEN = 5
"""Other rows are added until the cases are this many times as long as the text may be."""


class Case(NamedTuple):
    example: Example
    text: str


class Cases(NamedTuple):
    failures: list[Case]
    others: list[Case]


class Reading:
    """Goes round the rows that the writer may read, so that each round shows it new ones."""

    def __init__(self, study: Study, rows: list[Example], text_length: int) -> None:
        self._study, self._count, self._rows = study, len(rows), cycle(rows)
        self._room = READ_PER_WRITTEN * text_length

    async def cases(self, leader: Candidate, nodes: Iterable[str]) -> dict[str, Cases]:
        """The cases of each node that took part in a failure."""
        study, runs, failed = self._study, list[RowRun](), list[RowRun]()
        most = min(self._count, MOST_BLOCKS * BLOCK)
        while len(failed) < FAILURES / 2 and len(runs) < most:
            runs += await study.run(leader, self._take(min(BLOCK, most - len(runs))))
            failed = [run for run in runs if falls_short(run.score, study.scale)]
        failed.sort(key=lambda run: study.scale.relative(run.score))
        unrun = self._take(min(OTHER_ROWS, self._count - len(runs)))
        found = {}
        for node in nodes:
            own = [run for run in failed if _asked(run, node)][:FAILURES]
            rest = [run for run in runs if not any(run is shown for shown in own)]
            if failures := _within(MOST_CHARACTERS, (self._failure(run, node) for run in own)):
                room = self._room - sum(len(case.text) for case in failures)
                others = islice(self._others(leader, node, rest, unrun), OTHER_ROWS)
                found[node] = Cases(failures, _within(room, others))
        return found

    def _take(self, count: int) -> list[Example]:
        return list(islice(self._rows, count))

    def _failure(self, run: RowRun, node: str) -> Case:
        """The score is left out, since its units would change what is written."""
        privacy, outcome = self._study.evaluator.privacy, run.outcome
        exchange = outcome.exchanges_of(node)[0]
        lines = _given(exchange.messages[exchange.opening :])
        lines += [
            f"It called the tool {use.name} with: {shorten(use.arguments, 200)}"
            for turn in exchange.turns[:TURNS]
            for use in turn[:TURNS]
        ]
        reply = exchange.value if exchange.valid else exchange.replies[-1].text
        lines.append(f"It replied: {shorten(reply, 600)}")
        # Any node's error may quote a private input.
        if not privacy.inputs and outcome.error:
            lines.append(f"The pipeline failed: {shorten(outcome.error.message, 300)}")
        elif not privacy.output and outcome.output != reply:
            lines.append(f"The pipeline's output: {shorten(outcome.output, 300)}")
        return Case(run.example, "\n".join(lines + self._labels(run.example)))

    def _others(
        self, leader: Candidate, node: str, runs: list[RowRun], unrun: list[Example]
    ) -> Iterator[Case]:
        """Rows with labels. Where a node hears no other, its prompt is known with no call."""
        study = self._study
        for run in runs:
            if _asked(run, node) and (labels := self._labels(run.example)):
                exchange = run.outcome.exchanges_of(node)[0]
                given = _given(exchange.messages[exchange.opening :])
                yield Case(run.example, "\n".join(given + labels))
        if "/" in node:
            return
        if study.wiring.graph(leader.overlay.edges)[index := study.runner.names.index(node)]:
            return
        runner = study.runner.ops[index]
        nothing: dict[str, list[object]] = {port.name: [] for port in runner.op.ports}
        for example in filter(self._labels, unrun):
            try:
                sent = runner.messages(
                    node, nothing, study.runner.state(example.row, study.seed), {}
                )
            except RunError:
                continue
            for messages in sent[:1]:
                yield Case(example, "\n".join(_given(messages) + self._labels(example)))

    def _labels(self, example: Example) -> list[str]:
        private = self._study.evaluator.privacy.labels
        labels = {n: v for n, v in example.labels.items() if n not in private and v is not None}
        return [f"The labels: {shorten(labels, 600)}"] if labels else []


def _asked(run: RowRun, node: str) -> bool:
    exchanges = run.outcome.exchanges_of(node)
    return bool(exchanges and exchanges[0].replies)


def _given(messages: Sequence[Message]) -> list[str]:
    earlier = history_in(messages)[-TURNS:]
    return [
        *(f"Earlier, the {turn.role} said: {shorten(turn.content, 400)}" for turn in earlier),
        f"Given: {shorten(messages[-1].text, 1500)}",
    ]


def _within(characters: float, cases: Iterator[Case]) -> list[Case]:
    """The first cases, up to and with the one that uses up the characters."""
    kept = []
    for case in cases:
        if characters <= 0:
            break
        kept.append(case)
        characters -= len(case.text)
    return kept
