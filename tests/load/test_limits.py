"""Past a limit there is a quick refusal that says so, within a cap on memory and CPU time."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.support.server import completion

pytestmark = pytest.mark.slow

# One process tries every case, since starting each by itself would take most of the time.
UNDER_CAP = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from click.testing import CliRunner
from swarmlang.cli.main import swarm
for command in json.load(sys.stdin):
    spent = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    resource.setrlimit(resource.RLIMIT_CPU, (spent + 30, resource.RLIM_INFINITY))
    result = CliRunner().invoke(swarm, command.split())
    print(json.dumps([result.exit_code, result.output[-2000:]]), flush=True)
"""

OP = "op A { gather xs: text\n value = {{ 'a' }} }\n"


def swarm(body):
    return f"{OP}swarm S {{\n{body}\n}}"


def chain(line, count=3_000):
    return "\n".join(line.format(n=n, m=n + 1) for n in range(count))


SPECS = {
    "source": "# " + "x" * 5_000_000,
    "brackets": "let a = " + "(" * 100_000 + "1" + ")" * 100_000,
    "operators": "let a = " + "1 + " * 100_000 + "1",
    "signs": "let a = " + "-" * 100_000 + "1",
    "optionals": "type T = list[text" + "?" * 100_000 + "]\nlet a = range(10000000)",
    "lets": chain("let a{n} = a{m}") + "\nlet a3000 = 1",
    "errors": chain("let name{n} = nome{n}", 2_000),
    "digits": "let a = " + "9" * 10_000,
    "range": "let a = range(1000000000)",
    "repeat": 'let a = "x" * 100000000000',
    "comprehension": "let a = [0 for i in range(100000) for j in range(100000)]",
    "empty comprehension": "let r = range(99999)\nlet a = [0 for i in r for j in r for k in []]",
    "empty loop": swarm("a = A()\nlet r = range(99999)\nfor i in r { for j in r { } }\noutput a"),
    "doubled text": chain("let a{m} = a{n} + a{n}", 60) + '\nlet a0 = "xx"',
    "doubled list": chain("let a{m} = [a{n}, a{n}]", 45)
    + "\nlet a0 = 1\nop B(x: any) { value = {{ 'a' }} }\nswarm S { b = B(a45)\n output b }",
    "doubled nodes": chain("let a{m} = [a{n}, a{n}]", 45)
    + "\nlet a0 = A()\n"
    + swarm("b = a45\n output b"),
    "doubled nothing": chain("let a{m} = [a{n}, a{n}]", 45)
    + "\nlet a0 = []\n"
    + swarm("b = A()\n b.xs -> a45\n a45 -> b\n output b"),
    "doubled fields": chain("let a{m} = [a{n}, a{n}]", 45) + "\nlet a0 = { x = 1 }\nlet b = a45.x",
    "doubled setting": chain("let a{m} = [a{n}, a{n}]", 45)
    + '\nlet a0 = 1\nmodel x = openai("x", extra = { k = a45 })',
    "doubled type": chain("type T{m} = {{ a: T{n}, b: T{n} }}", 45) + "\ntype T0 = text",
    "doubled agents": chain("agent G{m} {{ a = G{n}()\n b = G{n}()\n a -> b\n output b }}", 30)
    + "\nagent G0 { a = A()\n output a }\n"
    + swarm("g = G30()\n output g"),
    "nodes": swarm("a = 1000000 * A()\n output a[0]"),
    "edges": swarm("a = 20000 * A()\n b = 20000 * A()\n a -> b\n output b[0]"),
    "nested expression": "op B { value = {{ " + "(" * 5_000 + "1" + ")" * 5_000 + " }} }",
    "nested template": 'op B { prompt = "' + "{% if 1 %}" * 5_000 + "{% endif %}" * 5_000 + '" }',
    "nested loops": 'op B { prompt = "'
    + "{% for x in [1] %}" * 30
    + "{% endfor %}" * 30
    + '" }\nswarm S { b = B()\n output b }',
    "long number": "op B { value = {{ " + "9" * 10_000 + " }} }",
}

