"""A floor on the nodes that an agent makes, found without making them.

Agents that each hold two of the one before pass any limit within a few lines, and it would take
seconds to get there by expanding them.
"""

from contextlib import suppress

from swarmlang.compiler.expressions import evaluate
from swarmlang.compiler.findings import AlreadyReportedError, CompileError
from swarmlang.compiler.values import UNKNOWN, Recipe, Scope, leaves
from swarmlang.syntax import tree


class Sizes:
    def __init__(self) -> None:
        self._fewest: dict[tree.Agent, int] = {}

    def fewest_nodes(self, recipe: Recipe) -> int:
        """It holds for any arguments, so each agent is read once."""
        if not isinstance(agent := recipe.declaration, tree.Agent):
            return 1
        if agent not in self._fewest:
            self._fewest[agent] = 0  # in case it is recursive, which the expansion reports
            named = [item for item in agent.body if isinstance(item, tree.Binding | tree.Let)]
            local = [part.name.text for part in (*agent.type_params, *agent.params, *named)]
            scope = Scope(recipe.module, dict.fromkeys(local, UNKNOWN))
            self._fewest[agent] = sum(
                self._made_by(item.value, scope) for item in named if isinstance(item, tree.Binding)
            )
        return self._fewest[agent]

    def _made_by(self, expr: tree.Expr, scope: Scope) -> int:
        while isinstance(expr, tree.Call):
            expr = expr.callee
        with suppress(AlreadyReportedError, CompileError):  # it depends on an argument, or is wrong
            made = leaves(evaluate(expr, scope))
            return sum(self.fewest_nodes(value) for value in made if isinstance(value, Recipe))
        return 0
