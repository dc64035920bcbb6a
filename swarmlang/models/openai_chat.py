"""Any server that speaks Chat Completions, through the `openai` package."""

import asyncio
import json
import os
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from swarmlang.contracts import Reply, Request, Traits, TransientError
from swarmlang.diagnostics import ModelError
from swarmlang.ir.models import OpenAIModel
from swarmlang.models import openai_wire as wire
from swarmlang.models.prices import Pricing, published, stated
from swarmlang.semantics.values import digest

if TYPE_CHECKING:
    from openai import AsyncOpenAI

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
        address = urlsplit(self._url)
        fields = (
            f for end, f in wire.MAX_TOKENS_FIELD.items() if (address.hostname or "").endswith(end)
        )
        self._max_tokens_field = next(fields, "max_tokens")
        self._sends_schema = True
        self._client: AsyncOpenAI | None = None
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
        if urlsplit(self._url).scheme not in ("http", "https"):
            raise ModelError("OPENAI_BASE_URL must start with http:// or https://")
        import openai

        # The aiohttp transport and a raw `post` take half the CPU of the package's defaults.
        self._client = openai.AsyncOpenAI(
            api_key=self._key,
            base_url=self._url,
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
        )
        if self._spec.base_url:
            self._forget_environment(self._client)
        if probe:
            await self._probe(self._client)

    @staticmethod
    def _forget_environment(client: "AsyncOpenAI") -> None:
        """The package adds OpenAI's account and custom headers from the environment to any
        server.
        """
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}

    async def _probe(self, client: "AsyncOpenAI") -> None:
        """A free request, so that another model isn't paid before this one is found to be down."""
        import openai

        try:
            async with asyncio.timeout(10):
                await client.get("/models", cast_to=bytes)
        except (openai.APIStatusError, TimeoutError):
            pass
        except openai.APIConnectionError as error:
            if _never_connected(error):
                raise self.traits.unreachable(self._redacted(_root_cause(error))) from error

    async def complete(self, request: Request) -> Reply:
        body = self._body(request)
        started = time.perf_counter()
        status, headers, answer = await self._post(body)
        seconds = time.perf_counter() - started
        if status == 200 and not (isinstance(answer, dict) and answer.get("error")):
            try:
                text, finish, read, written, cached, calls = wire.read_completion(answer)
            except TransientError as error:
                raise TransientError(self._redacted(error.cause)) from None
            usd = None if read is None or written is None else self._pricing(read, written, cached)
            return Reply(text, finish, read, written, usd, seconds, calls)
        cause = self._redacted(f"status {status}: {wire.error_text(answer)}")
        match wire.judge(status, answer):
            case "too long" | "refused" as unusable:
                return Reply("", unusable, 0, 0, 0.0, seconds)
            case "transient":
                raise TransientError(cause, wire.retry_after(headers))
            case "no schema" if (
                "response_format" in body and "response_format" not in self._spec.extra
            ):
                self._sends_schema = False  # the prompt states the format too
                return await self.complete(request)
        hint = _HINTS.get(status, "").format(
            variable=self._variable or "the variable that `api_key_env` names"
        )
        raise ModelError(f"{self.traits.label} answered with {cause}", hint or None)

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
        if self._sends_schema and (schema := wire.response_format(request.reply_type)):
            body["response_format"] = schema
        return body | spec.extra

    async def _post(self, body: dict[str, Any]) -> tuple[int, Any, Any]:
        import openai

        assert self._client
        status = 200
        headers: Mapping[str, str] = {}
        try:
            async with asyncio.timeout(self._spec.timeout):
                content = json.dumps(body).encode()
                raw = await self._client.post("/chat/completions", cast_to=bytes, content=content)
        except TimeoutError:
            raise TransientError(f"no reply within {self._spec.timeout:g} s") from None
        except openai.APIStatusError as error:
            status, headers, raw = error.status_code, error.response.headers, error.response.content
        except openai.APIConnectionError as error:
            cause = self._redacted(_root_cause(error))
            raise TransientError(cause, unreachable=_never_connected(error)) from error
        try:
            return status, headers, json.loads(raw)
        except (ValueError, RecursionError):
            return status, headers, raw.decode(errors="replace")

    def _redacted(self, text: str) -> str:
        """Some servers quote the key back in their errors."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    @cached_property
    def _pricing(self) -> Pricing:
        spec = self._spec
        return stated(spec.price) if spec.price else published(spec.name, self._url)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._pricing(input_tokens, output_tokens, 0)

    def likely_seconds(self, input_tokens: int, output_tokens: int) -> float:
        return 0.5 + input_tokens / 10_000 + output_tokens / 60

    async def close(self) -> None:
        if self._client:
            await self._client.close()


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _root_cause(error: BaseException) -> str:
    root = _causes(error)[-1]
    if isinstance(root, ConnectionError) and root.errno:
        return os.strerror(root.errno).lower()
    return str(root) or type(root).__name__


def _never_connected(error: BaseException) -> bool:
    from aiohttp import ClientConnectorError

    return any(isinstance(cause, ClientConnectorError) for cause in _causes(error))
