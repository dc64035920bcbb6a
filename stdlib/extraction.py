"""Finds the program in a model's reply, and the examples in a docstring. Nothing here runs code.

The program is the last definition of each name that is needed, with the blocks that define what
those use. So examples of use, summaries and earlier versions stay out.
"""

import ast
import builtins
import dis
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
# What people write between a call and its result.
_GIVES = re.compile(r"\)\s*(?:#\s*)?(?:==?>|==?|->|➞|should return|returns?)\s*")
FUNCTION = re.compile(r"^(?:async )?def (\w+)", re.MULTILINE)

_PYTHON = (None, "", "py", "python", "python3", "py3")
_STARTS_CODE = re.compile(r"^(?:(?:async )?def |class |import |from \S+ import |@\w)", re.MULTILINE)
_RETURNS = re.compile(r"\s*(?:return|raise|yield)\b")
_ANY_FUNCTION = "def _():\n"
_MOST_CUTS = 8
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BINDINGS = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_FENCE = re.compile(r"`{3,}|~{3,}")
# What may stand before a fence on its line: an indent, a quotation's marks or a list's.
_MARGIN = re.compile(r"[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?")
_LANGUAGE = re.compile(r"[\w+#-]*")
_DEEPEST_CLOSING = 3


class Piece(NamedTuple):
    text: str
    language: str | None
    """What its opening fence names, which may be nothing. None where no fence opened it."""
    is_closed: bool
    """Whether it lies between a pair of fences."""


class _Fence(NamedTuple):
    line: int
    marks: str
    before: str
    """The prose or code that it follows on its line."""
    margin: int
    language: str


class _Block(NamedTuple):
    text: str
    statements: list[ast.stmt]
    defines: set[str]
    """Its functions and classes, without those that are only a signature."""
    binds: set[str]
    """All its global names."""
    needs: set[str]


def extract(message: str, stub: str = "", tests: str = "") -> str:
    """Returns `stub`, then the program in `message`, which may repeat or continue the stub."""
    return _after(stub, message if compiles(message) else program_in(message, stub, tests))


def extract_script(message: str) -> str:
    """Returns the program in `message` that prints something."""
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
    """Makes a test of each example in `stub` that calls its last function and shows a literal."""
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
    """Tells whether an example can run: it is not prose, or a formula such as `f(n) = 1`."""
    if not compiles(call, "eval"):
        return False
    names = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    return names <= {*FUNCTION.findall(stub), *dir(builtins)}


