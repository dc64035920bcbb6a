"""Named metrics, and scores that read inner nodes."""

import pytest

import swarmlang

QUIZ = """
    import std.decide
    import std.score
    model a = simulated(truth = {{ label.answer }}, accuracy = 0.9)
    model b = simulated(truth = {{ label.answer }}, accuracy = 0.3)
    op Ask -> "A" | "B" | "C" { prompt = "{{ input.n }}" }
    swarm S { input n: int
      team = [Ask(model = a), Ask(model = b), Ask(model = b)]
      vote = decide.Majority()
      team ~> vote
      output vote }
    optimize S { label answer: "A" | "B" | "C"
      data = "rows.jsonl"
      stages = [edges(steps = 40)]
      maximize = {{ output == label.answer }}
      MORE }
"""
JUDGED = 'metrics = { nice = score.Judge(rubric = "Be nice.", model = m), cost = {{ calls }} }'
SEARCH = """
    import std.decide
    op Find -> many text { value = {{ ["p" ~ input.n, "p0"] }} }
    op Say(text: text) { gather found: text
      value = {{ text if input.n != 9 else found[99] }} }
    swarm S { input n: int
      find = Find()
      spare = Say("spare")
      odd = Say("odd")
      say = Say("yes")
      find -> say
      find -> odd when {{ input.n % 2 == 1 }}
      odd -> say
      spare ~> say prior 0.1
      output say }
    optimize S { label passage: text
      maximize = MAXIMIZE
      metrics = { METRICS } }
"""
ROWS = [{"n": n, "passage": f"p{n}" if n < 6 else "other"} for n in range(10)]


def search(project, metrics="", maximize="{{ output == 'yes' }}"):
    return project.load(SEARCH.replace("METRICS", metrics).replace("MAXIMIZE", maximize))


def quiz(project, more):
    project.spec(QUIZ.replace("MORE", more))
    project.rows("rows.jsonl", [{"n": n, "answer": "ABC"[n % 3]} for n in range(100)])


def test_metrics_are_shown_with_intervals_everywhere(project):
    spec = search(project, "yes = {{ output == 'yes' }}, size = {{ output | length * input.n }}")
    result = spec.evaluate(ROWS, by="passage")
    yes, size = result.metrics.values()
    # The row that failed passes no test, and has no number.
    assert (yes.score, yes.rows, yes.interval) == (0.9, 10, result.interval)
    assert (size.score, size.rows) == (12, 9) and size.interval[0] < 12 < size.interval[1]
    by_row = {run.example.row.inputs["n"]: run.metrics for run in result.runs}
    assert by_row[2] == {"yes": True, "size": 6} and by_row[9] == {"yes": None, "size": None}
    found = result.to_json()
    assert found["metrics"]["size"] == {"score": 12, "interval": [*size.interval], "rows": 9}
    assert found["by"]["p3"]["metrics"]["size"]["score"] == 9
    assert "size" in str(result) and "<h2>Metrics" in spec.report(result)


def test_a_metric_that_gives_none_or_fails_says_so_and_loses_nothing(project):
    metrics = """some = {{ 1.5 if input.n < 4 else none }}, broken = {{ 1 / (input.n - input.n) }},
        words = {{ [output][0] }}"""
    search(project, metrics)
    project.rows("rows.jsonl", ROWS)
    done = project.ok("eval s.swarm --data rows.jsonl --json")
    found = done.json["metrics"]
    assert (found["some"]["rows"], found["broken"], done.json["score"]) == (4, None, 0.9)
    assert "the metric `broken` failed on 9 rows" in done.err and "`some`" not in done.err
    assert 'a metric is a number or a bool, and this is "yes"' in done.err


def test_a_score_reads_what_nodes_emitted_and_nothing_from_those_that_did_not_run(project):
    metrics = "pruned = {{ nodes.spare | length }}, skipped = {{ nodes['odd'] == [] }}"
    result = search(project, metrics, "{{ label.passage in nodes.find }}").evaluate(ROWS[:8])
    assert result.score == 6 / 8
    assert (result.metrics["pruned"].score, result.metrics["skipped"].score) == (0, 0.5)


def test_a_failed_row_counts_against_a_metric_only_where_it_needs_the_output(project):
    metrics = "found = {{ nodes.find | length }}, some = {{ output > '' if input.n < 3 else none }}"
    result = search(project, metrics).evaluate(ROWS)
    assert (result.failed, result.metrics["found"].rows) == (1, 10)
    assert (result.metrics["some"].score, result.metrics["some"].rows) == (1, 3)


