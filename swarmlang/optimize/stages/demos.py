"""`demos()`: sets of demonstrations, spread over the classes and raced on validation rows."""

import math
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

from swarmlang.data.examples import Example
from swarmlang.diagnostics import BudgetError, RunError, plural
from swarmlang.evaluate.summary import badness
from swarmlang.ir.graph import Column
from swarmlang.ir.overlay import Demonstration
from swarmlang.ir.target import DemosStage
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.cost import Cost, sort_keys
from swarmlang.optimize.demonstrations import (
    MAX_DEMONSTRATION_CHARACTERS,
    demonstrations_at,
    demonstrations_in,
    history_in,
    size_of,
    successes,
)
from swarmlang.optimize.goal import is_about_cost
from swarmlang.optimize.selection import is_allowed
from swarmlang.optimize.study import Candidate, Stage, Study
from swarmlang.semantics.fitting import same
from swarmlang.semantics.scores import is_judged
from swarmlang.semantics.wiring import Graph

MAX_SET_CHARACTERS = 16_000
# Some sets are small, since every demonstration is paid for on every later call.
PER_CLASS = (1, 2, 3)
ROWS_FOR_LABELS = 400
ROWS_TO_RUN = 48
RACE_ROWS = 100
FEWEST_RACE_ROWS = 8
TRIAL_ROWS = 16


@dataclass
class Demos(Stage):
    settings: DemosStage
    name = "demos"

    def estimate(self, outline: Outline) -> Effort:
        # Each round of the race runs about two passes, one of them new.
        stage, rows = (
            self.settings,
            max(outline.validation_rows, min(RACE_ROWS, outline.train_rows)),
        )
        classes = max([3, *(len(label.type.options) for label in outline.target.labels)])
        passes = 1 + math.ceil(math.log2(stage.sets))
        return Effort(passes * rows, 2 * stage.sets, min(stage.keep, 2 * classes))

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        stage = self.settings
        pools = await _pools(study, current, stage.tool_results)
        field = {}
        for index in range(stage.sets):
            rng, changes = study.rng("demos", index), {}
            for path, pool in pools.items():
                chosen = _spread(pool, PER_CLASS[index % len(PER_CLASS)], stage.keep, rng)
                changes[path] = {"demonstrations": chosen}
            candidate = current.tuned(f"demos, set {index + 1}", changes)
            if candidate.overlay != current.overlay:
                field[candidate.overlay.model_dump_json()] = candidate
        sets = list(field.values())
        return await _race(study, sets) if await _may_help(study, current, sets) else []

    def spare_rows(self, study: Study, current: Candidate) -> list[Example]:
        """All the training rows are a fair test, since a row is never shown its own answer."""
        return study.shuffled("race")


async def _pools(
    study: Study, current: Candidate, tool_results: bool
) -> dict[str, list[Demonstration]]:
    """For each node, what it could be shown. Labels give that for free, where a node has one."""
    graph, rows = study.wiring.graph(current.overlay.edges), study.shuffled("demos")
    labels = {node: _label_of(study, node, graph) for node in study.tunable_nodes(current)}
    pools = {
        node: [
            found
            for row in rows[:ROWS_FOR_LABELS]
            for found in _from_label(study, current, node, label, row)
        ]
        for node, label in labels.items()
        if label and not graph[node]
    }
    inner = {path: op for path, op in study.tunable_paths(current).items() if "/" in path}
    inner_pools = {}
    if (to_run := [node for node in labels if node not in pools]) or inner:
        count = study.affordable_rows(current, 4, min(len(rows), ROWS_TO_RUN))
        study.progress.begin("demos: collecting", count)
        runs = []
        with suppress(BudgetError):
            runs = await study.run(current, rows[:count])
        good = successes(runs, study.scale)
        for path, op in inner.items():
            by_run = (demonstrations_at(study, path, op, run, tool_results) for run in good)
            inner_pools[path] = [found for some in by_run for found in some]
        for node in to_run:
            label = labels[node]
            pools[node] = [
                found.model_copy(update={"reply": run.example.labels[label.name]})
                if label
                else found
                for run in (runs if label else good)
                for found in demonstrations_in(study, node, run, tool_results)[:1]
            ]
        if not tool_results and any(study.swarm.op(node).has_tools for node in to_run):
            study.progress.note(
                "nodes with tools get no demonstrations; "
                "demos(tool_results = true) allows it, "
                "and puts their tools' results in the lock file"
            )
        if starved := [n for n in to_run if not pools[n] and not study.swarm.op(n).has_tools]:
            study.progress.note(
                f"demos: `{study.runner.names[starved[0]]}` gets none, since none of "
                f"{plural(len(runs), 'training row')} that it ran on scored well"
            )
    named = {study.runner.names[node]: pool for node, pool in pools.items()} | inner_pools
    return {path: pool for path, pool in named.items() if pool}


