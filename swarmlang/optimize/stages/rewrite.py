"""`rewrite()`: a model reads a node's failures and proposes a better system text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from swarmlang.contracts import Draw, Message, Request
from swarmlang.diagnostics import BudgetError
from swarmlang.ir.graph import Op
from swarmlang.ir.target import RewriteStage
from swarmlang.ir.types import TEXT
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.demonstrations import history_in
from swarmlang.optimize.study import Candidate, RowRun, Stage, Study
from swarmlang.runtime.nodes.model import converse, model_of
from swarmlang.runtime.results import Exchange
from swarmlang.semantics.chats import chats_among
from swarmlang.semantics.privacy import Privacy
from swarmlang.semantics.templates import has_constant_system, render
from swarmlang.semantics.values import shorten, to_text

ROWS = 24
FAILURES_SHOWN = 5
TURNS_SHOWN = 6
COPIED_WORDS = 8

_BRIEF = """\
You improve the system prompt of one step in a pipeline of language models. You get the step's \
purpose, its system prompt, and cases in which the pipeline scored badly. Find what the cases have \
in common, and write a system prompt that would handle new cases of that kind. State general \
rules: do not quote the cases, and do not describe the format of the reply. Use at most {words} \
words. Reply with the new system prompt and nothing else."""


@dataclass
class Rewrite(Stage):
    settings: RewriteStage
    name = "rewrite"
    keeps_ties = False  # a shorter text would win every tie on cost

    def estimate(self, outline: Outline) -> Effort:
        proposals = self.settings.rounds * outline.agents
        return Effort(proposals * 2 * ROWS, proposals * 3)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        """Each proposal must first beat the text before it on training rows."""
        stage = self.settings
        # Plain text can replace only a system text that is the same for every row.
        nodes = {n: op for n, op in study.tunable_paths(current).items() if has_constant_system(op)}
        working, number = current, 0
        study.progress.begin("rewrite")
        with suppress(BudgetError):
            for turn, node in ((turn, node) for turn in range(stage.rounds) for node in nodes):
                count = study.affordable_rows(working, 2, ROWS)
                if not (rows := study.shuffled(f"rewrite {turn}")[:count]):
                    break
                runs = await study.run(working, rows)
                score = fmean(run.score for run in runs)
                if text := await _propose(study, stage, working, node, nodes[node], runs, turn):
                    rival = working.tuned("rewrite", {node: {"instruction": text}})
                    tried = (await study.measure(rival, rows)).runs
                    if (rival_score := fmean(run.score for run in tried)) > score:
                        working, score = rival, rival_score
                study.record("rewrite", number := number + 1, score)
        return [working]


async def _propose(
    study: Study,
    stage: RewriteStage,
    working: Candidate,
    name: str,
    op: Op,
    runs: list[RowRun],
    turn: int,
) -> str | None:
    failures = [
        run for run in _failures(runs, study.evaluator.on_failure) if run.outcome.exchanges_of(name)
    ]
    if not (failures := failures[:FAILURES_SHOWN]):
        return None
    system = working.tuning(name).instruction
    if system is None:
        system = render(
            op.system or "", {argument.name: argument.value for argument in op.arguments}, []
        )
    privacy = study.evaluator.privacy
    cases = [_case(run, name, number, privacy) for number, run in enumerate(failures, 1)]
    material = [f"Purpose: {op.about or op.name}", f"System prompt:\n{system or '(none)'}", *cases]
    brief = _BRIEF.format(words=stage.max_characters // 8)
    messages = (Message("system", brief), Message("user", "\n\n".join(material)))
    rows = [
        to_text(value)
        for run in runs
        for value in (*run.example.row.inputs.values(), *run.example.labels.values())
    ]
    chats = [chat.name for chat in chats_among(study.swarm.inputs)]
    rows += [t["content"] for run in runs for c in chats for t in run.example.row.inputs[c] or ()]

    def fault(text: str) -> str | None:
        if len(text) > stage.max_characters:
            return f"it is longer than {stage.max_characters} characters"
        return "it quotes a case" if _copies(text, rows, system) else None

    request = Request(
        messages, TEXT, None, stage.max_characters, Draw(study.seed, "rewrite", name, turn)
    )
    exchange = Exchange(stage.model or model_of(op, working.tuning(name)), messages)
    with study.budget.step():
        await converse(study.runner.services, exchange, request, fault)
    return exchange.value if exchange.valid and exchange.value != system else None


def _failures(runs: list[RowRun], on_failure: float) -> list[RowRun]:
    """The runs that fall short of the best one, or are no better than a failure, worst first."""
    top = max(run.score for run in runs)
    failed = [run for run in runs if run.score < top or run.score <= on_failure]
    return sorted(failed, key=lambda run: run.score)


def _case(run: RowRun, node: str, number: int, privacy: Privacy) -> str:
    """What the writer reads of one failure, all of which may end up in the lock file.

    The score is left out, since its units would change what is written.
    """
    exchange = run.outcome.exchanges_of(node)[0]
    labels = {n: value for n, value in run.example.labels.items() if n not in privacy.labels}
    earlier = history_in(exchange.messages[exchange.opening :])[-TURNS_SHOWN:]
    return "\n".join(
        [
            f"Case {number}",
            *(f"Earlier, the {turn.role} said: {shorten(turn.content, 400)}" for turn in earlier),
            f"The step was given: {shorten(exchange.messages[-1].text, 1500)}",
            f"It replied: {shorten(exchange.replies[-1].text, 600)}",
            *[f"The pipeline's output: {shorten(run.outcome.output, 300)}"] * (not privacy.output),
            f"The labels: {shorten(labels, 300)}",
        ]
    )


def _copies(text: str, cells: Iterable[str], before: str) -> bool:
    """Whether the text holds a run of words from a row, or all of a cell of four words or more."""
    new, old = (f" {' '.join(_words(part))} " for part in (text, before))
    for words in map(_words, cells):
        size = min(COPIED_WORDS, len(words))
        runs = (f" {' '.join(words[i : i + size])} " for i in range(len(words) - size + 1))
        if size >= 4 and any(run in new and run not in old for run in runs):
            return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
