"""`--trace` and `--otel`."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from swarmlang.runtime.tracing.spans import server_attributes
from tests.support.server import completion

SPEC = """
    op Ask -> int { prompt = "{{ input.q }}" }
    op Invert -> float { each n: int
      value = {{ 1 / n }} }
    swarm S { input q: text
      ask = Ask()
      invert = Invert()
      ask -> invert
      output invert }
    optimize S { data = "rows.jsonl"
      maximize = {{ output > 0 }}
      stages = [rewrite()] }
"""
PRICED = 'model m = openai("x", temperature = 0, price = { input = 2, output = 10 })'


@pytest.fixture
def job(project, server):
    server.answer = lambda call: completion(call.prompt, usage=(1_000, 100))
    project.spec(SPEC, PRICED)
    return project


def of_kind(project, kind):
    return [line for line in project.lines("t.jsonl") if line["kind"] == kind]


def test_a_trace_has_each_nodes_input_output_tokens_cost_and_time(job, server):
    replies = ["dunno", "4"]
    server.answer = lambda c: time.sleep(0.05) or completion(replies[c.number], usage=(1_000, 100))
    before = time.time()
    job.ok("run s.swarm q=hi --trace t.jsonl")
    ask, invert = of_kind(job, "node")
    assert (ask["node"], ask["input"], ask["output"]) == ("ask", {"q": "hi"}, [4])
    assert (ask["calls"], ask["input_tokens"], ask["output_tokens"]) == (2, 2_000, 200)
    assert ask["usd"] == pytest.approx(0.006) and ask["seconds"] >= 0.1
    assert (invert["received"], invert["output"], invert["usd"]) == ({"n": [4]}, [0.25], 0)
    assert before < ask["started"] < invert["started"] < time.time()
    calls = of_kind(job, "call")
    assert [(c["reply"], c["attempt"], c["run"]) for c in calls] == [
        ("dunno", 0, ask["run"]),
        ("4", 1, ask["run"]),
    ]
    assert [c["messages"] for c in calls] == [call.body["messages"] for call in server.calls]


def test_a_node_that_fails_is_traced_with_its_error_its_input_and_its_cost(job):
    job.spec(SPEC.replace("value = ", 'prompt = "{{ n }}"\n reply: int\n value = '), PRICED)
    job.swarm("run s.swarm q=0 --trace t.jsonl").failed_with("division by zero")
    ask, invert = of_kind(job, "node")
    assert (ask["error"], invert["error"]) == (None, "invert: in its value: division by zero")
    assert (invert["received"], invert["usd"]) == ({"n": [0]}, pytest.approx(0.003))


@pytest.mark.parametrize("command", ["eval s.swarm", "optimize s.swarm --no-lock"])
def test_the_calls_that_are_not_marked_cached_are_those_that_were_paid(job, server, command):
    job.rows("rows.jsonl", [{"q": str(n - 20)} for n in range(40)])
    for _ in range(2):
        job.ok(f"{command} --trace t.jsonl")
    cached = [line["cached"] for line in of_kind(job, "call")]
    assert 0 < cached.count(False) == len(server.calls) <= cached.count(True)


def test_a_trace_never_spoils_another_file(job):
    job.rows("rows.jsonl", [{"q": "1"}])
    batch = "run s.swarm --data rows.jsonl"
    job.swarm(f"{batch} --trace rows.jsonl").failed_with("is not a trace", code=2)
    job.swarm(f"{batch} --trace a.jsonl --out a.jsonl").failed_with("is the trace", code=2)
    job.swarm(f"{batch} --trace no/t.jsonl").failed_with("can't write no/t.jsonl")
    assert job.lines("rows.jsonl") == [{"q": "1"}]


def test_spans_reach_an_otlp_collector_with_the_gen_ai_attributes(job, server, monkeypatch):
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    received = service.ExportTraceServiceRequest()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{collector.server_port}/v1/traces"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", address)
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=triage")
        job.swarm("run s.swarm 'q=0 is my secret' --otel")
        collector.shutdown()

    about = {a.key: a.value.string_value for a in received.resource_spans[0].resource.attributes}
    assert about["service.name"] == "triage"
    scopes = [scope for resource in received.resource_spans for scope in resource.scope_spans]
    spans = {span.name: span for scope in scopes for span in scope.spans}
    names = ["invoke_workflow S", "invoke_agent ask", "execute_tool invert", "chat x"]
    whole, ask, invert, chat = map(spans.pop, names)
    assert not spans and b"secret" not in received.SerializeToString()
    parents = [span.parent_span_id for span in (ask, invert, chat)]
    assert parents == [whole.span_id, whole.span_id, ask.span_id]
    assert whole.start_time_unix_nano < chat.start_time_unix_nano < ask.end_time_unix_nano
    values = {a.key: a.value.ListFields()[0][1] for a in chat.attributes}
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "server.address": "127.0.0.1",
        "server.port": server.server_port,
        "gen_ai.request.model": "x",
        "gen_ai.request.temperature": 0,
        "gen_ai.usage.input_tokens": 1_000,
        "gen_ai.usage.output_tokens": 100,
    }
    assert {key: values[key] for key in expected} == expected
    assert (invert.status.code, ask.status.code) == (invert.status.STATUS_CODE_ERROR, 0)
    assert {a.key: a.value.string_value for a in ask.attributes}["gen_ai.provider.name"] == "openai"


@pytest.mark.parametrize(
    ("kind", "url", "provider"),
    [
        ("openai", "https://api.groq.com/openai/v1", "groq"),
        ("openai", "https://ours.openai.azure.com/openai/v1", "azure.ai.openai"),
        ("openai", "https://api.x.ai.example.com/v1", "openai"),
        ("google", "https://europe-west4-aiplatform.googleapis.com", "gcp.vertex_ai"),
        ("google", "https://generativelanguage.googleapis.com", "gcp.gemini"),
        ("bedrock", "https://gateway.example.com", "aws.bedrock"),
    ],
)
def test_a_span_names_the_provider_by_its_address(kind, url, provider):
    expected = [provider, url.split("/")[2], 443]
    assert list(server_attributes(kind, url).values()) == expected
