"""Real specs, laid out at random, and random programs from the grammar's corners."""

import random
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmlang.api.formatting import format_text
from swarmlang.compiler.program import compile_file
from swarmlang.lsp.analysis import BufferReader
from swarmlang.project.sources import specs_in
from swarmlang.syntax import layout
from swarmlang.syntax.parser import tokenize
from tests.support.project import ROOT

pytestmark = pytest.mark.slow

SPECS = specs_in([ROOT / "examples"])


def scrambled(text, rng):
    """The same tokens, with spaces, line breaks and numbered comments wherever they may go."""
    numbers, out = count(), []

    def line_end():
        ends = [f' # note {next(numbers)} "{{ ' * (rng.random() < 0.4) for _ in range(3)]
        return "\n".join(ends[: rng.randint(1, 3)]) + "\n" + rng.choice([" ", "\t", "     "])

    busy = rng.choice([0, 0.03, 0.3])
    for chunk in layout.split(tokenize(text)):
        for token, opener in zip(chunk.tokens, chunk.open_at, strict=True):
            free = token == "|" or (opener and opener.start_pos not in chunk.blocks)
            if token == "\n" or (free and rng.random() < busy):
                out.append(line_end())
            out.append(token.strip("\n") + rng.choice([" ", "  ", "\t"]))
        out.append(line_end())
    return "".join(out)


def check_formatting(source):
    formatted = format_text(source)
    assert format_text(formatted) == formatted
    notes, strings = r'# note \d+ "\{', ("STRING", "LONG_STRING")
    assert re.findall(notes, formatted) == re.findall(notes, source)
    before, after = (
        [t for t in tokenize(text) if t.type in strings] for text in (source, formatted)
    )
    assert before == after
    return formatted


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_formatting_never_changes_the_ir(path, seed):
    def ir(text):
        return compile_file(
            str(path), BufferReader({str(path): text}), {}
        ).program.model_dump_json()

    source = scrambled(path.read_text("utf-8"), random.Random(seed))
    assert ir(check_formatting(source)) == ir(source)


def joined(items, separator=", ", most=3):
    return st.lists(items, max_size=most).map(separator.join)


def shapes(*templates, **parts):
    return st.builds(str.format, st.sampled_from(templates), **parts)


def commas(items):
    return st.builds(
        lambda text, last: text + "," * bool(last and text), joined(items), st.booleans()
    )


NAMES = st.sampled_from(
    ["a", "é", "in", "for", "many", "prior", "when", "op", "model", "about", "n" * 45]
)
TYPES = st.recursive(
    st.sampled_from(["text", "a.B", "op", '"a"', '| "a"', '"a" | "b" | "#"'])
    | st.sampled_from(['"a" about "b"', '"a" | "b" about "c"', 'labels("a", about = b)', "about"]),
    lambda inner: shapes(
        "list[{t}]",
        "({t})?",
        "{{ {fields} }}",
        t=inner,
        fields=commas(shapes("{n}: {t}", n=NAMES, t=inner)),
    ),
    max_leaves=5,
)
VALUES = st.recursive(
    NAMES
    | st.sampled_from(["1_0", "2e-3", '"\\"#"', '"""\n a \n\n#b"""', "{{{1:2}}}", "{{ a\n+1}}"]),
    lambda inner: shapes(
        *("- {a}", "{a} - {b}", "{a} * {b}", "({a})", "({a}).{n}", "{n}[{xs}]", "[{xs}]"),
        *("{n}({xs})", "{n}({named})", "({{ {named} }})", "[{a} for {n} in {b}]"),
        a=inner,
        b=inner,
        n=NAMES,
        xs=commas(inner),
        named=commas(shapes("{n} = {v}", n=NAMES, v=inner)),
    ),
    max_leaves=8,
)
DECLARATIONS = shapes(
    "let {n} = {v}",
    "type {n} = {t}",
    "op A[T = {t}]({n}: {t} = {v}) -> {t} {{ each {n}: {t}\n {n} = {v} }}",
    "agent A() {{ for i in ({v}) {{ a, {n}[{v}] ~> [{v}] prior {v} }} }}",
    n=NAMES,
    t=TYPES,
    v=VALUES,
)


@settings(max_examples=120)
@given(source=joined(DECLARATIONS, "\n", 2), seed=st.integers(0, 2**32))
def test_any_program_is_formatted_once_and_for_all(source, seed):
    check_formatting(scrambled(source, random.Random(seed)))
