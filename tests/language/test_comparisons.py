"""`check` warns of a comparison that its types decide, and of no other."""

import pytest

import swarmlang

SPEC = """
type Letter = "A" | "B"
op Give -> int {
  prompt = "{% if IN_TEMPLATE %}x{% endif %}"
  require = {{ IN_REQUIRE }}
  value = {{ 1 if IN_VALUE else 0 }}
  reply: int
}
op Same[T = text] -> T { each x: T\n value = {{ x }} }
op Unused[T = text] -> bool { each x: T\n value = {{ x == 0 }} }
swarm S {
  input n: int
  input f: float
  input yes: bool
  input t: text
  input letter: Letter
  input digit: "0" | "1"
  input wide: "B" | "C"
  input letters: list[Letter]
  input ns: list[int]
  input maybe: int?
  input perhaps: Letter?
  input thing: any
  input doc: file
  input point: { x: int }
  input named: { x: text }
  input other: { y: int }
  give = Give()
  same = Same()
  give -> same when {{ IN_WHEN }}
  output same
}
optimize S {
  label answer: text
  maximize = {{ IN_MAXIMIZE }}
}
"""
PLACES = ("TEMPLATE", "REQUIRE", "VALUE", "WHEN", "MAXIMIZE")


def findings(project, code, place="MAXIMIZE"):
    source = SPEC.replace(f"IN_{place}", code.replace("$", "input."))
    for other in PLACES:
        source = source.replace(f"IN_{other}", "true")
    project.spec(source)
    return swarmlang.check("s.swarm")


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ("TEMPLATE", "$n == $t"),
        ("REQUIRE", "reply == $t"),
        ("VALUE", "reply == '1'"),
        ("WHEN", "value == '1'"),
        ("MAXIMIZE", "output == label.answer"),
    ],
)
def test_an_int_is_never_a_text_in_any_place(project, place, code):
    [found] = findings(project, code, place)
    assert found.message == "this `==` is never true: its sides are of type int and text"
    line = project.read("s.swarm").splitlines()[found.span[1] - 1]
    assert found.severity == "warning" and line[found.span[2] - 1 :].startswith("== ")
    assert "`x | int`" in project.swarm("check s.swarm").err


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("$n != $t", "`!=` is always true"),
        ("$yes == 'true'", "bool and text"),
        ("$maybe == $t", "int? and text"),
        ("$letter == 0", "and int"),
        ("'a' == $perhaps", "is never `a`"),
        ("$letter == $digit", '"A" | "B" and "0" | "1"'),
        ("$letters == $letter", "never true"),
        ("$t == ['a']", "text and list[any]"),
        ("$letters == $ns", "never true"),
        ("$doc == $t", "file and text"),
        ("$point == $named", "never true"),
        ("$point == $other", "never true"),
        ("$t in $ns", "`in` is never true"),
        ("$digit not in $letters", "`not in` is always true"),
        ("'C' in $letters", "is never `C`"),
        ("$letter in ['A', 'b']", "is never `b`"),
        ("$n in ('1', '2')", "int and list[text]"),
        ("$n in $t", "int and text"),
        ("$t in $n", "text and int"),
        ("0 < $n < $t", "`<` is an error"),
        ("$t | int == $t", "int and text"),
        ("$t | length == '3'", "int and text"),
        ("$t.strip().lower() == $n", "text and int"),
        ("$n ~ '' == $n", "text and int"),
    ],
)
def test_a_comparison_that_its_types_decide_is_reported(project, code, said):
    [found] = findings(project, code)
    assert said in found.message


def test_no_comparison_that_can_go_either_way_is_reported(project):
    sound = """
        $thing == $n ; $t != $thing ; $n in $thing ; $thing in $t ; $thing in $ns ; $thing < 3
        $maybe == none ; none != $perhaps ; $maybe == $perhaps ; $maybe == $n ; $perhaps == 'A'
        $n == $f ; $yes == $n ; $yes == 1 ; $f >= $n ; $n in [1.0, 'one'] ; $perhaps in ['A', none]
        $letter == $t ; $letter == $wide ; $letter < 'C' ; $letter in 'ABC' ; 'x' in $letter
        $letter | lower == 'a' ; $letter.lower() == 'a' ; $t | int == $n ; $n | string == $t
        $t | int(default = 'x') == 'x' ; $n | default('x') == 'x' ; $ns | sum == $thing.lower()
        $t in $letters ; 'x' in $point ; $ns == [] ; $ns == [1] ; $n in [] ; $ns[0] == $n
        $letters | map('lower') | list == ['a'] ; $point == dict(x = 1) ; $doc.name == $t
        $t[0] == 'a' ; $t | first == 'a' ; $t.split() == $letters ; [1] in [$ns] ; $n in range(3)
        $letter == 'A' != $t ; $t == 'Z' != $wide | lower ; 'Z' == $t == $letter
    """
    code = " or ".join(sound.strip().replace("\n", ";").split(";"))
    assert findings(project, code) == []
