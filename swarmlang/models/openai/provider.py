"""Any server that speaks Chat Completions or the Responses API."""

import json
import os
import time
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from swarmlang.contracts import Progress, Provider, Reply, Request, ToolCall, Traits, TransientError
from swarmlang.diagnostics import ModelError, OutageError
from swarmlang.ir.headers import variables_in
from swarmlang.ir.models import OpenAIModel
from swarmlang.models.headers import fill_headers
from swarmlang.models.openai.chat import CHAT
from swarmlang.models.openai.connection import STREAMED, Connection
from swarmlang.models.openai.errors import Fault, error_in, excerpt, reply_or_raise
from swarmlang.models.openai.ollama import dropped_part
from swarmlang.models.openai.quirks import (
    NEEDS_MAX_COMPLETION_TOKENS,
    NEEDS_RESPONSES,
    QUIRKS,
    Quirk,
    Quirks,
)
from swarmlang.models.openai.responses import RESPONSES
from swarmlang.models.openai.streams import Watcher
from swarmlang.models.openai.wire import (
    MISSHAPEN,
    WRAPS,
    Api,
    Body,
    Completion,
    read_confidence,
    read_probabilities,
    whole_characters,
)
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
_APIS = {"chat": CHAT, "responses": RESPONSES, None: None}
_NO_SUCH_PATH = (404, 405)


