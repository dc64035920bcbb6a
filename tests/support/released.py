"""The models that the specs in `tests/jobs/released/` talk to.

A cache's keys hold the server's address, so those specs name a fixed one that doesn't exist, and
reach the loopback server as their proxy.
"""

import json

from tests.support.panel import key, number
from tests.support.project import ROOT
from tests.tools.scripts import calling, results

RELEASED = ROOT / "tests" / "jobs" / "released"
DATABASES = {"cache.sql": ".swarm/cache.sqlite", "out.jsonl.calls.sql": ".out.jsonl.calls"}
"""Each dump, and the SQLite file that it stands for."""
STEPS = "run steps.swarm --data rows.jsonl --out out.jsonl"
QUESTIONS = (100, 101, 102)


def proxy_variables(server):
    return {
        "HTTP_PROXY": server.origin,
        "http_proxy": server.origin,
        "NO_PROXY": "",
        "no_proxy": "",
    }


def team(call):
    """The honest agent needs demonstrations for some questions, and the strong model for others."""
    n = number(call)
    knows = [True, bool(call.shown), call.body["model"] == "strong"][n % 3]
    return key(n, "liar" in call.system or not knows)


def coder(call):
    return "Here:\n```python\ndef add(x):\n    return x + 1\n```"


def shop(call):
    if call.prompt == "double 21":
        return calling(("Double", {"n": 21}))
    return f"it is {results(call)[0]}" if results(call) else f"old {call.prompt}"


def requests(server):
    """What was sent, in an order that doesn't depend on timing."""
    sent = [{name: call.body[name] for name in ("model", "messages")} for call in server.calls]
    return sorted(sent, key=json.dumps)
