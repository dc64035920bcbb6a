"""Values that depend on a `choose`, and the two ways in which the compiler gets past one.

An expression is computed for every option, and gives a `Chosen` again: that is `Picks.lift`. Code
that needs one definite value, to make nodes or to lower an op, calls `Picks.pick`, and is run once
for each combination of the options that it asked about: that is `Picks.explore`.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from swarmlang.compiler.findings import CompileError, Findings, LimitError, Related
from swarmlang.diagnostics import Span, listing
from swarmlang.semantics.values import shorten

Result = TypeVar("Result")

MAX_COMBINATIONS = 1_024
"""Of the options that shape one swarm, and of those that reach one node or one edge statement."""
THIS_NODE = "\0"
"""Stands for a node's name in the names of its own choices, since replicas are lowered once."""


@dataclass(frozen=True)
class ChoiceRef:
    """One choice. Two that are equal are decided together."""

    span: Span
    labels: str
    """The options as a lock file shows them, as a JSON list."""
    number: int
    """Tells apart the choices that one `choose` makes each time that it is evaluated."""
    name: str | None = None
    """None until a `let`, a parameter or the place where it is used names it."""
    of_models: bool = False

    @property
    def options(self) -> list[Any]:
        return list(json.loads(self.labels))

    def at_node(self, node: str) -> "ChoiceRef":
        return replace(self, name=self.name and self.name.replace(THIS_NODE, node))


@dataclass(frozen=True, eq=False)
class Chosen:
    """A value for each option of a choice. They may depend on other choices in turn."""

    choice: ChoiceRef
    values: tuple[Any, ...]


Case = dict[ChoiceRef, int]
"""The option of each choice that was asked about, in the order of asking."""


class Picks:
    """The options that the compiler is assuming at the moment."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.made = 0
        """How many times `choose` has been evaluated. While it is 0, no value needs searching."""
        self.skipped = 0
        """How many times a choice of models took its first option, since none was explored."""
        self._assumed: Case = {}
        self._ask: Callable[[Chosen], int] | None = None
        findings.circumstances = self._notes

    @property
    def is_assuming(self) -> bool:
        return bool(self._assumed)

    def _notes(self) -> Related:
        """Says which options led to an error. First options go without saying."""
        notes = []
        for choice, option in self._assumed.items():
            name = f"`{choice.name.replace(THIS_NODE, '').lstrip('./')}`" if choice.name else "this"
            if option:
                notes.append((f"where {name} is {shorten(choice.options[option])}", choice.span))
        return tuple(notes[:5])

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Assumes nothing for a while, to compute a constant that other code will also read."""
        assumed, self._assumed = self._assumed, {}
        try:
            yield
        finally:
            self._assumed = assumed

    def lift(self, compute: Callable[..., Any], *operands: Any) -> Any:
        """`compute(*operands)`, for each option of the operands that are `Chosen`."""
        at = next((i for i, operand in enumerate(operands) if isinstance(operand, Chosen)), None)
        if at is None:
            return compute(*operands)
        chosen, before, after = operands[at], operands[:at], operands[at + 1 :]
        if (choice := chosen.choice) in self._assumed:
            return self.lift(compute, *before, chosen.values[self._assumed[choice]], *after)
        self._findings.spend(choice.span, 10 * len(chosen.values))
        values = []
        try:
            for self._assumed[choice], value in enumerate(chosen.values):
                values.append(self.lift(compute, *before, value, *after))
        except CompileError as error:
            error.diagnostic = self._findings.in_context(error.diagnostic)
            raise
        finally:
            del self._assumed[choice]
        return Chosen(choice, tuple(values))

    def hoisted(self, value: Any) -> Any:
        """Turns a list or a record that holds choices into a choice of plain lists or records."""
        if not self.made:
            return value
        if isinstance(value, Chosen):
            return self.lift(self.hoisted, value)
        if isinstance(value, list):
            return self.lift(lambda *items: list(items), *map(self.hoisted, value))
        if isinstance(value, dict):
            fields = map(self.hoisted, value.values())
            return self.lift(lambda *items: dict(zip(value, items, strict=True)), *fields)
        return value

    def named(self, value: Any, name: str, models_too: bool = True) -> Any:
        """Gives a name to the choices in `value` that have none, but not to those in a recipe."""
        renamed: dict[ChoiceRef, ChoiceRef] = {}

        def walk(part: Any, path: str) -> Any:
            if isinstance(part, list):
                return [walk(item, f"{path}[{index}]") for index, item in enumerate(part)]
            if isinstance(part, dict):
                return {key: walk(item, f"{path}.{key}") for key, item in part.items()}
            if not isinstance(part, Chosen) or (is_node_by_node(part) and not models_too):
                return part
            if (choice := part.choice).name is None:
                choice = renamed.setdefault(choice, replace(choice, name=path, number=len(renamed)))
            return Chosen(choice, tuple(walk(item, path) for item in part.values))

        return walk(value, name) if self.made else value

    def pick(self, value: Any, name: str, models_too: bool = True) -> Any:
        """`value` under the options being explored. A choice with no name is called `name`."""

        def walk(part: Any) -> Any:
            if isinstance(part, list):
                return [walk(item) for item in part]
            if isinstance(part, dict):
                return {key: walk(item) for key, item in part.items()}
            if isinstance(part, Chosen) and part.choice.name is not None:
                return walk(part.values[self._option(part)])
            return part

        return walk(self.named(value, name, models_too)) if self.made else value

    def _option(self, chosen: Chosen) -> int:
        if (choice := chosen.choice) in self._assumed:
            return self._assumed[choice]
        if self._ask:
            return self._ask(chosen)
        if choice.of_models:  # released specs may give one to a score
            self.skipped += 1
            return 0
        hint = "only a swarm's own nodes, tools and edges can; give it one value"
        raise CompileError(choice.span, "an `optimize` block can't depend on this choice", hint)

    def explore(
        self, work: Callable[[], Result], span: Span, subject: str
    ) -> list[tuple[Case, Result]]:
        """Runs `work` for each combination of the options that it picks, the first ones first."""
        found: list[tuple[Case, Result]] = []
        pending: list[Case] = [{}]
        while pending:
            given = pending.pop()
            found.append(self._run(work, given))
            asked = list((case := found[-1][0]).items())
            for place, (choice, _) in enumerate(asked):
                others = () if choice in given else range(len(choice.options) - 1, 0, -1)
                pending += [dict([*asked[:place], (choice, option)]) for option in others]
            if len(found) + len(pending) > MAX_COMBINATIONS:
                names = [(c.name or "").replace(THIS_NODE, "").lstrip("./") for c in case]
                raise LimitError(
                    span,
                    f"the choices that {subject} are past the limit of {MAX_COMBINATIONS:,} "
                    f"combinations: {listing(names)}",
                )
        return found

    def _run(self, work: Callable[[], Result], given: Case) -> tuple[Case, Result]:
        case: Case = {}

        def ask(chosen: Chosen) -> int:
            option = case[chosen.choice] = given.get(chosen.choice, 0)
            self._assumed[chosen.choice] = option
            return option

        outer, self._ask = self._ask, ask
        try:
            return case, work()
        except CompileError as error:
            error.diagnostic = self._findings.in_context(error.diagnostic)
            raise
        finally:
            self._ask = outer
            for choice in case:
                del self._assumed[choice]


def is_node_by_node(value: Any) -> bool:
    """Whether it is a `choose` of models that no `let` has named, which each node makes anew."""
    return isinstance(value, Chosen) and value.choice.of_models and value.choice.name is None
