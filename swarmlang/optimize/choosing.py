"""Moves what has been learned from one combination of a swarm's options to another."""

from collections.abc import Mapping

from pydantic import JsonValue

from swarmlang.diagnostics import SwarmError
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import UNTUNED, Overlay, Tuning
from swarmlang.semantics.coercion import choice_problem
from swarmlang.semantics.wiring import Wiring


def with_choices(wiring: Wiring, overlay: Overlay, options: Mapping[str, JsonValue]) -> Overlay:
    """`overlay` with other options, and with all that it has learned that still applies.

    A potential edge that only the new options make follows its prior.
    """
    if problem := choice_problem(options, wiring.swarm):
        raise SwarmError(problem)
    old = wiring.under(overlay.choices)
    if (new := old.under(options)) is old:
        return overlay.model_copy(update={"choices": old.chosen})
    fresh = [edge for edge in new.start_edges() if not old.feed(edge)]
    edges = new.admit([*overlay.edges, *fresh])
    before, after = old.graph(overlay.edges), new.graph(edges)
    index = {node.name: number for number, node in enumerate(old.swarm.nodes)}
    tunings = {}
    for path, tuning in overlay.tunings.items():
        node = index[path.partition("/")[0]]
        was, now = old.swarm.op(node), new.swarm.op(node)
        if "/" in path:
            kept = tuning if was.tools == now.tools else UNTUNED
        else:
            heard = [[feed.source for feed in graph.get(node, ())] for graph in (before, after)]
            kept = _still_valid(tuning, was, now, hears_the_same=heard[0] == heard[1])
        if kept != UNTUNED:
            tunings[path] = kept
    return Overlay(edges=edges, tunings=tunings, choices=new.chosen)


def _still_valid(tuning: Tuning, was: Op, now: Op, hears_the_same: bool) -> Tuning:
    """What a node keeps when its op changes. Nothing that it keeps may hide the new option."""
    if (was.name, was.reply_type, was.calls_model) != (now.name, now.reply_type, now.calls_model):
        return UNTUNED
    same_system = (was.system, was.arguments) == (now.system, now.arguments) and now.tune
    same_prompt = (was.prompt, was.tools) == (now.prompt, now.tools) and now.tune
    unchanged = {argument.name for argument in now.arguments if argument in was.arguments}
    arguments = {name: value for name, value in tuning.arguments.items() if name in unchanged}
    return tuning.model_copy(
        update={
            "instruction": tuning.instruction if same_system else None,
            "demonstrations": tuning.demonstrations if same_prompt else (),
            "model": tuning.model if tuning.model in now.models else None,
            "arguments": arguments if hears_the_same else {},
        }
    )
