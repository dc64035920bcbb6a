"""Finds a program in a model's reply, and the examples in a docstring. Nothing here runs code."""

import ast
import builtins
import re
from collections.abc import Iterator

from .extraction import FUNCTION, compiles, indentations, program_in, script_in

_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
# What people write between a call and its result.
_GIVES = re.compile(r"\)\s*(?:#\s*)?(?:==?>|==?|->|➞|should return|returns?)\s*")


def extract(message: str, stub: str = "", tests: str = "") -> str:
    """The program in `message`, after `stub`, whose last function it may repeat or continue."""
    return _after(stub, message if compiles(message) else program_in(message, stub, tests))


def extract_script(message: str) -> str:
    """The program in `message` that prints something."""
    return _after("", message if compiles(message) else script_in(message))


def _after(stub: str, code: str) -> str:
    code = code.strip("\n") + "\n"
    if not stub and compiles(code):
        return code
    start, code = "".join(_FUTURE.findall(code)), _FUTURE.sub("", code)
    if code.lstrip().startswith(stub.strip()):
        return start + code
    programs = [f"{start}{stub.rstrip()}\n{body}" for body in indentations(code)]
    return next(filter(compiles, programs), programs[0])


def example_tests(stub: str) -> list[str]:
    """A test for each example in `stub` that calls its last function and gives a literal result."""
    tests = []
    for function in FUNCTION.findall(stub)[-1:]:
        for call, result in dict(_examples(stub, function)).items():
            said = f"{call} should be {result}, and is "
            tests.append(f"_got = {call}\nassert _got == ({result}), {said!r} + repr(_got)")
    return tests


def _examples(stub: str, function: str) -> Iterator[tuple[str, str]]:
    lines = [line.strip() for line in stub.splitlines()]
    calls = re.compile(rf"(?<!def )\b{function}\(")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not (found := calls.search(line)):
            continue
        rest = line[found.start() :]
        pairs = [(rest[: m.start() + 1], rest[m.end() :]) for m in _GIVES.finditer(rest)]
        if line.startswith(">>>"):
            pairs.append((line[3:].strip(), following))
        for call, result in pairs:
            if _stands_alone(call, stub) and (literal := _literal(result)):
                yield ast.unparse(ast.parse(call)), literal
                break


def _stands_alone(call: str, stub: str) -> bool:
    """False for prose, and for a formula such as `f(n) = 1`, whose `n` is not defined."""
    if not compiles(call, "eval"):
        return False
    names = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    return names <= {*FUNCTION.findall(stub), *dir(builtins)}


def _literal(text: str) -> str | None:
    try:
        return repr(ast.literal_eval(text.rstrip(".,")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
