"""The ports and result of an op: all that edges need to know of it."""

from typing import NamedTuple

from swarmlang.compiler.findings import CompileError, Distinct
from swarmlang.compiler.types import resolve
from swarmlang.compiler.values import Scope
from swarmlang.ir.graph import Port
from swarmlang.ir.types import TEXT, Type
from swarmlang.syntax import tree

_TAKEN = {"input": "the row's inputs", "reply": "the model's reply", "ctx": "a Python op's context"}


class Signature(NamedTuple):
    ports: tuple[Port, ...]
    result: Type


def signature_of(op: tree.Op, scope: Scope) -> Signature:
    ports = [item for item in op.body if isinstance(item, tree.Port)]
    names = Distinct("the name")
    for name in [param.name for param in op.params] + [port.name for port in ports]:
        if name.text in _TAKEN:
            message = f"the name `{name.text}` is taken by {_TAKEN[name.text]}"
            raise CompileError(name.span, message, "choose another name")
        names.add(name.text, name.span)
    return Signature(
        tuple(Port(name=p.name.text, mode=p.mode, type=resolve(p.type, scope)) for p in ports),
        resolve(op.result, scope) if op.result else TEXT,
    )