def test_a_judge_is_not_paid_for_a_row_that_failed(project, server):
    server.answer = lambda call: "true"
    source = SEARCH.replace("std.decide", "std.score").replace("MAXIMIZE", "{{ true }}")
    spec = project.load(source.replace("METRICS", 'nice = score.Judge(rubric = "Be nice.")'))
    assert spec.evaluate(ROWS).metrics["nice"].score == 0.9 and len(server.calls) == 9


def test_a_node_that_a_cascade_never_asked_emitted_nothing(project):
    source = QUIZ.replace("Majority", "Cascade").replace("0.3", "0.6")
    more = "metrics = { asked = {{ nodes.values() | select | list | length - 1 }} }"
    project.spec(source.replace("MORE", more))
    result = project.load().evaluate([{"n": n, "answer": "A"} for n in range(30)])
    assert [run.metrics["asked"] for run in result.runs] == [run.calls for run in result.runs]
    assert 2 < result.calls_per_row < 3


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("a = {{ nodes.fnd | length }}", "did you mean `find`?"),
        ("a = {{ nodes.find.title }}", "it is a list"),
        ("a = {{ nodes.find }}", "a score is a number or a bool, and this gives list[text]"),
        ("a = 3", "a score can't be the number 3"),
    ],
)
def test_metrics_are_checked_when_they_are_compiled(project, metrics, message):
    project.spec(SEARCH.replace("METRICS", metrics).replace("MAXIMIZE", "{{ true }}"))
    project.swarm("check s.swarm").failed_with(message, "s.swarm:17:")


def test_the_swarm_itself_sees_neither_nodes_nor_labels(project):
    source = SEARCH.replace("METRICS", "").replace("MAXIMIZE", "{{ true }}")
    project.spec(source.replace('Say("yes")', "Say({{ nodes.find[0] ~ label.passage }})"))
    project.swarm("check s.swarm").failed_with("unknown name `nodes`", "unknown name `label`")


def test_an_error_that_quotes_a_private_node_stays_out_of_the_report(project):
    source = SEARCH.replace("input n: int", "input private n: int").replace('"p" ~', '"secret" ~')
    source = source.replace("MAXIMIZE", "{{ {}[nodes.find[0]] if label.passage == 'p1' else 1 }}")
    spec = project.load(source.replace("METRICS", "a = {{ {}[nodes.find[0]] }}"))
    result = spec.evaluate(ROWS[:4])
    assert "secret1" in next(run.error for run in result.runs if run.error)
    assert "secret" not in spec.report(result)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["edges(steps = 60)", "voters()"])
def test_the_search_tells_apart_two_runs_with_the_same_output(project, stage):
    project.spec(f"""
        import std.decide
        op Say -> "A" {{ prompt = "{{{{ input.n }}}}" }}
        swarm S {{ input n: int
          team = 3 * Say()
          vote = decide.Majority()
          team ~> vote
          output vote }}
        optimize S {{ stages = [{stage}]
          maximize = {{{{ nodes["team[2]"] != [] and nodes["team[0]"] == [] }}}} }}
    """, "model m = simulated()")  # fmt: skip
    result = project.load().optimize([{"n": n} for n in range(100)])
    assert (result.test["start"].score, result.test["optimized"].score) == (0, 1)


@pytest.mark.slow
def test_metrics_steer_nothing_and_are_paid_for_only_on_the_kept_graph(project, server):
    server.answer = lambda call: "true"
    quiz(project, "")
    plain = project.ok("optimize s.swarm --json --no-lock").json
    before = swarmlang.load("s.swarm", lock=False).plan()
    quiz(project, JUDGED)
    done = project.ok("optimize s.swarm --json --no-lock --report r.html").json
    rows = done["test"]["optimized"]["rows"]
    assert len(server.calls) == rows == done["metrics"]["nice"]["rows"]
    assert done["metrics"]["cost"]["score"] == done["test"]["optimized"]["calls_per_row"]
    assert (done["candidates"], done["steps"]) == (plain["candidates"], plain["steps"])
    assert "nice" in project.read("r.html") and "Confusion matrix" in project.read("r.html")
    after = swarmlang.load("s.swarm", lock=False).plan()
    assert after.eval.calls - before.eval.calls == rows
    assert after.optimize.calls - before.optimize.calls == rows


@pytest.mark.slow
def test_a_metric_that_the_budget_cannot_pay_for_is_left_out(project):
    quiz(project, "max_calls = 1000\n metrics = { dear = Panel(), free = {{ calls }} }")
    panel = """agent Panel { judges = 200 * score.Judge(rubric = "Be nice.")
      vote = decide.Majority()
      judges -> vote
      output vote }"""
    project.write("s.swarm", project.read("s.swarm") + panel)
    result = project.load().optimize()
    assert [*result.metrics] == ["free"]
    assert "the metric `dear` was left out to stay within the budget" in result.notes