def _label_of(study: Study, node: int, graph: Graph) -> Column | None:
    """The label that is the right reply for a node, where its type leaves no doubt."""
    swarm, op = study.swarm, study.swarm.op(node)
    labels = [label for label in study.evaluator.target.labels if same(label.type, op.reply_type)]
    if (
        len(labels) != 1
        or is_judged(study.evaluator.target)  # some rows may have none
        or labels[0].name in study.evaluator.privacy.labels
        or op.reply
        or op.has_tools
        or any(port.mode == "each" for port in op.ports)
    ):
        return None
    if op.reply_type.kind in ("enum", "record"):
        return labels[0]
    # Plain text or a number is the answer only where nothing but a vote comes after it.
    voted = swarm.op(swarm.output).is_free and any(
        feed.source == node and feed.port for feed in graph[swarm.output]
    )
    return (
        labels[0]
        if (node == swarm.output or voted) and same(op.result, swarm.op(swarm.output).result)
        else None
    )


def _from_label(
    study: Study, current: Candidate, node: int, label: Column, example: Example
) -> list[Demonstration]:
    runner, name = study.runner.ops[node], study.runner.names[node]
    nothing: dict[str, list[object]] = {port.name: [] for port in runner.op.ports}
    try:
        state = study.runner.state(example.row, study.seed)
        untaught = current.tuning(name).model_copy(update={"demonstrations": ()})
        sent = runner.messages(name, nothing, state, {name: untaught})[0]
    except RunError:
        return []
    row, prompt = example.row.public_key(study.swarm.private_inputs), sent[-1]
    reply = example.labels[label.name]
    found = Demonstration(row=row, history=history_in(sent), prompt=prompt.text, reply=reply)
    return [] if prompt.images or size_of(found) > MAX_DEMONSTRATION_CHARACTERS else [found]


def _spread(
    pool: list[Demonstration], each: int, most: int, rng: random.Random
) -> tuple[Demonstration, ...]:
    """`each` per class, in random order. Replies that rarely repeat count as a few classes."""
    classes = defaultdict(list)
    for demonstration in rng.sample(pool, len(pool)):
        classes[str(demonstration.reply)].append(demonstration)
    wanted = each * (max(3, len(classes)) if len(classes) <= len(pool) / 2 else 3)
    in_turn = [found for turn in zip_longest(*classes.values()) for found in turn if found]
    chosen, size = [], 0
    for demonstration in in_turn[: min(wanted, most)]:
        if (size := size + size_of(demonstration)) <= MAX_SET_CHARACTERS:
            chosen.append(demonstration)
    return tuple(rng.sample(chosen, len(chosen)))


async def _may_help(study: Study, current: Candidate, sets: list[Candidate]) -> bool:
    """Tries one set on the rows where the graph scores the least or makes the most calls.

    If that improves none of them, the race is not worth its price. A graph that has demonstrations
    has shown already that they help.
    """
    if len(sets) < 2 or not study.validation or current.overlay.shown_rows:
        return True
    summary = await study.measure(current, study.validation)
    runs, scale = summary.runs, study.scale
    fewest = min(run.calls for run in runs)
    weak = [run for run in runs if scale.relative(run.score) < 1 or run.calls > fewest]
    weak = sorted(weak, key=lambda run: (badness(run), -run.calls))[:TRIAL_ROWS]
    # A few rows prove little, but where the goal is a cost there is then little to gain.
    if len(weak) < FEWEST_RACE_ROWS and not is_about_cost(study.evaluator.target):
        return True
    if not weak:
        return not is_allowed(summary, study.evaluator.target)  # they may yet save calls
    study.progress.begin("demos: trying one set", len(weak))
    largest = max(sets, key=lambda candidate: len(candidate.overlay.shown_rows))
    tried = await study.measure(largest, [run.example for run in weak])
    return any(
        scale.share(new.score - old.score) > 0 or new.calls < old.calls
        for new, old in zip(tried.runs, weak, strict=True)
    )


async def _race(study: Study, field: list[Candidate]) -> list[Candidate]:
    """Successive halving: the better half goes on to twice the rows, until one is left.

    Sets differ by more than a few dozen rows can tell, so training rows make up the number where
    validation rows are few.
    """
    validation = study.validation
    rows = [*validation, *study.shuffled("race")[: max(0, RACE_ROWS - len(validation))]]
    if len(field) < 2:
        return field
    # All rounds together cost about five passes over the rows; a budget shrinks rows and field.
    affordable = study.affordable_rows(field[-1], 5, len(rows))
    if affordable < len(rows):
        field, rows = field[: max(2, affordable // 6)], rows[: max(FEWEST_RACE_ROWS, affordable)]
        study.progress.note(
            f"demos: the budget shrinks the race to {len(field)} sets on {len(rows)} rows"
        )
    number, entered = 0, len(field)
    with suppress(BudgetError):
        while len(field) > 1:
            part = rows[: max(FEWEST_RACE_ROWS, math.ceil(2 * len(rows) / len(field)))]
            study.progress.begin(f"demos: racing {len(field)} sets", len(part) * len(field))
            found = await study.measure_all(field, part)
            study.record("demos", number := number + 1, max(summary.score for summary in found))
            scores = [study.scale.relative(summary.score) for summary in found]
            costs = sort_keys(
                [Cost.of(s, e.overlay, study.swarm) for s, e in zip(found, field, strict=True)]
            )
            ranked = sorted(range(len(field)), key=lambda index: (-scores[index], costs[index]))
            field = [field[index] for index in ranked[: (len(field) + 1) // 2]]
    return [replace(field[0], best_of=entered)]
