"""Finds a program in a model's reply, and the examples in a docstring. Nothing here runs code."""

import ast
import builtins
import re
import textwrap
import warnings
from collections.abc import Iterator

from markdown_it import MarkdownIt

_PYTHON_FENCES = ("", "py", "python", "python3")
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
_FUNCTION = re.compile(r"^(?:async )?def (\w+)", re.MULTILINE)
# What people write between a call and its result.
_GIVES = re.compile(r"\)\s*(?:#\s*)?(?:==?>|==?|->|➞|should return|returns?)\s*")


def extract(message: str, stub: str = "") -> str:
    """The program in `message`, after `stub`, whose last function it may repeat or continue."""
    code = message if _compiles(message) else _best_block(message, stub)
    code = code.strip("\n") + "\n"
    if not stub or _FUTURE.sub("", code).lstrip().startswith(stub.strip()):
        return code
    start = "".join(_FUTURE.findall(code)) + stub.rstrip() + "\n"
    code = _FUTURE.sub("", code)
    # A body may have lost the indent of its first line, as trimmed replies do, or of them all.
    programs = [start + body for body in (code, f"    {code}", textwrap.indent(code, "    "))]
    return next(filter(_compiles, programs), programs[0])


def _best_block(message: str, stub: str) -> str:
    """Replies often add a usage example, or quote a wrong version before the right one."""
    blocks = [
        token.content
        for token in MarkdownIt("commonmark").disable("html_block").parse(message)
        if token.type == "fence" and token.info.strip().lower() in _PYTHON_FENCES
    ]
    wanted = set(_FUNCTION.findall(stub)[-1:])
    defining = [block for block in blocks if wanted & set(_FUNCTION.findall(block))]
    return defining[-1] if defining else max(blocks, key=len, default=message)


def _compiles(source: str, mode: str = "exec") -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "program", mode, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def example_tests(stub: str) -> list[str]:
    """A test for each example in `stub` that calls its last function and gives a literal result."""
    tests = []
    for function in _FUNCTION.findall(stub)[-1:]:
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
    if not _compiles(call, "eval"):
        return False
    names = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    return names <= {*_FUNCTION.findall(stub), *dir(builtins)}


def _literal(text: str) -> str | None:
    try:
        return repr(ast.literal_eval(text.rstrip(".,")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