class OpenAIChat(Provider):
    """Asks through Chat Completions, unless the spec or the server wants the Responses API."""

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
        self._quirks = Quirks(
            lambda note: self.progress.note(f"{self.traits.label} {note}"),
            [NEEDS_MAX_COMPLETION_TOKENS] if is_openai else [],
        )
        self._api = _APIS[spec.api]
        self._effort: Any = spec.reasoning or spec.extra.get("reasoning_effort")
        self._has_settings = bool(spec.temperature is not None or spec.reasoning or spec.extra)
        # These count only where they are set, so that replies from before them are still found.
        # A header may choose the model, and it is here as written, without its secret.
        later = spec.model_dump(include={"reasoning", "api", "headers"}, exclude_none=True)
        self._connection: Connection | None = None
        self.traits = Traits(
            label=f"{spec.name} at {address.scheme}://{address.netloc.rpartition('@')[2]}",
            identity=digest([self._url, spec.name, spec.temperature, spec.extra, *later.items()]),
            wraps=WRAPS,
            concurrency=spec.concurrency,
            rpm=spec.rpm,
            tpm=spec.tpm,
            max_tokens=spec.max_tokens,
            retries=spec.retries,
            url=self._url if self._has_address else None,
            variables=(self._variable or "", "OPENAI_BASE_URL", *variables_in(spec.headers)),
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
            headers = fill_headers(self.spec.headers, self.traits.label)
            # A gateway with a key in a header of its own would try the placeholder too.
            key = self._key if self._variable or not headers.secrets else None
            self._connection = Connection(self._url, key, headers, not self.spec.base_url)
        self.price(1, 1)  # loads the price list now, and not while replies wait to be read

    async def probe(self) -> None:
        assert self._connection
        try:
            status, headers, answer = await self._connection.send("/models", None, timeout=15)
        except TransientError as error:
            if error.unreachable:
                raise self.traits.unreachable(error.cause) from error
        except OutageError:
            pass
        else:
            # The status alone says little: a key may be good for chat and not for this list.
            fault = Fault(status, headers, self._connection.redacted(answer))
            if fault.code == "invalid_api_key":
                raise self._fatal(fault)

    async def complete(self, request: Request) -> Reply:
        if self._has_settings:
            request = self._with_settings(request)
        known = self._quirks.of(request)
        outcome = await self._exchange(request, *self._post(request, known))
        if isinstance(outcome, Fault):
            return await self._try_changes(request, known, outcome)
        self._quirks.answered(request, ())
        return outcome

    def _with_settings(self, request: Request) -> Request:
        """The op's settings win over the model's."""
        own, spec = request.temperature, self.spec
        return request._replace(
            temperature=spec.temperature if own is None else own,
            reasoning=request.reasoning or self._effort,
            confidence=request.confidence and spec.extra.get("logprobs") is not False,
        )

    async def _try_changes(self, request: Request, known: frozenset[Quirk], fault: Fault) -> Reply:
        """Sends a rejected request again, once with each change that may mend it."""
        kept, tried = known, set(known)
        while suspect := self._next_suspect(request, kept, tried, fault):
            quirk, is_named = suspect
            tried.add(quirk)
            outcome = await self._exchange(request, *self._post(request, kept | {quirk}))
            if isinstance(outcome, Reply):
                if not outcome.error:
                    self._quirks.answered(request, (kept | {quirk}) - known)
                return outcome
            # A change that only gets past one complaint stays for the next try.
            is_news = outcome.cause != fault.cause and outcome.status not in _NO_SUCH_PATH
            if is_news and (is_named or outcome.verdict != "rejected"):
                kept, fault = kept | {quirk}, outcome
        fatal, hint = self._fatal(fault), self._hint(fault)
        return reply_or_raise(fault, fault.verdict, self.traits, request.draw.node, fatal, hint)

    def _next_suspect(
        self, request: Request, kept: frozenset[Quirk], tried: set[Quirk], fault: Fault
    ) -> tuple[Quirk, bool] | None:
        post = partial(self._post, request)
        for quirk, is_named in self._quirks.suspects(fault, request):
            if quirk not in tried and post(kept | {quirk}) != post(kept):
                return quirk, is_named
        return None

    def _post(self, request: Request, quirks: frozenset[Quirk]) -> tuple[Api, Body]:
        """What is sent for a request. No quirk changes what the model's `extra` says."""
        spec, changes = self.spec, [q for q in QUIRKS if q in quirks] if quirks else ()
        api = self._api or (RESPONSES if NEEDS_RESPONSES in quirks else CHAT)
        for quirk in changes:
            request = quirk.request(request) if quirk.request else request
        body = api.write(request, spec.name)
        for quirk in changes:
            body = quirk.body(body) if quirk.body else body
        return api, api.extend(body, spec) if spec.extra else body

    async def _exchange(self, request: Request, api: Api, body: Body) -> Reply | Fault:
        """One request to the server. A `Fault` is an error for which the model did no work."""
        connection, started = self._connection, time.perf_counter()
        assert connection
        watcher = Watcher(api.stream(), request.on_text) if request.on_text else None
        listener = watcher.hear if watcher else None
        status, headers, answer = await connection.send(api.path, body, self.spec.timeout, listener)
        if watcher and answer is STREAMED:
            answer = watcher.answer()
        seconds = time.perf_counter() - started
        if status != 200 or error_in(answer):
            fault = Fault(status, headers, connection.redacted(answer))
            return _after_work(fault, seconds, bool(watcher and watcher.has_begun)) or fault
        try:
            found = api.read(answer, body)
        except MISSHAPEN:
            shown = excerpt(connection.redacted(answer))
            raise TransientError(f"its reply is not {api.reply_name}: {shown}") from None
        if found.usage and answer.get("system_fingerprint") == "fp_ollama":
            await self._check_prompt(request, body, found.usage.read)
        if watcher:
            watcher.finish(found.text)
        return self._reply(request, found, seconds)

    def _reply(self, request: Request, found: Completion, seconds: float) -> Reply:
        text, finish, calls, usage, usd, reasoning, logprobs = found
        read = written = cached = confidence = probabilities = None
        if usage:
            read, written, cached = usage.read, usage.written, usage.cached or None
            usd = self._pricing(usage) if usd is None or self.spec.price else usd
        if request.confidence and finish == "stop" and not calls:
            confidence = read_confidence(logprobs, text, request.stated_type or request.reply_type)
            if request.probabilities:
                probabilities = read_probabilities(logprobs, text, request.reply_type)
        return Reply(
            text,
            finish,
            read,
            written,
            usd,
            seconds,
            calls,
            confidence=confidence,
            probabilities=probabilities,
            reasoning=reasoning,
            cached_tokens=cached,
        )

    async def _check_prompt(self, request: Request, body: Body, read: int) -> None:
        async def send(probe: Body) -> Any:
            assert self._connection
            return (await self._connection.send(CHAT.path, probe, self.spec.timeout))[2]

        if await dropped_part(request.messages, body, read, send):
            raise OutageError(
                f"{self.traits.label} read only {read:,} tokens of the prompt of "
                f"`{request.draw.node}`; raise OLLAMA_CONTEXT_LENGTH where it runs"
            )

    def _fatal(self, fault: Fault) -> ModelError:
        return ModelError(f"{self.traits.label} can't be used", self._hint(fault), fault.cause)

    def _hint(self, fault: Fault) -> str | None:
        variables = filter(None, [self._variable, *variables_in(self.spec.headers)])
        variable = " and ".join(variables) or "the variable that `api_key_env` names"
        return _HINTS.get(fault.status, "").format(variable=variable) or None

    @cached_property
    def _pricing(self) -> Pricing:
        spec = self.spec
        if spec.price:
            return stated(spec.price)
        # A server that takes no key is the user's own, whatever its model is called.
        is_hosted = self._variable or variables_in(spec.headers)
        return published(spec.name, self._url) if is_hosted else unknown

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        tier = self.spec.extra.get("service_tier")
        return self._pricing(Usage(input_tokens, output_tokens, tier=str(tier) if tier else None))

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()


def _after_work(fault: Fault, seconds: float, has_begun: bool) -> Reply | None:
    """The reply that an error stands for, where the model had written something before it.

    Its cost is unknown. None where the model wrote nothing, or no request can go on.
    """
    verdict, written = fault.verdict, fault.failed_generation
    if verdict == "cut off":
        return Reply("", "cut off", seconds=seconds, error=fault.cause)
    if verdict == "refused" and has_begun:
        return Reply("", "refused", seconds=seconds, error=fault.cause)
    if written is not None and fault.code == "tool_use_failed":
        return Reply("", seconds=seconds, tool_calls=[_failed_call(written)])
    if written is not None:  # it is asked for again, as any reply that has not got the right type
        return Reply(whole_characters(written), seconds=seconds)
    if has_begun and verdict != "fatal":
        raise TransientError(f"its stream broke off: {fault.cause}", fault.retry_after)
    return None


def _failed_call(written: str) -> ToolCall:
    """The tool loop tells the model what is wrong with it."""
    with suppress(ValueError, RecursionError):
        match json.loads(written):
            case {"name": str(name), "arguments": arguments}:
                return {"function": {"name": name, "arguments": arguments}}
    return {"function": {"arguments": written}}
