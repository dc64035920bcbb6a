"""Lowers a `simulate` block."""

from swarmlang.compiler.constructors import construct, settings_of
from swarmlang.compiler.expressions import given
from swarmlang.compiler.values import Given, Module, Scope, leaves
from swarmlang.ir.simulation import Simulation, SwarmGraph
from swarmlang.syntax import tree

SIMULATION_SETTINGS = tuple(name for name in Simulation.model_fields if name != "name")


def lower_simulation(block: tree.Simulate, root: Module) -> Simulation:
    settings = settings_of(block.body, SIMULATION_SETTINGS, "a `simulate` block", root.findings)
    values: dict[str, Given] = {}
    for name, binding in settings.items():
        with root.findings.attempt(binding.value.span):
            value, span, _ = given(binding.value, Scope(root))
            if isinstance(value, SwarmGraph):
                root.need_swarm(tree.Name(span, value.swarm))
            values[name] = Given(list(leaves(value)) if name == "teams" else value, span, root)
    return construct(Simulation, "simulate", values, block.name.span, name=block.name.text)
