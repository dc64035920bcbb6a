import os
import textwrap

import pytest

from swarmlang.api.formatting import format_text
from swarmlang.project.sources import specs_in
from tests.support.project import ROOT

UGLY, TIDY = "let  k=3\n", "let k = 3\n"
LONG = "x" * 40

STYLE = {
    "spaces": (
        'import  std . decide  as d\nlet a=[ -1,2*-x [0] ,f ( b=3 ) . c-1 ]\nlet r={"a b"=1,c={}}',
        "import std.decide as d\nlet a = [-1, 2 * -x[0], f(b = 3).c - 1]\n"
        'let r = { "a b" = 1, c = {} }',
    ),
    "keywords as names": (
        "let a=[in [0]-for for for in[prior (1)]]",
        "let a = [in[0] - for for for in [prior(1)]]",
    ),
    "blocks stand apart": (
        "\n\nlet a=1\n# about A\nop A[T=text,](x:list "
        "[T]?=none)->many(T){value={{x}}}\nswarm S{\n\n}",
        """
        let a = 1

        # about A
        op A[T = text](x: list[T]? = none) -> many (T) {
          value = {{ x }}
        }

        swarm S {}
        """,
    ),
    "teachers": (
        "optimize S{label a:list[int]?=A[int](model=m)\nlabel b:{x:text}=B()}",
        """
        optimize S {
          label a: list[int]? = A[int](model = m)
          label b: { x: text } = B()
        }
        """,
    ),
    "graphs": (
        "swarm S{\n\n\tfor i in[0]{a,b->[c]~>d prior(0.5)when{{v}}}\n\n\n\n output  many d\n\n}",
        """
        swarm S {
          for i in [0] {
            a, b -> [c] ~> d prior (0.5) when {{ v }}
          }

          output many d
        }
        """,
    ),
    "a last comma keeps lines apart": (
        "let a = f(1,\n2)\nlet b = f([1,], 2)",
        "let a = f(1, 2)\nlet b = f(\n  [\n    1,\n  ],\n  2,\n)",
    ),
    "long lines": (
        f"let a = [f({LONG}) for {LONG} in {LONG}]\nlet b = ({LONG} + {LONG} - {LONG})\n"
        f"op A({LONG}: int) -> {{ {LONG}: int, b: int }} {{}}",
        f"""
        let a = [
          f({LONG})
          for {LONG} in {LONG}
        ]
        let b = (
          {LONG}
          + {LONG}
          - {LONG}
        )

        op A(
          {LONG}: int,
        ) -> {{ {LONG}: int, b: int }} {{}}
        """,
    ),
    "enums": (
        'type A = |"a"|"b"\ntype B = "a" # first\n|"b" |\n"c"',
        'type A = "a" | "b"\ntype B =\n  | "a"  # first\n  | "b"\n  | "c"',
    ),
    "comments": (
        "#top\nlet a = [ # open\n1 #one\n, #comma\n\n  # two\n2\n# end\n]   #after  \n# last",
        "#top\nlet a = [  # open\n  1,  #one\n  #comma\n\n "
        " # two\n  2,\n  # end\n]  #after\n# last",
    ),
}


@pytest.mark.parametrize("case", STYLE)
def test_the_style(case):
    source, expected = STYLE[case]
    expected = textwrap.dedent(expected).strip() + "\n"
    assert format_text(source) == expected
    assert format_text(expected) == expected


def test_a_prompt_keeps_every_byte():
    prompt = '"""\n\t  a  \n\n \n\t    # b {{x}}\x0c\u2028 \\n\n      """'
    assert format_text(f"op A{{prompt={prompt}}}") == f"op A {{\n  prompt = {prompt}\n}}\n"


def test_the_specs_of_this_repository_are_formatted(project):
    folders = [ROOT / name for name in ("stdlib", "examples", "swarmlang", "docs", "tests")]
    assert len(specs_in(folders)) > 15
    project.ok(f"fmt --diff {' '.join(map(str, folders))}")


