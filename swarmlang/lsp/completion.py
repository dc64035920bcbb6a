"""Finds completions: writes a marker at the cursor, and compiles to see what could stand there."""

import re
from collections.abc import Iterator

from swarmlang.compiler.code_parse import open_tag
from swarmlang.diagnostics import Span
from swarmlang.lsp.analysis import Analysis, BufferReader, Buffers
from swarmlang.lsp.code_names import CodeNames, code_in
from swarmlang.lsp.names import Names, completions_of
from swarmlang.lsp.symbols import Completions, Use
from swarmlang.syntax import tree
from swarmlang.syntax.layout import CLOSER, DECLARATION_WORDS
from swarmlang.syntax.parser import reparse
from swarmlang.syntax.tree import walk

MARKER = "_swarmlang_cursor_"
_TAGS = ("for", "endfor", "if", "elif", "else", "endif", "set", "raw", "endraw")
_STRING = r'"(?:[^"\\]|\\.)*"|\'[^\']*\''


def complete(place: Span, buffers: Buffers) -> tuple[Completions, Analysis | None]:
    """Returns the completions at the cursor, and the analysis that their symbols belong to."""
    reader = BufferReader(buffers)
    lines = reader.read(place.file).split("\n")
    line = lines[place.line - 1]
    before = re.sub(r"\w*$", "", line[: place.column - 1], count=1)
    after = re.sub(r"^\w*", "", line[place.column - 1 :])
    if re.fullmatch(r"import\s+(std\.)?", before):
        prefix = "" if before.endswith(".") else "std."
        return completions_of((prefix + name for name in reader.libraries()), "module"), None
    lines[place.line - 1] = before + MARKER + after
    if (text := _repaired(lines, place)) is None:
        return ({} if before else completions_of(DECLARATION_WORDS, "keyword")), None
    analysis = Analysis(place.file, {**buffers, place.file: text})
    completions = _in_code(analysis) or _marked(Names(analysis.root, analysis.scopes).uses)
    # A name that starts with `_` is a file's own affair.
    hidden = {name for name in completions if name.startswith("_") and before.endswith(".")}
    return {
        name: candidate for name, candidate in completions.items() if name not in {MARKER, *hidden}
    }, analysis


def _marked(uses: list[Use]) -> Completions:
    return next((use.completions() for use in uses if use.text == MARKER), {})


def _repaired(lines: list[str], place: Span) -> str | None:
    """Finishes the statement at the cursor so that its declaration parses, and returns the text."""
    for again in (False, True):
        elsewhere: set[int] = set()
        for ending in _endings(lines[place.line - 1]):
            text = "\n".join([*lines[: place.line - 1], ending, *lines[place.line :]])
            declarations, errors = reparse(text, place.file)
            whole = [d for d in declarations if not isinstance(d, tree.Broken)]
            if any(_is_marked(node) for node in walk(whole)):
                return text
            if all(error.span.line != place.line for error in errors):
                elsewhere = elsewhere or {error.span.line for error in errors}
        if again or not elsewhere:
            break
        # Another unfinished line hides the whole declaration, so it is left out.
        lines = ["" if number in elsewhere else line for number, line in enumerate(lines, 1)]
    return None


def _is_marked(node: tree.Syntax) -> bool:
    return MARKER in str(getattr(node, "text", "")) or (
        isinstance(node, tree.String) and MARKER in node.value
    )


def _endings(line: str) -> Iterator[str]:
    yield line
    if (closed := line + _closers(line)) != line:
        yield closed
    if line.startswith(("op ", "agent ", "optimize ")):
        yield closed + " {}"
    else:
        yield closed + " -> none"
        yield closed + " = none"


def _closers(text: str) -> str:
    """Returns the quote and the brackets that close those still open at the end of `text`."""
    code, quote, _ = re.sub(_STRING, "", text).partition('"')
    closers: list[str] = []
    for character in code:
        if character in CLOSER:
            closers.append(CLOSER[character])
        elif closers and character == closers[-1]:
            closers.pop()
    return quote + "".join(reversed(closers))


def _in_code(analysis: Analysis) -> Completions:
    for declaration in analysis.root.declarations:
        for string, bare in code_in(declaration, analysis.semantic_index):
            before, found, _ = string.value.partition(MARKER)
            if not found:
                continue
            start = max(before.rfind("{{"), before.rfind("{%"))
            if not bare and (start < 0 or start < max(before.rfind("}}"), before.rfind("%}"))):
                return {}
            if not bare and re.fullmatch(r"\{%[-+]?\s*", before[start:]):
                return completions_of(_TAGS, "keyword")
            # What follows the cursor may be unfinished, and can't change what is in scope.
            text = before + MARKER + _closers(before if bare else before[start + 2 :])
            if not bare:
                text += " }}" if before[start + 1] == "{" else " %}"
                while tag := open_tag(text):
                    text += f"{{% end{tag[2]} %}}"
            return _marked(
                CodeNames(analysis.root, analysis.semantic_index).of(
                    string, bare, declaration, text
                )
            )
    return {}
