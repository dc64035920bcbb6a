"""Any server that speaks Chat Completions, through the `openai` package."""

import json
import os
import time
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from swarmlang.contracts import Reply, Request, Traits, TransientError
from swarmlang.diagnostics import ModelError, OutageError
from swarmlang.ir.models import OpenAIModel
from swarmlang.models import openai_wire as wire
from swarmlang.models.openai_link import Link
from swarmlang.models.prices import Pricing, published, stated
from swarmlang.semantics.values import digest

_DEFAULT_URL = "https://api.openai.com/v1"
_HINTS = {
    401: "check the key in {variable}",
    403: "check that the key in {variable} may use this model",
    404: "check the model's name, and that the address ends where `/chat/completions` begins",
}


class OpenAIChat:
    def __init__(self, spec: OpenAIModel) -> None:
        self._spec = spec
        self._url = (spec.base_url or os.environ.get("OPENAI_BASE_URL") or _DEFAULT_URL).rstrip("/")
        # OPENAI_API_KEY is for OpenAI: a server that the spec names gets only a key that it names.
        self._variable = spec.api_key_env or (None if spec.base_url else "OPENAI_API_KEY")
        self._key = os.environ.get(self._variable, "").strip() if self._variable else "none"
        try:
            address = urlsplit(self._url)
            is_valid = (
                address.scheme in ("http", "https") and address.hostname and address.port != 0
            )
        except ValueError:
            address, is_valid = urlsplit(""), False
        self._has_address = bool(is_valid) and self._url.isprintable()
        fields = (
            f for end, f in wire.MAX_TOKENS_FIELD.items() if (address.hostname or "").endswith(end)
        )
        self._max_tokens_field = next(fields, "max_tokens")
        self._sends_schema = True
        self._link: Link | None = None
        self.traits = Traits(
            label=f"{spec.name} at {address.scheme}://{address.netloc.rpartition('@')[2]}",
            identity=digest([self._url, spec.name, spec.temperature, spec.extra]),
            wraps=wire.WRAPS,
            concurrency=spec.concurrency,
            rpm=spec.rpm,
            tpm=spec.tpm,
            max_tokens=spec.max_tokens,
            retries=spec.retries,
        )

    async def prepare(self, probe: bool) -> None:
        if not self._key:
            hint = (
                f"set it, as in `export {self._variable}=...`; "
                f"any text does for a server that needs none"
            )
            raise ModelError(
                f"{self.traits.label} needs a key, and {self._variable} is not set", hint
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"the key in {self._variable} has characters that no key has")
        if not self._has_address:
            setting = "`base_url`" if self._spec.base_url else "OPENAI_BASE_URL"
            raise ModelError(f"{setting} must be an address such as http://localhost:8000/v1")
        self._link = Link(self._url, self._key, openais_account=not self._spec.base_url)
        self.price(1, 1)  # loads the price list now, and not while replies wait to be read
        if probe:
            # A free request, so that another model isn't paid before this one is found to be down.
            try:
                await self._link.send("/models", None, timeout=10)
            except TransientError as error:
                if error.unreachable:
                    raise self.traits.unreachable(error.cause) from error
            except OutageError:
                pass

    async def complete(self, request: Request) -> Reply:
        assert self._link
        body, label = self._body(request), self.traits.label
        started = time.perf_counter()
        status, headers, answer = await self._link.send(
            "/chat/completions", json.dumps(body).encode(), self._spec.timeout
        )
        seconds = time.perf_counter() - started
        if status == 200 and not wire.is_error(answer):
            text, finish, read, written, cached, calls = wire.read_completion(answer)
            usd = None if read is None or written is None else self._pricing(read, written, cached)
            return Reply(text, finish, read, written, usd, seconds, calls)
        status = wire.true_status(status, answer)
        cause = f"status {status}: {wire.error_text(answer)}"
        match wire.judge(status, answer):
            case "too long" | "refused" as unusable:
                return Reply("", unusable, 0, 0, 0.0, seconds)
            case "transient":
                raise TransientError(cause, wire.retry_after(status, headers))
            case "bad request":
                raise OutageError(f"{label} rejected the request of `{request.draw.node}`: {cause}")
            case "no schema" if (
                "response_format" in body and "response_format" not in self._spec.extra
            ):
                self._sends_schema = False  # the prompt states the format too
                return await self.complete(request)
        hint = _HINTS.get(status, "").format(
            variable=self._variable or "the variable that `api_key_env` names"
        )
        raise ModelError(f"{label} answered with {cause}", hint or None)

    def _body(self, request: Request) -> dict[str, Any]:
        """Only what the spec sets is sent, since some models reject each of the options."""
        spec = self._spec
        body: dict[str, Any] = {
            "model": spec.name,
            "messages": list(map(wire.wire_message, request.messages)),
        }
        temperature = spec.temperature if request.temperature is None else request.temperature
        if temperature is not None:
            body["temperature"] = temperature
        if request.max_tokens is not None:
            body[self._max_tokens_field] = request.max_tokens
        if request.tools:
            body["tools"] = list(map(wire.wire_tool, request.tools))
            if request.must_answer:
                body["tool_choice"] = "none"
        if self._sends_schema and (schema := wire.response_format(request.reply_type)):
            body["response_format"] = schema
        return body | spec.extra

    @cached_property
    def _pricing(self) -> Pricing:
        spec = self._spec
        return stated(spec.price) if spec.price else published(spec.name, self._url)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._pricing(input_tokens, output_tokens, 0)

    def likely_seconds(self, input_tokens: int, output_tokens: int) -> float:
        return 0.5 + input_tokens / 10_000 + output_tokens / 60

    async def close(self) -> None:
        if self._link:
            await self._link.close()