DOUBLING = (
    "{%% set n = namespace(x=%s) %%}{%% for i in range(99) %%}{%% set n.x = %s %%}{%% endfor %%}"
)
TEMPLATES = [
    "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
    "{% for i in range(99999) %}{% for j in range(99999) if false %}{% endfor %}{% endfor %}",
    "{% for i in range(99999) %}" + "x" * 10_000 + "{% endfor %}",
    "{% for i in range(99999) %}{{ 'x' * 99999 }}{% endfor %}",
    "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    DOUBLING % ("'a'", "n.x ~ n.x"),
    DOUBLING % ("[1]", "n.x + n.x"),
    DOUBLING % ("3", "n.x * n.x"),
    DOUBLING % ("1", "[n.x, n.x]") + "{{ n.x }}",
    DOUBLING % ("1", "[n.x, n.x]") + "{{ n.x | tojson }}",
    "{{ range(10**9) | list }}",
    "{{ 'x' * 10**11 }}",
    "{{ [0] * 10**11 }}",
    "{{ 9 ** (9 ** 9) }}",
    "{{ 'x' | center(10**11) }}",
    "{{ 'x'.ljust(10**11) }}",
    "{{ 'x\\ny' | indent(10**11) }}",
    "{{ [1] | batch(10**11, 0) | list }}",
    "{{ [1] | slice(10**11) | list }}",
    "{{ 1.5 | round(10**11, 'floor') }}",
    "{{ '%100000000000s' % 'x' }}",
    "{{ '%*s' | format(10**11, 'x') }}",
    "{{ '{:>100000000000}'.format('x') }}",
    "{{ ('x' * 10**6) | replace('x', 'y' * 10**6) }}",
    "{{ range(99999) | join('x' * 10**6) }}",
    "{{ ('x' * 10**6).join('y' * 10**6) }}",
    "{{ (['x'] * 99999) | map('center', 10**7) | list | length }}",
]


def assert_refused(commands):
    pytest.importorskip("resource")
    arguments = [sys.executable, "-c", UNDER_CAP]
    done = subprocess.run(arguments, input=json.dumps(commands), capture_output=True, text=True)
    results = dict(zip(commands, map(json.loads, done.stdout.splitlines()), strict=False))
    assert done.returncode == 0, (commands[len(results)], done.stderr[-500:])
    assert not {c: text for c, (code, text) in results.items() if code != 1 or "limit" not in text}


def test_a_spec_past_a_limit_is_refused(project):
    files = [
        project.write(f"{n.replace(' ', '-')}.swarm", text.encode()) for n, text in SPECS.items()
    ]
    for file in files:
        file.write_text(file.read_text() + "\nmodel m = simulated()\n")
    assert_refused([f"check {file.name}" for file in files])


def test_a_template_past_a_limit_fails_its_row(project):
    for number, template in enumerate(TEMPLATES):
        source = f'op A {{ prompt = """{template}""" }}\nswarm S {{ a = A()\n output a }}'
        project.write(f"{number}.swarm", f"{source}\nmodel m = simulated()")
    assert_refused([f"run {number}.swarm" for number in range(len(TEMPLATES))])


def test_data_past_a_limit_is_refused(project):
    project.spec("op A { value = {{ 'a' }} }\nswarm S { input q: any\n a = A()\n output a }")
    endless = gzip.compress(b"x" * 10_000_000, 1) * 300
    files = {
        "line.jsonl.gz": endless,
        "line.csv.gz": endless,
        "whole.json.gz": endless,
        "cell.csv": b"q\n" + b"x" * 10_000_001,
        "deep.jsonl": b'{"q": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        "nearly.jsonl": b'{"q": ' + b"[" * 600 + b"]" * 600 + b"}",
        "number.json": b'[{"q": ' + b"9" * 10_000 + b"}]",
    }
    for name, content in files.items():
        project.write(name, content)
    assert_refused([f"run s.swarm --data {name}" for name in files])


def test_a_reply_past_the_limit_fails_only_its_row(project, server):
    server.answer = lambda call: completion("x" * 10_000_000) if call.prompt == "big" else "ok"
    spec = 'op A { prompt = "{{ input.q }}" }\nswarm S { input q: text\n a = A()\n output a }'
    big, small = project.load(spec).run_all([{"q": "big"}, {"q": "small"}])
    assert "past the limit of 10,000,000 bytes" in big.error
    assert (small.output, len(server.calls)) == ("ok", 2)


def test_what_users_really_bring_is_within_the_limits(project):
    spec = project.load("""
        op A -> int {
          value = {{ (input.words | map('upper') | unique | sort | join(' ') | replace(' ', ', ')
                      | length) + ('%d of %s' % (10**12, 2**64)) | length + '{}'.format(1) | int }}
        }
        swarm S { input words: list[text]
          a = A()
          output a }
    """)
    assert spec.run(words=[f"w{n:06}" for n in range(200_000)]).output == 200_000 * 9 - 2 + 37 + 1


def test_a_chain_of_10_000_nodes_runs(project):
    spec = project.load("""
        op Start -> int { value = {{ 1 }} }
        op Next -> int { each n: int
          value = {{ n + 1 }} }
        swarm S { chain = [Start()] + 9999 * Next()
          for i in range(9999) { chain[i] -> chain[i + 1] }
          output chain[-1] }
    """)
    assert spec.run().output == 10_000
