"""A real HTTP server on loopback that speaks Chat Completions and the Responses API.

Its answers are scripted. A plain reply is streamed where the request asks for that.
"""

import json
import math
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    body: dict
    headers: dict
    number: int
    path: str = "/v1/chat/completions"

    @property
    def is_responses(self):
        return self.path.endswith("/responses")

    @property
    def turns(self):
        return self.body["input" if self.is_responses else "messages"]

    @property
    def system(self):
        return "".join(m["content"] for m in self.body["messages"] if m["role"] == "system")

    @property
    def prompt(self):
        return self.turns[-1].get("content")

    @property
    def shown(self):
        """The assistant's turns: demonstrations, or replies that were asked for again."""
        return [m["content"] for m in self.body["messages"] if m["role"] == "assistant"]


@dataclass
class Raw:
    """A response other than a plain completion. A status of 0 drops the connection."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Events:
    """A stream. Each event is JSON, or text to send as it is. None drops the connection."""

    events: Iterable


def completion(text, finish="stop", usage=(10, 2), **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return Raw(200, {"choices": [choice], **counts})


def with_logprobs(call, *tokens, text=None):
    """A completion of these tokens, each a text or bytes with its probability.

    As from a real server, it has `logprobs` only where the call asked for them.
    """
    pieces = [token if isinstance(token, bytes) else token.encode() for token, _ in tokens]
    raw = completion(b"".join(pieces).decode() if text is None else text)
    content = [
        {
            "token": piece.decode(errors="backslashreplace"),
            "bytes": list(piece),
            "logprob": math.log(chance),
            "top_logprobs": [],
        }
        for piece, (_, chance) in zip(pieces, tokens, strict=True)
    ]
    raw.body["choices"][0]["logprobs"] = {"content": content} if call.body.get("logprobs") else None
    return raw


def said(text, **fields):
    """An item of a response's output."""
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {**item, "content": [part], **fields}


def response(*output, usage=(10, 2), cached=0, **fields):
    """A reply of the Responses API."""
    counts = {
        "input_tokens": usage[0],
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": usage[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(usage),
    }
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "x", "error": None}
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": counts}
    body |= {"status": "completed", "incomplete_details": None, "output": list(output)}
    return Raw(200, body | fields)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def events_of(raw):
    """A completion or a response as the events of its stream, a word at a time."""
    if "output" in raw.body:
        return list(_response_events(raw.body))
    [choice], events = raw.body["choices"], [chunk(role="assistant")]
    for name, value in choice.get("message", {}).items():
        if name == "tool_calls":
            events += [chunk(tool_calls=[{"index": i, **call}]) for i, call in enumerate(value)]
        elif name != "role":
            events += [chunk(**{name: piece}) for piece in _words(value)]
    events.append(chunk(choice.get("finish_reason")))
    events[-1]["choices"][0]["logprobs"] = choice.get("logprobs")
    return [*events, {**raw.body, "choices": []}, "data: [DONE]\n\n"]


def _response_events(body):
    yield {"type": "response.created", "response": {**body, "output": [], "status": "in_progress"}}
    for item in body["output"]:
        yield {"type": "response.output_item.added", "item": {**item, "content": []}}
        for part in item.get("content", ()):
            for word in _words(part.get("text", "")):
                yield {"type": f"response.{part['type']}.delta", "delta": word}
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _words(value):
    return re.findall(r"\s*\S+|\s+", value) if isinstance(value, str) else [value]


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


class ChatServer(ThreadingHTTPServer):
    """`answer` takes a `Call`, and returns a reply's text, a `Raw` or `Events`.

    `files` are served by GET.
    """

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer = lambda call: "ok"
        self.calls, self.files = [], {}
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # a client that timed out or was killed has hung up


def _is_a_reply(answer):
    body = answer.body if isinstance(answer, Raw) and answer.status == 200 else None
    return isinstance(body, dict) and bool(body.get("choices") or "output" in body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        found = self.server.files.get(self.path, Raw(404))
        self.send(found if isinstance(found, Raw) else Raw(200, found))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            call = Call(body, headers, len(server.calls), self.path)
            server.calls.append(call)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            answer = server.answer(call)
        except Exception as failure:
            answer = error(400, f"the test's own answer failed: {failure!r}")
        finally:
            with server.lock:
                server.in_flight -= 1
        if not isinstance(answer, Raw | Events):
            answer = response(said(answer)) if call.is_responses else completion(answer)
        if body.get("stream") and _is_a_reply(answer):
            answer = Events(events_of(answer))
        (self.stream if isinstance(answer, Events) else self.send)(answer)

    def stream(self, answer):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in answer.events:
            if event is None:
                self.close_connection = True
                return
            if not isinstance(event, str | bytes):
                event = f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
            data = event.encode() if isinstance(event, str) else event
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def send(self, raw):
        if not raw.status:
            self.close_connection = True
            return
        is_text = isinstance(raw.body, str)
        data = (raw.body if is_text else json.dumps(raw.body)).encode()
        self.send_response(raw.status)
        self.send_header("Content-Type", "text/html" if is_text else "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in raw.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
