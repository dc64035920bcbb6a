"""Finds demonstrations in the runs of rows, and shares them among nodes of one kind."""

from collections import defaultdict
from collections.abc import Sequence

from swarmlang.contracts import Message
from swarmlang.evaluate.statistics import Scale
from swarmlang.ir.graph import Column, Op
from swarmlang.ir.overlay import Demonstration, Overlay, ShownCall, ShownTurn, Tuning
from swarmlang.optimize.study import RowRun, Study
from swarmlang.semantics.fitting import same
from swarmlang.semantics.scores import is_judged
from swarmlang.semantics.wiring import Graph

MAX_DEMONSTRATION_CHARACTERS = 8_000


def successes(runs: Sequence[RowRun], scale: Scale) -> list[RowRun]:
    """The runs in the top quarter of the scores seen, if those beat the lowest and a failure."""
    floor = max(scale.on_failure, scale.ends[0])
    if not scale.is_mean:  # a wrong row of a common class loses little, but is still wrong
        return [run for run in runs if run.score == 1]
    scores = sorted(run.score for run in runs if run.score > floor)
    return [run for run in runs if scores and run.score >= scores[len(scores) * 3 // 4]]


def label_of(study: Study, node: int, graph: Graph) -> Column | None:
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


def demonstrations_in(
    study: Study, node: int, run: RowRun, tool_results: bool = False
) -> list[Demonstration]:
    """A node's valid exchanges on one row. Images can't be kept in a lock file.

    A node with tools is shown only whole uses of them: an answer alone would teach it to guess.
    """
    return demonstrations_at(
        study, study.runner.names[node], study.swarm.op(node), run, tool_results
    )


def demonstrations_at(
    study: Study, path: str, op: Op, run: RowRun, tool_results: bool
) -> list[Demonstration]:
    """Likewise for a node with this name or path."""
    found, example = [], run.example
    for exchange in run.outcome.exchanges_of(path):
        uses, prompt = [use for turn in exchange.turns for use in turn], exchange.messages[-1]
        clean = tool_results and uses and not any(use.images or use.warnings for use in uses)
        if exchange.valid and not prompt.images and (clean or not op.has_tools):
            calls = [ShownCall(tool=u.name, arguments=u.arguments, result=u.text) for u in uses]
            found.append(
                Demonstration(
                    row=example.row.public_key(study.swarm.private_inputs),
                    history=history_in(exchange.messages[exchange.opening :]),
                    prompt=prompt.text,
                    calls=tuple(calls),
                    reply=exchange.value,
                )
            )
    return [shown for shown in found if shown.characters <= MAX_DEMONSTRATION_CHARACTERS]


def history_in(own: Sequence[Message]) -> tuple[ShownTurn, ...]:
    """The turns of a row before its last. A chat's system turns are no part of a demonstration."""
    return tuple(
        ShownTurn(role=turn.role, content=turn.text)
        for turn in own[:-1]
        if turn.role == "user" or turn.role == "assistant"
    )


def shared_with_dropped(study: Study, kept: Overlay) -> dict[str, Tuning]:
    """The tunings of `kept`, with its nodes' demonstrations given to their dropped peers too.

    Edges are learned before prompts, so a dropped agent would otherwise be compared, untaught, with
    taught ones. Peers are nodes of one op with one type of reply.
    """
    swarm, names = study.swarm, study.runner.names
    live, tunings = study.wiring.graph(kept.edges), dict(study.classifiers.added_to(kept).tunings)
    peers, private = defaultdict(list), study.evaluator.privacy.nodes
    for node in range(len(names)):
        if (op := swarm.op(node)).calls_model and op.tune and node not in private:
            tools = tuple(tool.name for tool in op.tools)
            peers[op.name, op.history, op.prompt, op.reply_type, tools].append(node)
    for nodes in peers.values():
        learned = [tunings[names[node]] for node in nodes if names[node] in tunings]
        if learned := [tuning for tuning in learned if tuning.has_demonstrations]:
            for turn, node in enumerate(node for node in nodes if node not in live):
                lender = learned[turn % len(learned)]
                tunings[names[node]] = Tuning(
                    demonstrations=lender.demonstrations, pool=lender.pool
                )
    return tunings
