"""`--cluster`, on a real Dask scheduler and worker processes on loopback."""

import gc
import json
import os
import signal
import socket
import threading
import time

import pytest

from tests.learn import intents
from tests.support.server import completion, error, with_logprobs
from tests.tools.scripts import asking, call_then_repeat

distributed = pytest.importorskip("distributed")

TWO_STEPS = """
    op Draft { prompt = "draft {{ input.q }}" }
    op Mark { each draft: text
      python = "ops.py:mark" }
    op Polish { each draft: text
      prompt = "polish {{ draft }}" }
    swarm S { input q: text
      draft = Draft()
      mark = Mark()
      polish = Polish()
      draft -> mark -> polish
      output polish }
    optimize S { test = "rows.jsonl"
      maximize = {{ output | length % 2 }} }
"""
OPS = """
    import os, pathlib
    def mark(draft, ctx):
        with pathlib.Path(__file__).with_name("pids").open("a") as file:
            file.write(f"{os.getpid()}\\n")
        if draft.endswith("BAD"):
            raise ValueError("no good")
        if draft.endswith("POISON"):
            os._exit(1)
        return f"{draft} {ctx.rng.randrange(1000)}"
"""
VOTE = """
    import std.decide
    model weak = simulated(truth = {{ label.answer }}, accuracy = 0.3, sway = 0.5)
    model strong = simulated(truth = {{ label.answer }}, accuracy = 0.9, sway = 0.5)
    op Ask -> "A" | "B" | "C" { gather heard: text
      prompt = "{{ input.q }} {{ heard }}" }
    swarm S { input q: text
      team = 2 * Ask(model = weak) + [Ask(model = strong)]
      vote = decide.Majority()
      team ~> team
      team ~> vote
      output vote }
    optimize S { label answer: "A" | "B" | "C"
      data = "rows.jsonl"
      maximize = {{ output == label.answer }}
      stages = [edges()]
      max_calls = 400 }
"""
CASCADE = """
    import std.decide
    model cheap = openai("cheap", price = { input = 1, output = 1 })
    model dear = openai("dear", price = { input = 50, output = 50 })
    op Ask { prompt = "{{ input.n }}" }
    op Quote(mark: text) { each said: text
      value = {{ said ~ mark }} }
    swarm S { input n: int
      panel = [Ask(model = cheap), Ask(model = dear)]
      vote = decide.Cascade()
      quote = Quote(choose("?", ""))
      panel ~> vote
      vote -> quote
      output quote }
    optimize S { label answer: text = Ask(model = dear)
      data = "rows.jsonl"
      maximize = {{ output == label.answer }}
      as_good_as = "single"
      tolerance = 0.1
      stages = [choices(), voters()] }
"""
BATCH = "run s.swarm --data rows.jsonl --overwrite --out"


