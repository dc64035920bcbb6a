"""A real HTTP server on loopback that speaks Chat Completions, with scripted answers."""

import json
import math
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    body: dict
    headers: dict
    number: int

    @property
    def system(self):
        return "".join(m["content"] for m in self.body["messages"] if m["role"] == "system")

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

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


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


class ChatServer(ThreadingHTTPServer):
    """`answer` takes a `Call`, and returns a reply's text or a `Raw`. `files` are served by GET."""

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
            call = Call(body, {k.lower(): v for k, v in self.headers.items()}, len(server.calls))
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
        self.send(answer if isinstance(answer, Raw) else completion(answer))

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