def test_folders_check_and_diff(project):
    for name in ("a.swarm", "sub/b.swarm", ".venv/c.swarm", "notes.txt"):
        project.write(name, UGLY)
    tidy = project.write("tidy.swarm", TIDY)
    written = tidy.stat().st_ino
    checked = project.swarm("fmt --check")
    assert (checked.code, checked.out) == (1, "would format a.swarm\nwould format sub/b.swarm\n")
    assert "-let  k=3\n+let k = 3\n" in project.swarm("fmt --diff a.swarm").out
    assert project.read("a.swarm") == UGLY
    project.ok("fmt . a.swarm")
    assert project.read("a.swarm") == project.read("sub/b.swarm") == TIDY
    assert project.read(".venv/c.swarm") == project.read("notes.txt") == UGLY
    assert tidy.stat().st_ino == written
    project.ok("fmt --check")


def test_standard_input(project):
    assert project.ok("fmt -", stdin=UGLY).out == TIDY
    project.swarm("fmt -", stdin="let = ").failed_with("<stdin>:1:")
    project.swarm("fmt - a.swarm").failed_with("alone", code=2)


def test_a_bad_file_is_left_and_the_others_are_formatted(project):
    broken = project.write("a.swarm", UGLY + "op A { prompt = }\n").read_bytes()
    project.write("b.swarm", b"let a=1 # \xff\n")
    project.write("c.swarm", UGLY).chmod(0o444)
    project.write("d.swarm", UGLY)
    project.swarm("fmt . gone.swarm").failed_with(
        "a.swarm:2:17", "b.swarm:1: this is not UTF-8", "c.swarm: it is read-only", "no file gone"
    )
    assert (project.folder / "a.swarm").read_bytes() == broken
    assert (project.read("c.swarm"), project.read("d.swarm")) == (UGLY, TIDY)


def test_line_ends_marks_modes_and_links_are_kept(project):
    path = project.write("a.swarm", b'\xef\xbb\xbflet a="""x\r\ny"""\r\n')
    path.chmod(0o640)
    (link := project.folder / "link.swarm").symlink_to(path)
    project.ok("fmt link.swarm")
    assert path.read_bytes() == b'\xef\xbb\xbflet a = """x\r\ny"""\r\n'
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_a_full_disk_loses_nothing(project, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    project.write("a.swarm", UGLY)
    monkeypatch.setattr(os, "fsync", full)
    project.swarm("fmt a.swarm").failed_with("can't write a.swarm: No space")
    assert [(f.name, f.read_text()) for f in project.folder.iterdir()] == [("a.swarm", UGLY)]


def test_a_fault_of_the_formatter_itself_loses_nothing(project, monkeypatch):
    project.write("a.swarm", "let a = [1,  2]\n")
    monkeypatch.setattr("swarmlang.syntax.formatter._COMMA.text", " +")
    refused = project.swarm("fmt a.swarm")
    assert refused.code == 1 and "would change what it says" in refused.err
    assert project.read("a.swarm") == "let a = [1,  2]\n"


def test_a_lock_file_stays_valid(project):
    project.ok("init .")
    tidy = project.read("triage.swarm").replace("{{ label.queue }}", "{{label.queue}}")
    project.write("triage.swarm", tidy.replace("staff ~> vote", "staff~>vote when{{value!=none}}"))
    project.ok("optimize triage.swarm")
    before = project.ok("compile triage.swarm").json
    assert "formatted triage.swarm" in project.ok("fmt").out
    assert before["overlays"] and project.ok("compile triage.swarm").json == before


@pytest.mark.parametrize("command", ["fmt --check", "check"])
def test_it_starts_without_the_heavy_libraries(project, command):
    spec = ROOT / "examples/triage/triage.swarm"
    process = project.start(f"{command} {spec}", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    log = process.communicate()[1]
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert process.returncode == 0 and "lark" in imported
    assert not imported & {"torch", "openai", "numba", "numpy", "pygls"}
