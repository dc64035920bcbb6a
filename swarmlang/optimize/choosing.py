"""Moves what has been learned from one combination of a swarm's options to another."""

from collections.abc import Mapping

from pydantic import JsonValue

from swarmlang.diagnostics import SwarmError
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import UNTUNED, Overlay, Tuning
from swarmlang.semantics.cascades import CASCADE, has_rule, may_run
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
            top = path.partition("/")[0]
            inner_was, inner_now = was.by_path(top).get(path), now.by_path(top).get(path)
            kept = UNTUNED
            if inner_was and inner_now:
                kept = _still_valid(tuning, inner_was, inner_now, was.tools == now.tools)
        else:
            heard = [[feed.source for feed in graph.get(node, ())] for graph in (before, after)]
            kept = _still_valid(tuning, was, now, hears_the_same=heard[0] == heard[1])
        if kept != UNTUNED:
            tunings[path] = kept
    return Overlay(edges=edges, tunings=tunings, choices=new.chosen)


def without_stale_rules(wiring: Wiring, before: Overlay, after: Overlay) -> Overlay:
    """`after` without the rule of any cascade that was learned on other voters, in `before`."""
    tunings = dict(after.tunings)
    swarm = wiring.under(after.choices).swarm
    for node in (n for n in range(len(swarm.nodes)) if swarm.op(n).python == CASCADE):
        name = swarm.nodes[node].name
        rule = before.tunings.get(name, UNTUNED)
        is_carried_over = has_rule(rule) and rule == tunings.get(name)
        if is_carried_over and _voters(wiring, before, node) != _voters(wiring, after, node):
            del tunings[name]
    return after.model_copy(update={"tunings": tunings})


def _voters(wiring: Wiring, overlay: Overlay, cascade: int) -> dict[int, tuple[Op, str | None]]:
    """The op and the chosen model of each node that a cascade's answer may come from."""
    wiring = wiring.under(overlay.choices)
    swarm, graph = wiring.swarm, wiring.graph(overlay.edges, cascade)
    return {
        node: (swarm.op(node), overlay.tunings.get(swarm.nodes[node].name, UNTUNED).model)
        for node in may_run(swarm, graph, overlay.tunings, cascade) - {cascade}
    }


def _still_valid(tuning: Tuning, was: Op, now: Op, hears_the_same: bool) -> Tuning:
    """What a node keeps when its op changes. Nothing that it keeps may hide the new option."""
    if (was.name, was.reply_type, was.calls_model) != (now.name, now.reply_type, now.calls_model):
        return UNTUNED
    same_system = (was.system, was.arguments) == (now.system, now.arguments) and now.tune
    same_prompt = (was.prompt, was.tools) == (now.prompt, now.tools) and now.tune
    same_prompt &= was.history == now.history
    unchanged = {argument.name for argument in now.arguments if argument in was.arguments}
    arguments = {name: value for name, value in tuning.arguments.items() if name in unchanged}
    return tuning.model_copy(
        update={
            "instruction": tuning.instruction if same_system else None,
            "demonstrations": tuning.demonstrations if same_prompt else (),
            "pool": tuning.pool if same_prompt else None,
            "bias": tuning.bias if same_system and same_prompt else None,
            "classifier": tuning.classifier if was == now else None,
            "model": tuning.model if tuning.model in now.models else None,
            "arguments": arguments if hears_the_same else {},
        }
    )
