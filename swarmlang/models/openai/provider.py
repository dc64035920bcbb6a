"""Any server that speaks Chat Completions, through the `openai` package."""

import json
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from swarmlang.contracts import Progress, Provider, Reply, Request, Traits, TransientError
from swarmlang.diagnostics import ModelError, OutageError
from swarmlang.ir.models import OpenAIModel
from swarmlang.ir.types import Type
from swarmlang.models.openai import wire
from swarmlang.models.openai.connection import Connection
from swarmlang.models.openai.errors import Fault, error_in
from swarmlang.models.prices import Pricing, Usage, published, stated, unknown
from swarmlang.semantics.values import digest

_DEFAULT_URL = "https://api.openai.com/v1"
OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
"""They have another name for `max_tokens`, which many other servers would ignore."""
_HINTS = {
    401: "check the key in {variable}",
    403: "check that the key in {variable} may use this model",
    404: "check the model's name, and that the address ends where `/chat/completions` begins",
}


class OpenAIChat(Provider):
    spec: OpenAIModel

    def __init__(self, spec: OpenAIModel, folder: Path, progress: Progress) -> None:
        super().__init__(spec, folder, progress)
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
        is_openai = (address.hostname or "").endswith(OPENAI_HOSTS)
        self._max_tokens_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._takes_temperature = True
        self._takes_logprobs: bool | None = None
        """None until the server has shown whether it does."""
        self._rejected_schemas: set[tuple[Type, bool]] = set()
        """By the reply's type, and by whether tools were sent beside it."""
        self._connection: Connection | None = None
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

    async def prepare(self) -> None:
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
            setting = "`base_url`" if self.spec.base_url else "OPENAI_BASE_URL"
            raise ModelError(f"{setting} must be an address such as http://localhost:8000/v1")
        if self._connection is None:
            self._connection = Connection(self._url, self._key, not self.spec.base_url)
        self.price(1, 1)  # loads the price list now, and not while replies wait to be read

    async def probe(self) -> None:
        assert self._connection
        try:
            fault = Fault(*await self._connection.send("/models", None, timeout=15))
        except TransientError as error:
            if error.unreachable:
                raise self.traits.unreachable(error.cause) from error
        except OutageError:
            pass
        else:
            # The status alone says little: a key may be good for chat and not for this list.
            if fault.code == "invalid_api_key":
                raise self._fatal(fault)

    async def complete(self, request: Request) -> Reply:
        assert self._connection
        body, started = self._body(request), time.perf_counter()
        status, headers, answer = await self._connection.send(
            "/chat/completions", json.dumps(body).encode(), self.spec.timeout
        )
        seconds = time.perf_counter() - started
        if status == 200 and not error_in(answer):
            reply = self._reply(request, answer, seconds)
            return self._with_confidence(reply, request, answer) if request.confidence else reply
        fault = Fault(status, headers, answer)
        may_drop_logprobs = "logprobs" in body and "logprobs" not in self.spec.extra
        if may_drop_logprobs and fault.rejects_logprobs:
            self._drop_logprobs()
            return await self.complete(request)
        match verdict := fault.verdict:
            case "too long" | "refused":
                return Reply("", verdict, 0, 0, 0.0, seconds, error=fault.cause)
            case "cut off":
                return Reply("", verdict, seconds=seconds, error=fault.cause)
            case "transient":
                raise fault.as_transient()
            case "outage":
                raise OutageError(f"{self.traits.label} failed for good", cause=fault.cause)
        self._learn(fault, request)
        if self._body(request) != body:
            return await self.complete(request)
        if verdict == "fatal":
            raise self._fatal(fault)
        if may_drop_logprobs and self._takes_logprobs is None:  # not every server names the field
            reply = await self.complete(request._replace(confidence=False))
            if not reply.error and self._takes_logprobs is None:
                self._drop_logprobs()
            return reply
        rejection = self.traits.rejected(request.draw.node, fault.cause)
        rejection.may_be_general, rejection.hint = fault.may_be_general, self._hint(fault)
        raise rejection

    def _reply(self, request: Request, answer: Any, seconds: float) -> Reply:
        text, finish, calls, usage, billed = wire.read_completion(answer)
        if usage is None:
            return Reply(text, finish, None, None, billed, seconds, calls)
        if wire.dropped_part(answer, usage, request.messages):
            raise OutageError(
                f"{self.traits.label} read only {usage.read:,} tokens of the prompt of "
                f"`{request.draw.node}`; raise OLLAMA_CONTEXT_LENGTH where it runs"
            )
        usd = self._pricing(usage) if billed is None or self.spec.price else billed
        return Reply(text, finish, usage.read, usage.written, usd, seconds, calls)

    def _with_confidence(self, reply: Reply, request: Request, answer: Any) -> Reply:
        if self._takes_logprobs is None:
            self._takes_logprobs = True
        if reply.finish != "stop" or reply.tool_calls:
            return reply
        type_ = request.stated_type or request.reply_type
        return reply._replace(confidence=wire.read_confidence(answer, reply.text, type_))

    def _drop_logprobs(self) -> None:
        if self._takes_logprobs is not False:
            self.progress.note(f"{self.traits.label} takes no `logprobs`, so it has no confidence")
        self._takes_logprobs = False

    def _learn(self, fault: Fault, request: Request) -> None:
        """Leaves out or renames, from now on, a field that the server has rejected."""
        if fault.names("max_completion_tokens", "instead"):
            self._max_tokens_field = "max_completion_tokens"
        elif fault.rejects_schema:  # the prompt states the format too
            self._rejected_schemas.add((request.reply_type, bool(request.tools)))
        # An op is written for any model. A model's own temperature is a mistake for its author.
        elif request.temperature is not None and fault.names("temperature", "support"):
            if self._takes_temperature:
                self.progress.note(f"{self.traits.label} takes no temperature from an op")
            self._takes_temperature = False

    def _fatal(self, fault: Fault) -> ModelError:
        return ModelError(f"{self.traits.label} can't be used", self._hint(fault), fault.cause)

    def _hint(self, fault: Fault) -> str | None:
        variable = self._variable or "the variable that `api_key_env` names"
        return _HINTS.get(fault.status, "").format(variable=variable) or None

    def _body(self, request: Request) -> dict[str, Any]:
        """Only what the spec sets is sent, since some models reject each of the options."""
        spec = self.spec
        body: dict[str, Any] = {
            "model": spec.name,
            "messages": list(map(wire.wire_message, request.messages)),
        }
        if request.temperature is not None and self._takes_temperature:
            body["temperature"] = request.temperature
        elif spec.temperature is not None:
            body["temperature"] = spec.temperature
        if request.max_tokens is not None:
            body[self._max_tokens_field] = request.max_tokens
        if request.confidence and self._takes_logprobs is not False:
            body["logprobs"] = True
        if request.tools:
            body["tools"] = list(map(wire.wire_tool, request.tools))
            if request.must_answer:
                body["tool_choice"] = "none"
        schema, rejected = wire.response_format(request.reply_type), self._rejected_schemas
        if schema and not (rejected and (request.reply_type, bool(request.tools)) in rejected):
            body["response_format"] = schema
        return body | spec.extra

    @cached_property
    def _pricing(self) -> Pricing:
        spec = self.spec
        if spec.price:
            return stated(spec.price)
        # A server that takes no key is the user's own, whatever its model is called.
        return published(spec.name, self._url) if self._variable else unknown

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        tier = self.spec.extra.get("service_tier")
        return self._pricing(Usage(input_tokens, output_tokens, tier=str(tier) if tier else None))

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
