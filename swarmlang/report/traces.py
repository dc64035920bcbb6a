"""What each node of a row did, cut down to what a page can hold."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from swarmlang.diagnostics import plural
from swarmlang.evaluate.summary import Trace
from swarmlang.ir.graph import Swarm
from swarmlang.report.numbers import duration
from swarmlang.runtime.results import Exchange, Outcome, Received
from swarmlang.semantics.values import Value, to_text

MOST_NODES = 40
MOST_BLOCKS = 16
LONGEST_TEXT = 3_000
_SHORTEST_SECRET = 4
_PRIVATE = "(private)"


class Block(NamedTuple):
    title: str
    text: str
    kind: str = ""


class Part(NamedTuple):
    """A line that opens: a row to its nodes, or a node to its messages."""

    title: str
    note: str
    gist: str
    blocks: list[Block]
    parts: tuple["Part", ...] = ()
    left_out: str = ""


def clipped(text: str, most: int = LONGEST_TEXT) -> str:
    """Both ends are kept, since a prompt's question often comes last."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-most // 2 :]}"


class RowTeller:
    """A page gets passed around, so it holds no `private` input, nor a prompt that may show one."""

    def __init__(self, swarm: Swarm, trace: Trace) -> None:
        self._swarm, self._trace = swarm, trace
        self._private = {column.name for column in swarm.inputs if column.private}
        secrets = {text for name in self._private for text in _texts(trace.inputs.get(name))}
        self._secrets = sorted(secrets, key=lambda text: (-len(text), text))

    def text(self, value: Value) -> str:
        text = to_text(value)
        for secret in self._secrets:
            text = text.replace(secret, _PRIVATE)
        return clipped(text)

    def row(self, labels: Mapping[str, Value] = {}, score: float | None = None) -> Part:
        place, inputs, outcome, error = self._trace
        given = {n: _PRIVATE if n in self._private else self.text(v) for n, v in inputs.items()}
        expected = {name: self.text(value) for name, value in labels.items()}
        blocks = [Block(f"input {name}", text) for name, text in given.items()]
        blocks += [Block(f"label {name}", text) for name, text in expected.items()]
        gist = ""
        if outcome and not outcome.error:
            blocks.append(Block("output", gist := self.text(outcome.output), "reply"))
            if expected:
                gist = f"gave {gist[:60]}; expected {', '.join(expected.values())[:60]}"
            gist += "".join(f" · {name}: {text}" for name, text in given.items())
        if error and self._private and not outcome:
            error = (
                "the row can't be read; the cause is left out, since it may quote a private input"
            )
        if error:
            blocks.append(Block("error", gist := self.text(error), "error"))
        note = "" if score is None else f"score {score:.3g}"
        return Part(place, note, gist[:200], blocks, *(self._nodes(outcome) if outcome else ()))

    def _nodes(self, outcome: Outcome) -> tuple[tuple[Part, ...], str]:
        """In a large graph, the last to run are nearest to the result."""
        order = _in_source_order(outcome)
        ran = [node for node in order if node in outcome.results]
        failed = [node for node in order if node in outcome.failures]
        shown = [*ran, *failed][-MOST_NODES:]
        parts = tuple(self._node(node, outcome) for node in shown)
        notes = {
            "not shown": len(ran) + len(failed) - len(shown),
            "not reached": len(order) - len(ran) - len(failed),
        }
        return parts, " ".join(f"{plural(n, 'node')} {what}." for what, n in notes.items() if n)

    def _node(self, node: int, outcome: Outcome) -> Part:
        name, op = self._swarm.nodes[node].name, self._swarm.op(node).name
        if failure := outcome.failures.get(node):
            error = Block("error", self.text(failure.error), "error")
            gist = f"failed: {error.text.removeprefix(f'{name}: ')[:200]}"
            return Part(name, op, gist, [*self._received(failure.received), error])
        if (result := outcome.results[node]).skipped:
            return Part(name, op, "skipped", [])
        received = self._received(result.received)
        talk = [block for exchange in result.exchanges for block in self._talk(exchange)]
        if (extra := len(talk) - MOST_BLOCKS) > 0:
            cut = Block(f"{plural(extra, 'more message')} left out", "")
            talk = [*talk[: MOST_BLOCKS // 2], cut, *talk[-MOST_BLOCKS // 2 :]]
        values = result.values
        gave = self.text(values[0] if len(values) == 1 else values)
        warnings = [Block("warning", self.text(text), "error") for text in result.warnings[:5]]
        calls = sum(len(inner.replies) for outer in result.exchanges for inner in outer.nested())
        note = f"{op}, {plural(calls, 'call')}, {duration(result.seconds)}" if calls else op
        return Part(
            name, note, gave[:200], [*received, *talk, *warnings, Block("gave", gave, "reply")]
        )

    def _received(self, received: Received) -> list[Block]:
        return [
            Block(f"received at {port}", self.text(got)) for port, got in received.items() if got
        ]

    def _talk(self, exchange: Exchange) -> Iterator[Block]:
        if self._private:
            yield Block("the prompt is left out, since the swarm has private inputs", "")
        elif exchange.messages:
            *before, prompt = exchange.messages
            for message in before:
                if message.role == "system":
                    yield Block("system", self.text(message.text))
            if shown := sum(message.role == "assistant" for message in before):
                yield Block(f"then {plural(shown, 'demonstration')}", "")
            yield Block("prompt", self.text(prompt.text))
        turns = iter(exchange.turns)
        for reply in exchange.replies:
            if reply.text or not reply.tool_calls:
                ending = "" if reply.finish == "stop" else f" ({reply.finish})"
                yield Block(f"reply{ending}", self.text(reply.text), "reply")
            for use in next(turns, ()) if reply.tool_calls else ():
                yield Block(f"called {use.name[:60]}", self.text(use.arguments), "reply")
                yield Block("which returned", self.text(use.text))


def _texts(value: Value) -> Iterator[str]:
    """The texts in a value, also as they are spelled inside JSON."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and len(text := str(value)) >= _SHORTEST_SECRET:
        yield from (text, to_text([text])[2:-2])


def _in_source_order(outcome: Outcome) -> list[int]:
    """Each node after those that feed it, and otherwise as in the spec, whatever the timing."""
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(outcome.graph)
    graph.add_edges_from((f.source, node) for node, feeds in outcome.graph.items() for f in feeds)
    return list(nx.lexicographical_topological_sort(graph))
