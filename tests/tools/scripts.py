"""Scripted tool calls for the loopback server."""

import json

from tests.support.server import completion


def calling(*calls):
    """A turn that calls tools: pairs of a name and its arguments, as data or as written."""
    wire = [
        {
            "id": f"id{index}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(calls)
    ]
    return completion(None, "tool_calls", tool_calls=wire)


def results(call):
    return [m["content"] for m in call.body["messages"] if m["role"] == "tool"]


def offered(call):
    return {tool["function"]["name"]: tool["function"] for tool in call.body.get("tools", [])}


def call_then_repeat(*calls, otherwise=lambda call: "inner"):
    """Calls the tools, then answers with their results.

    A request with no tools gets `otherwise`.
    """

    def answer(call):
        if not offered(call):
            return otherwise(call)
        return " | ".join(results(call)) if results(call) else calling(*calls)

    return answer


def asking(tools, declarations="", settings="", result="text", inputs="input q: text"):
    """A spec whose one node has these tools."""
    return f"""
{declarations}
op Ask -> {result} {{
  prompt = "Go."
  tools = {tools}
  {settings}
}}
swarm S {{
  {inputs}
  ask = Ask()
  output ask
}}
"""
