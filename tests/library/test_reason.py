import json

import pytest

from tests.tools.scripts import calling, results


def reasoning(project, recipe, declarations="", **options):
    source = f"""
        import std.decide
        import std.reason
        type Letter = "A" | "B" | "C"
        {declarations}
        swarm S {{
          input question: text
          input hidden: text?
          solver = reason.{recipe}
          output solver
        }}
    """
    return project.load(source, **options).run(question="Which?")


PATTERNS = {
    "Direct": 1,
    "Adversary": 1,
    "ChainOfThought": 2,
    "TreeOfThought": None,
    "Reflexion": None,
    "SelfConsistency": 10,
    "Debate": 6,
}


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize(
    ("type_", "fits"),
    [
        ("Letter", lambda value: value in "ABC"),
        ("Point", lambda value: isinstance(value["x"], int)),
        ("text", lambda value: value.startswith("Simulated")),
    ],
)
def test_every_pattern_answers_in_any_type(project, name, type_, fits):
    run = reasoning(project, f"{name}[{type_}]()", "type Point = { x: int }", backend="simulate")
    assert fits(run.output) and not run.warnings
    assert PATTERNS[name] in (None, run.calls)


@pytest.mark.parametrize("name", PATTERNS)
def test_task_replaces_the_inputs_in_every_prompt(project, server, name):
    fields = {"argument": "so", "answer": "A", "feedback": "no", "passed": False}
    server.answer = lambda call: "7" if "Rate" in call.system else json.dumps(fields)
    reasoning(project, f"{name}(task = {{{{ input.question }}}})")
    assert {call.prompt.split("\n")[0] for call in server.calls} == {"Which?"}


def test_a_role_goes_in_the_system_text_and_the_inputs_in_the_prompt(project, server):
    reasoning(project, 'Direct("a botanist")')
    [call] = server.calls
    assert "You are a botanist." in call.system and call.prompt.startswith("question: Which?")


def test_a_chain_of_thought_builds_on_all_its_steps(project, server):
    server.answer = lambda call: "B" if call.number == 3 else f"step {call.number}"
    assert reasoning(project, "ChainOfThought[Letter](3)").output == "B"
    assert server.calls[3].prompt.endswith("Reasoning: step 0\nstep 1\nstep 2")


def test_a_tree_keeps_its_best_rated_branches(project, server):
    def answer(call):
        if call.system.startswith("Rate"):
            return call.prompt.rpartition("step ")[2]
        return "C" if "Reasoning:" in call.prompt else f"step {call.number}"

    server.answer = answer
    run = reasoning(project, "TreeOfThought[Letter](breadth = 2, depth = 2)")
    assert (run.output, run.calls) == ("C", 2 + 2 + 4 + 4 + 1)
    kept = server.calls[-1].prompt.split("\n\nReasoning: ")[1:]
    assert [line.split("\n")[1] for line in kept] == ["step 7", "step 6"]


def test_a_tree_of_the_users_own_states(project, server):
    ops = """
        op One -> int { value = {{ 1 }} }
        op Double -> int { each n: int\n prompt = "{{ n }}" }
        op Sum -> int { gather leaves: int\n value = {{ leaves | sum }} }
    """
    server.answer = lambda call: str(2 * int(call.prompt))
    steps = "root = One, branch = Double, prune = reason.All, conclude = Sum"
    run = reasoning(project, f"TreeOfThought(3, 2, {steps})", ops)
    assert (run.output, run.calls) == (9 * 4, 3 + 9)


@pytest.mark.parametrize(("rounds", "output", "calls"), [(0, 0, 1), (1, 1, 3), (4, 2, 6)])
def test_reflexion_revises_until_the_answer_passes(project, server, rounds, output, calls):
    def answer(call):
        if call.system.startswith("Check"):
            return json.dumps({"feedback": "more", "passed": call.prompt.endswith("2")})
        assert not call.number or call.prompt.endswith("Criticism: more")
        return str(call.number // 2)

    server.answer = answer
    # The type is not given: it follows from the user's op.
    recipe, guess = f"Reflexion({rounds}, attempt = Guess)", 'op Guess -> int { prompt = "?" }'
    run = reasoning(project, recipe, guess)
    assert (run.output, run.calls) == (output, calls)


def test_self_consistency_votes_over_the_users_solver(project, server):
    server.answer = lambda call: "ABCBB"[call.number]
    guess = 'op Guess -> Letter { prompt = "?" }'
    assert reasoning(project, "SelfConsistency(solver = Guess)", guess).output == "B"


def test_a_debate_is_decided_by_its_last_round(project, server):
    def answer(call):
        heard = call.prompt.count("A debater answered A, because: it is first")
        return json.dumps({"argument": "it is first", "answer": "C" if heard == 3 else "A"})

    server.answer = answer
    assert reasoning(project, "Debate[Letter]()").output == "C"
    server.answer = lambda call: "B" if "Another agent" in call.prompt else "A"
    debaters = "[reason.Direct[Letter], reason.Adversary[Letter]]"
    run = reasoning(project, f"Debate(3, debaters = {debaters}, vote = decide.Majority)")
    assert (run.output, run.calls) == ("B", 6)


def test_react_uses_the_users_tools(project, server):
    def answer(call):
        seen = results(call)
        return seen[-1] if len(seen) == 2 else calling(("Square", {"n": int([3, *seen][-1])}))

    server.answer = answer
    square = "op Square(n: int) -> int { value = {{ n * n }} }"
    run = reasoning(project, "ReAct[int]([Square], max_turns = 4)", square)
    assert (run.output, run.calls) == (81, 3)


def test_potential_edges_do_not_change_a_type_that_fixed_edges_settle(project):
    spec = project.load("""
        import std.reason
        import std.decide
        type Letter = "A" | "B"
        swarm S {
          input question: text
          team = [reason.TreeOfThought[Letter](depth = 2), reason.Direct[Letter]()]
          vote = decide.Majority()
          nodes(team) ~> nodes(team)
          team ~> vote
          output vote
        }
    """)
    assert spec.using(backend="simulate").run(question="Which?").output in ("A", "B")