def _literal(text: str) -> str | None:
    try:
        return repr(ast.literal_eval(text.rstrip(".,")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def program_in(message: str, stub: str, tests: str) -> str:
    """Returns the code that `stub` and `tests` need, or else all that `message` defines."""
    texts = _code_in(message)
    # No block is taken only for an import or a constant that the stub has too.
    given = start.binds if (start := _read(stub)) else set()
    blocks = [one._replace(binds=one.binds - given) for text in texts if (one := _read(text))]
    last_function = set(FUNCTION.findall(stub)[-1:])
    wanted = last_function | (checks.needs if (checks := _read(tests)) else set())
    defined = {name for block in blocks for name in block.defines}
    if defined & (last_function or wanted):
        return _assembled(blocks, wanted)
    if stub and (body := _body_in(texts)):
        needs = found.needs if (found := _read(_ANY_FUNCTION + body)) else set()
        return f"{body}\n\n\n{_assembled(blocks, (needs | wanted) - last_function)}".rstrip()
    # Code that doesn't compile is given as it is, so that its error can be reported.
    attempts = [text for text in texts if wanted & set(FUNCTION.findall(text))]
    if attempts:
        return attempts[-1]
    return _assembled(blocks, wanted) or _assembled(blocks, defined) or _likeliest(message)


def script_in(message: str) -> str:
    """Returns the last block that prints, after those that it needs."""
    blocks = [block for text in _code_in(message) if (block := _read(text))]
    printing = [index for index, block in enumerate(blocks) if "print" in block.needs]
    return _assembled(blocks, (), printing[-1]) if printing else program_in(message, "", "")


def compiles(source: str, mode: str = "exec") -> bool:
    return isinstance(_compiled(source, mode), CodeType)


def _compiled(source: str, mode: str = "exec", flags: int = 0) -> object:
    """Returns what `compile` gives, or the error that it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(source, "program", mode, flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return error


def indentations(body: str) -> tuple[str, str, str]:
    """Returns a body as it is, with its first line indented (trimming loses that), and with all."""
    return body, f"    {body}", textwrap.indent(body, "    ")


def _as_body(text: str) -> str | None:
    return next((body for body in indentations(text) if compiles(_ANY_FUNCTION + body)), None)


def _body_in(texts: list[str]) -> str | None:
    """Finds the last code that compiles only inside a function, preferring one that returns."""
    bodies = [body for text in texts if not compiles(text) and (body := _as_body(text))]
    returning = [body for body in bodies if any(map(_RETURNS.match, body.split("\n")))]
    return next(reversed(returning or bodies), None)


def _likeliest(message: str) -> str:
    """Picks the longest block, preferring those that compile, for a reply that defines nothing."""
    pieces = [piece for piece in pieces_of(message) if piece.language in _PYTHON and piece.text]
    ranked = (
        (language is not None, compiles(text), len(text), text) for text, language, _ in pieces
    )
    return max(ranked, default=(message,))[-1]


def _code_in(message: str) -> list[str]:
    """Returns each piece that may be Python, joined to the indented ones that go on with it."""
    runs: list[list[str]] = []
    last_fenced: list[str] = []
    for piece in pieces_of(message):
        if piece.language not in _PYTHON or not (text := _without_prose(piece)):
            continue
        if piece.language is not None and last_fenced and _goes_on(last_fenced[-1], text):
            last_fenced.append(text)
        else:
            runs.append(run := [text])
            last_fenced = last_fenced if piece.language is None else run
    texts = []
    for run in runs:
        whole = "\n".join(run)
        texts += [whole] if len(run) == 1 or compiles(whole) or _as_body(whole) else run
    return list(map(_unindented, texts))


def _goes_on(before: str, text: str) -> bool:
    """Tells whether `text` continues a function or a class. A line quoted again does not."""
    lines = before.split("\n")
    if not text[0].isspace() or set(text.split("\n")) <= set(lines):
        return False
    indents = [
        len(line) - len(line.lstrip()) for line in lines if line[:1].isspace() and line.strip()
    ]
    last_indent = len(lines[-1]) - len(lines[-1].lstrip())
    return not (_RETURNS.match(lines[-1]) and last_indent <= min(indents, default=0))


def _unindented(text: str) -> str:
    """Dedents a program that is indented as a whole, as in Markdown's other kind of code block."""
    flush = textwrap.dedent(text)
    return flush if flush != text and _STARTS_CODE.match(flush) and compiles(flush) else text


def _without_prose(piece: Piece) -> str:
    """Cuts unfenced code down to what lies between its first definition and the prose after it."""
    text = piece.text
    if piece.is_closed or not (start := _STARTS_CODE.search(text)):
        return text
    if compiles(text) or _as_body(text):
        return text
    lines = text[start.start() :].split("\n")
    for _ in range(_MOST_CUTS):
        number = getattr(_compiled("\n".join(lines)), "lineno", None) or 0
        line = lines[number - 1] if 1 < number <= len(lines) else " "
        if line[:1].isspace() or _STARTS_CODE.match(line):
            break
        lines = lines[: number - 1]
    return "\n".join(lines).rstrip()


def _read(text: str) -> _Block | None:
    code, tree = _compiled(text), _compiled(text, flags=ast.PyCF_ONLY_AST)
    if not (isinstance(code, CodeType) and isinstance(tree, ast.Module)):
        return None
    defines = {one.name for one in tree.body if isinstance(one, _DEFINITIONS) and _has_code(one)}
    binds = set(_names_in(code, "STORE"))
    reads = {name for inner in _nested(code) for name in _names_in(inner, "LOAD")}
    return _Block(text, tree.body, defines, binds, reads - binds)


def _has_code(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    return isinstance(definition, ast.ClassDef) or not all(map(_is_filler, definition.body))


def _is_filler(statement: ast.stmt) -> bool:
    """Tells whether a statement is a docstring, `...` or `pass`."""
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Pass)


def _names_in(code: CodeType, action: str) -> Iterator[str]:
    """Yields the global names that code loads or stores. `symtable` would take quadratic time."""
    wanted = (f"{action}_NAME", f"{action}_GLOBAL")
    return (step.argval for step in dis.get_instructions(code) if step.opname in wanted)


def _nested(code: CodeType) -> Iterator[CodeType]:
    pending = [code]
    while pending:
        yield (found := pending.pop())
        pending += [value for value in found.co_consts if isinstance(value, CodeType)]


def _assembled(blocks: list[_Block], wanted: Iterable[str], root: int | None = None) -> str:
    """Joins the blocks that define the `wanted` names and their needs, in the reply's order."""
    homes = {
        name: index
        for index, block in enumerate(blocks)
        for name in block.binds
        if not hasattr(builtins, name)
    }
    # A definition counts for more than an import of it, which examples of use begin with.
    homes |= {name: index for index, block in enumerate(blocks) for name in block.defines}
    pending = [homes[name] for name in wanted if name in homes] + ([] if root is None else [root])
    chosen = set()
    while pending:
        if (index := pending.pop()) not in chosen:
            chosen.add(index)
            pending += [homes[name] for name in blocks[index].needs if name in homes]
    parts = []
    for index in sorted(chosen):
        is_outdated = index != root and any(homes[name] != index for name in blocks[index].defines)
        parts.append(_bindings_of(blocks[index]) if is_outdated else blocks[index].text)
    return "\n\n\n".join(parts)


def _bindings_of(block: _Block) -> str:
    """Returns only the definitions of an outdated block, since its checks would fail."""
    lines = block.text.split("\n")
    for statement in block.statements:
        if not isinstance(statement, _BINDINGS) and not statement.col_offset:
            first, last = statement.lineno - 1, statement.end_lineno or statement.lineno
            lines[first:last] = [""] * (last - first)
    return "\n".join(lines).rstrip()


def pieces_of(message: str) -> Iterator[Piece]:
    """Splits a message at its fences. Text outside them is kept, as an opening may be missing."""
    lines = re.split(r"\r\n?|\n", message)
    fences = [fence for number, line in enumerate(lines) if (fence := _fence(number, line))]
    start, opened = 0, None
    for index, fence in enumerate(fences):
        following = fences[index + 1] if index + 1 < len(fences) else None
        if opened is None or _ends(opened, fence, following):
            yield _piece([*lines[start : fence.line], fence.before], opened, not fence.language)
            start, opened = fence.line + 1, fence if fence.language or not opened else None
    yield _piece(lines[start:], opened, False)


def _fence(number: int, line: str) -> _Fence | None:
    if not (found := _FENCE.search(line)):
        return None
    before, after = line[: found.start()], line[found.end() :].strip().lower()
    language = _LANGUAGE.match(after)[0]  # type: ignore[index]
    if _MARGIN.fullmatch(before):
        return None if found[0] in after else _Fence(number, found[0], "", len(before), language)
    ends_line = found[0][0] == "`" and after == language
    return _Fence(number, found[0], before, 0, language) if ends_line else None


def _ends(opened: _Fence, fence: _Fence, following: _Fence | None) -> bool:
    """Tells whether `fence` closes `opened`. A shorter or deeper one is code, as in a docstring."""
    if not fence.marks.startswith(opened.marks) or fence.margin > opened.margin + _DEEPEST_CLOSING:
        return False
    # So is one at the end of a line of code, if a proper one is still to come.
    return not fence.before or bool(fence.language) or not following or bool(following.language)


def _piece(lines: list[str], opened: _Fence | None, ended: bool) -> Piece:
    if opened and (width := opened.margin):
        lines = [line[:width].lstrip(" \t>") + line[width:] for line in lines]
    text = "\n".join(lines).rstrip().lstrip("\n")
    return Piece(text, opened.language, ended) if opened else Piece(text, None, False)
