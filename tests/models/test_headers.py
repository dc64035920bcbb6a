"""A model's `headers` reach the server, and their secrets reach nothing else."""

import asyncio

import pytest

from tests.support.server import Raw, error

SECRET = 'gw-"secret"-zq81x'
ASK = """
    op Ask { prompt = "hi" }
    swarm S { input q: text?
      a = Ask()
      output a }
"""
HEADERS = '{ "X-Title" = "Triage", "Gateway-Auth" = "Bearer ${GATEWAY_KEY}" }'


@pytest.fixture
def gateway(project, server, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", SECRET)
    project.spec(
        ASK, f'model m = openai("gpt-5.4", base_url = "{server.url}", headers = {HEADERS})'
    )
    return server


def test_a_secret_is_sent_and_is_in_no_file(project, gateway):
    finished = project.ok("run s.swarm --cache --json --trace trace.jsonl --report report.html")
    [call] = gateway.calls
    assert (call.headers["x-title"], call.headers["gateway-auth"]) == ("Triage", f"Bearer {SECRET}")
    assert "authorization" not in call.headers and finished.json["usd"] > 0
    project.write("ir.json", project.load().compile())
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert len(files) > 4 and not any(b"-zq81x" in path.read_bytes() for path in files)
    project.ok("run ir.json")
    assert gateway.calls[1].headers == call.headers


@pytest.mark.parametrize(
    "fault",
    [
        error(401, f"{'x' * 285} {SECRET}"),
        Raw(403, f"<p>Bad {SECRET}</p>"),
        Raw(200, {"choices": [], "echo": SECRET}),
    ],
)
def test_a_secret_that_the_server_quotes_is_in_no_error(project, gateway, fault):
    gateway.answer = lambda call: fault
    finished = project.swarm("run s.swarm")
    finished.failed_with("[key]")
    assert "gw-" not in finished.err


def test_a_new_secret_finds_the_cache_and_another_header_does_not(project, gateway, monkeypatch):
    project.ok("run s.swarm --cache")
    monkeypatch.setenv("GATEWAY_KEY", "another-secret")
    project.ok("run s.swarm --cache")
    assert len(gateway.calls) == 1
    project.write("s.swarm", project.read("s.swarm").replace("Triage", "Other"))
    project.ok("run s.swarm --cache")
    assert len(gateway.calls) == 2


def test_an_application_that_changes_the_secret_sends_the_new_one(project, gateway, monkeypatch):
    async def twice(spec):
        await spec.arun()
        monkeypatch.setenv("GATEWAY_KEY", "another-secret")
        await spec.arun()

    asyncio.run(twice(project.load()))
    assert gateway.calls[1].headers["gateway-auth"] == "Bearer another-secret"


@pytest.mark.parametrize(("value", "phrase"), [("", "not set"), ("a\nb: secret", "characters")])
def test_an_unusable_variable_is_named_first(project, gateway, monkeypatch, value, phrase):
    monkeypatch.setenv("GATEWAY_KEY", value)
    project.swarm("run s.swarm").failed_with("GATEWAY_KEY", phrase)
    assert not gateway.calls


@pytest.mark.parametrize(
    ("header", "phrase"),
    [
        ('"x-api-key" = "abc"', "holds a secret"),
        ('Authorization = "Token abc"', "holds a secret"),
        ('"X-Other" = "Bearer abc"', "holds a secret"),
        ('"X-Other" = "Bearer $KEY"', "as ${NAME}"),
        ('"X-Other" = "${KEY"', "as ${NAME}"),
        ('"X-Other" = "a\\r\\nHost: b"', "one line"),
        ('"X Other" = "a"', "name"),
        ('"X-A" = "a", "x-a" = "b"', "twice"),
        ('"Content-Length" = "1"', "can't be changed"),
        ('"X-Retries" = 3', "must be text"),
    ],
)
def test_a_header_that_cannot_be_right_is_refused_by_check(project, header, phrase):
    project.spec(ASK, f'model m = openai("x", headers = {{ {header} }})')
    project.swarm("check s.swarm").failed_with("`headers`", phrase)


def test_a_header_that_only_sounds_like_a_secret_is_allowed(project):
    headers = '"x-portkey-provider" = "openai", "cf-aig-cache-key" = "a", "X-Cost" = "$5"'
    project.spec(ASK, f'model m = openai("x", headers = {{ {headers} }})')
    project.ok("check s.swarm")