@pytest.fixture(scope="module")
def _workers():
    """A worker that dies is started again, as `dask worker` does."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def cluster(_workers):
    _workers.wait_for_workers(2, timeout=60)
    return f"--cluster {_workers.scheduler_address}"


@pytest.fixture
def job(project, server):
    server.answer = lambda call: call.prompt.upper()
    project.spec(TWO_STEPS)
    project.write("ops.py", OPS)
    project.rows("rows.jsonl", [{"q": f"row {n}"} for n in range(30)])
    return project


def results(project, name):
    keys = ("row", "output", "error", "calls", "usd", "graph")
    return [[line[key] for key in keys] for line in project.lines(name)]


def pids(project):
    return list(map(int, project.read("pids").split()))


def test_a_batch_runs_on_all_workers_and_gives_what_one_machine_gives(job, cluster):
    job.rows("rows.jsonl", [{"q": f"row {n}"} for n in range(30)] + [{"q": "bad"}])
    assert job.swarm(f"{BATCH} there.jsonl {cluster} --trace trace.jsonl").code == 1
    assert len(set(pids(job)) - {os.getpid()}) == len(set(pids(job))) == 2
    job.swarm(f"{BATCH} here.jsonl")
    assert results(job, "there.jsonl") == results(job, "here.jsonl")
    assert "ValueError: no good (ops.py" in job.lines("there.jsonl")[30]["error"]
    kinds = [(line["kind"], bool(line["run"])) for line in job.lines("trace.jsonl")]
    assert (kinds.count(("node", True)), kinds.count(("call", True))) == (92, 61)


def test_a_worker_gets_the_weights_and_the_pools(project, server, cluster):
    server.answer = lambda call: call.shown[-1] if call.shown else "billing"
    project.rows("rows.jsonl", intents.requests(60))
    body = intents.GUESS + "ask = Ask()\nguess -> ask\noutput ask"
    source = intents.spec(body, "stages = [demos(sets = 2)]", "gather hint: Intent")
    project.spec(source.replace("{{ input.text }}", "{{ input.text }} {{ hint }}"))
    project.ok("optimize s.swarm")
    assert project.ok(f'run s.swarm text="parcel courier" {cluster}').out.strip() == "shipping"
    assert "shipping" in server.calls[-1].prompt and server.calls[-1].shown


def test_a_stream_from_a_worker_is_the_whole_output(job, cluster):
    printed = job.ok(f"run s.swarm q=a --stream --json {cluster}").out
    text, result = map(json.loads, printed.splitlines())
    assert text["text"] == result["output"] == job.ok("run s.swarm q=a").out.strip()


def test_a_lazy_port_on_a_worker_knows_the_costs_and_the_confidences(project, server, cluster):
    server.answer = lambda call: with_logprobs(call, ("yes", 0.5))
    project.write(
        "ops.py",
        """
        async def cheapest(sources):
            source = min(sources, key=lambda source: source.cost)
            return f"{source.name} {await source.ask()} {source.confidence:.1f}"
        """,
    )
    project.spec("""
        model dear = openai("x", price = { input = 9, output = 9 })
        op Ask { prompt = "?" }
        op Cheapest { lazy sources: text
          python = "ops.py:cheapest" }
        swarm S { a = Ask(model = dear)
          b = Ask(model = m)
          pick = Cheapest()
          [a, b] -> pick
          output pick }
    """)
    assert project.ok(f"run s.swarm --json {cluster}").json["output"] == "b ['yes'] 0.5"


def test_a_worker_killed_mid_job_costs_no_row_and_no_call(job, server, cluster):
    job.ok(f"{BATCH} here.jsonl")
    job.write("pids", "")
    server.calls.clear()
    once = threading.Lock()

    def answer(call):
        if call.prompt.startswith("polish") and once.acquire(blocking=False):
            os.kill(pids(job)[0], signal.SIGKILL)
        return call.prompt.upper()

    server.answer = answer
    assert "lost the worker" in job.ok(f"{BATCH} there.jsonl {cluster}").err
    assert results(job, "there.jsonl") == results(job, "here.jsonl")
    assert len(server.calls) == 60


@pytest.mark.slow
def test_a_row_that_kills_its_workers_fails_alone(job, cluster):
    job.rows("rows.jsonl", [{"q": "poison"}] + [{"q": f"row {n}"} for n in range(8)])
    job.swarm(f"{BATCH} out.jsonl {cluster}")
    errors = [line["error"] for line in job.lines("out.jsonl")]
    assert errors == ["4 workers died while they ran this row"] + [None] * 8


def test_the_budget_and_the_models_limits_hold_across_workers(job, server, cluster):
    server.answer = lambda call: time.sleep(0.02) or "ok"
    job.spec(TWO_STEPS, 'model m = openai("x", concurrency = 3)')
    job.swarm(f"{BATCH} out.jsonl {cluster} --max-calls 41").failed_with("max_calls = 41")
    assert len(server.calls) == 41 and server.most_in_flight <= 3


@pytest.mark.timeout(60)
def test_a_fatal_error_stops_the_job_with_its_cause(job, server, cluster, caplog):
    """All the rows in flight raise one error, whose traceback grows with each."""
    job.rows("rows.jsonl", [{"q": f"row {n}"} for n in range(64)])
    server.answer = lambda call: error(401, "Wrong key")
    job.swarm(f"{BATCH} out.jsonl {cluster}").failed_with("Wrong key", "OPENAI_API_KEY")
    gc.collect()
    assert "never retrieved" not in caplog.text


def test_eval_fills_the_drivers_cache_with_replies_and_python_results(job, server, cluster):
    there = job.ok(f"eval s.swarm --json {cluster}").json
    here = job.ok("eval s.swarm --json --offline").json
    again = job.ok(f"eval s.swarm --json {cluster}").json
    assert there["score"] == here["score"] == again["score"] and 0 < here["score"] < 1
    assert (len(server.calls), len(pids(job))) == (60, 30)


@pytest.mark.slow
def test_optimize_learns_the_same_lock_file(project, cluster):
    project.spec(VOTE, "")
    project.rows("rows.jsonl", [{"q": str(n), "answer": "ABC"[n % 3]} for n in range(40)])
    locks = []
    for where in ("", cluster):
        project.ok(f"optimize s.swarm --no-lock {where}")
        locks.append(project.read("s.swarm.simulated.lock"))
    assert locks[0] == locks[1] and json.loads(locks[0])


def test_a_choice_and_a_cascade_are_learned_from_a_teacher_that_is_paid_once(
    project, server, cluster
):
    def answer(call):
        n = int(call.prompt)
        knows = call.body["model"] == "dear" or n % 4
        return with_logprobs(call, (f"word{n}", 0.99) if knows else ("what", 0.3))

    server.answer = answer
    project.spec(CASCADE, "")
    project.rows("rows.jsonl", [{"n": n} for n in range(80)])
    project.ok(f"optimize s.swarm {cluster}")
    assert sum(call.body["model"] == "dear" for call in server.calls) == 80
    learned = json.loads(project.read("s.swarm.lock"))["swarms"]["S"]
    assert learned["choices"] == {"quote.mark": ""}
    assert learned["nodes"]["vote"]["arguments"]["by_confidence"]
    runs = [project.ok(f"run s.swarm n={n} --json {cluster}").json for n in (101, 100)]
    assert [(run["output"], run["calls"]) for run in runs] == [("word101", 1), ("word100", 2)]


@pytest.mark.slow
def test_simulate_gives_the_same_figures(project, cluster):
    project.spec("""
        simulate T { tasks = synthetic(count = 2)
          teams = [solo(), standard(4)]
          runs = 8 }
    """)
    here = project.ok("simulate s.swarm --json").json
    assert project.ok(f"simulate s.swarm --json {cluster}").json == here


def test_a_local_model_is_loaded_on_a_worker_and_not_here(project, cluster):
    project.spec(TWO_STEPS, 'model m = local("./no-such-folder")')
    project.write("ops.py", OPS)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("swarmlang.models.local.provider.Local.prepare")
        project.swarm(f"run s.swarm q=a {cluster}").failed_with("no model folder at ./no-such")


def test_workers_run_todays_version_of_what_an_op_imports(job, cluster):
    job.write("ops.py", "from wording import WORD\ndef mark(draft): return WORD")
    for word in ("old", "newer"):
        job.write("wording.py", f"WORD = {word!r}")
        lines = job.ok(f"run s.swarm --data rows.jsonl {cluster}").out.splitlines()
        assert {json.loads(line)["output"] for line in lines} == {f"POLISH {word.upper()}"}


def test_a_tool_runs_on_the_worker_of_its_row(job, server, cluster):
    job.spec("""
        op Mark(draft: text) { python = "ops.py:mark" }
        op Ask { prompt = "{{ input.q }}"
          tools = [Mark] }
        swarm S { input q: text
          ask = Ask()
          output ask }
    """)
    use = {"id": "1", "function": {"name": "Mark", "arguments": '{"draft": "hello"}'}}
    server.answer = lambda call: call.prompt if call.number else completion("", tool_calls=[use])
    assert job.ok(f"run s.swarm q=a {cluster}").out.startswith("hello ")
    assert len(pids(job)) == 1 and os.getpid() not in pids(job)


def test_a_trace_has_the_nodes_of_tools_each_with_its_calls(job, server, cluster):
    job.spec(asking("[Inner]", 'op Inner(word: text) { prompt = "{{ word }}" }'))
    server.answer = call_then_repeat(("Inner", {"word": "a"}), ("Inner", {"word": "b"}))

    def runs(where, name):
        job.ok(f"run s.swarm q=a --trace {name} {where}")
        found = {}
        for line in job.lines(name):
            found.setdefault(line["run"], []).append([line[k] for k in ("kind", "node", "seed")])
        return sorted(found.values())

    there = runs(cluster, "there.jsonl")
    assert there == runs("", "here.jsonl") and len(there) == 3


def test_what_an_op_needs_is_looked_for_on_a_worker_before_any_call(job, server, cluster):
    job.write(
        "ops.py",
        f"""
        import os
        from swarmlang import SetupError
        from swarmlang.extras import needs
        def the_driver():
            if os.getpid() != {os.getpid()}:
                raise SetupError("no licence here")
        @needs(the_driver)
        def mark(draft): ...
        """,
    )
    job.swarm(f"run s.swarm q=a {cluster}").failed_with("the worker tcp://", "no licence here")
    assert not server.calls


def test_a_worker_that_lacks_the_specs_python_is_named(job, cluster):
    job.write("ops.py", f"import os\nassert os.getpid() == {os.getpid()}\ndef mark(draft): ...")
    job.swarm(f"run s.swarm q=a {cluster}").failed_with("the worker tcp://", "can't import")


def test_a_cluster_that_is_not_there_or_has_no_worker_is_named(job, server, monkeypatch):
    monkeypatch.setattr("swarmlang.cluster.connection.CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        job.swarm(f"run s.swarm q=a --cluster {address}").failed_with("can't reach the cluster")
    monkeypatch.setattr("swarmlang.cluster.connection.CONNECT_SECONDS", 30)
    monkeypatch.setattr("swarmlang.cluster.connection.NO_WORKER_SECONDS", 0.3)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as empty:
        finished = job.swarm(f"run s.swarm q=a --cluster {empty.scheduler_address}")
    finished.failed_with("has had no worker", "dask worker")
    assert not server.calls
