"""One loopback server for every optimizer, which counts what each job asks of the two models.

A job calls `/JOB/v1/chat/completions` with the model `task` or `writer`. A request for `task` that
the job has made before is not counted again, so every optimizer has a cache.
"""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Body = dict[str, Any]
Models = Callable[[Body, str], Body]
"""Takes a request and a salt for the writer's sampling, and gives a completion."""


def completion(text: str, read: int, written: int, finish: str = "stop") -> Body:
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}}


class Meter(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, models: Models) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._models, self._lock = models, threading.Lock()
        self._asked: Counter[str] = Counter()
        self.bills: dict[str, Counter[str]] = defaultdict(Counter)
        """By job: `calls` and `tokens` in all, and the `writer`'s calls among them."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, job: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{job}/v1"

    def complete(self, job: str, body: Body) -> Body:
        key, is_writer = json.dumps([job, body["messages"]]), body["model"] == "writer"
        with self._lock:
            repeat = self._asked[key]
            self._asked[key] += 1
        reply = self._models(body, str(repeat))
        if is_writer or not repeat:
            tokens = reply["usage"]["prompt_tokens"] + reply["usage"]["completion_tokens"]
            with self._lock:
                self.bills[job].update(calls=1, tokens=tokens, writer=int(is_writer))
        return reply


class _Handler(BaseHTTPRequestHandler):
    server: Meter

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = json.dumps(self.server.complete(self.path.split("/")[1], body)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass
