"""Checks a reply against its op's `require`, and words the failure for the model."""

from contextlib import suppress
from functools import lru_cache

from swarmlang.ir.graph import Op
from swarmlang.semantics.templates import (
    Variables,
    as_template,
    environment,
    expression,
    render,
    variables_of,
)
from swarmlang.semantics.values import shorten

_BETWEEN_OPERANDS = frozenset(["and", "or", "not", "in", "is", "==", "!=", "<", "<=", ">", ">="])
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_LONGEST_VALUE = 1_000


def unmet(op: Op, variables: Variables) -> str | None:
    """What to tell the model where `reply`, one of the `variables`, fails the `require`."""
    if op.require is None or expression(code := op.require.code)(variables):
        return None
    if op.require_message is not None:
        return render(op.require_message, variables, []).strip().removesuffix(".")
    # An input or a port is never spelled out: the check may be that the reply doesn't hold it.
    constants = {argument.name for argument in op.arguments if not argument.expression}
    facts = []
    for operand in _operands(code):
        with suppress(Exception):  # it means nothing by itself, or an `and` guarded it
            read = variables_of(as_template(operand))
            is_plain = read == {"reply"} and "|" not in operand
            if read and read <= {"reply", *constants} and not is_plain:
                value = shorten(expression(operand)(variables), _LONGEST_VALUE)
                facts.append(f"`{operand}` is {value}")
    where = f", where `reply` is your reply; now {' and '.join(facts)}" if facts else ""
    return f"it must satisfy `{code}`{where}"


@lru_cache(maxsize=1024)
def _operands(code: str) -> tuple[str, ...]:
    """The sides of a condition's comparisons, as they are written."""
    operands, depth = [""], 0
    for _, _, text in list(environment.lex(as_template(code)))[1:-1]:
        depth += _NESTING.get(text, 0)
        if not depth and text in _BETWEEN_OPERANDS:
            operands.append("")
        else:
            operands[-1] += text
    return tuple(dict.fromkeys(filter(None, map(str.strip, operands))))
