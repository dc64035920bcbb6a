"""A model at Anthropic, Google or Amazon Bedrock."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from swarmlang.contracts import Progress, Provider, Reply, Request, Traits
from swarmlang.diagnostics import ModelError
from swarmlang.extras import require
from swarmlang.ir.graph import Effort
from swarmlang.ir.headers import variables_in
from swarmlang.ir.models import HostedModel, plain_url
from swarmlang.models.headers import fill_headers, redacted
from swarmlang.models.hosted.caching import CacheMarks
from swarmlang.models.hosted.services import SERVICES, Service
from swarmlang.models.openai.errors import Fault, reply_or_raise
from swarmlang.models.openai.wire import WRAPS
from swarmlang.models.prices import Pricing, Usage, published, stated, unknown
from swarmlang.semantics.fitting import holds
from swarmlang.semantics.values import digest, to_json

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_STORING = 0.25
"""What a token that goes into a marked cache costs on top, as a share of its price."""
_SHAPES_REPLIES = {"kind", "name", "temperature", "reasoning", "extra", "headers"}
_WORDS = {
    "cache": ("cache", "caching"),
    "schema": ("schema", "output_config.format", "outputconfig", "mime type", "grammar"),
    "temperature": ("temperature",),
    "reasoning": ("effort", "thinking", "reasoning"),
}
"""How errors name each option."""


class _Option(NamedTuple):
    """A part of a request that a model may reject, and that the request can do without."""

    name: str
    context: Any = None
    """Its value, and what else decides whether the model takes it."""


_Options = dict[_Option, Any]


class Hosted(Provider):
    spec: HostedModel

    def __init__(self, spec: HostedModel, folder: Path, progress: Progress) -> None:
        super().__init__(spec, folder, progress)
        self._service: Service = (service := SERVICES[spec.kind](spec))
        self._model: Model | None = None
        self._marks = CacheMarks()
        self._takes: dict[_Option, bool] = {}
        """What the service has shown of each option."""
        where = f"at {service.url.rpartition('@')[2]}" if service.url else "on Bedrock"
        variables = (*service.key_variables, service.url_variable, *service.other_variables)
        self.traits = Traits(
            label=f"{spec.name} {where}",
            identity=digest([service.url, spec.model_dump(include=_SHAPES_REPLIES)]),
            wraps=WRAPS,
            concurrency=min(filter(None, [spec.concurrency, service.concurrency]), default=None),
            rpm=spec.rpm,
            tpm=spec.tpm,
            max_tokens=spec.max_tokens,
            retries=spec.retries,
            url=service.url or None,
            url_variable=service.url_variable,
            variables=(*variables, service.variable or "", *variables_in(spec.headers)),
        )

    async def prepare(self) -> None:
        if self._model is None:
            self._model = await asyncio.to_thread(self._connect)
            self.traits = replace(self.traits, url=self._service.url)  # Bedrock's is known only now

    def _connect(self) -> "Model":
        service = self._service
        require("pydantic_ai", self.spec.kind)
        if service.needs_key and not service.key:
            message = f"{self.traits.label} needs a key, and {service.variable} is not set"
            raise ModelError(message, f"set it, as in `export {service.variable}=...`")
        if not (service.key.isascii() and service.key.isprintable()):
            raise ModelError(f"the key in {service.variable} has characters that no key has")
        try:
            plain_url(service.url or None)
        except ValueError as error:
            raise ModelError(f"bad {service.url_variable}: {error}") from None
        self.price(1, 1)  # loads the price list now, and not while replies wait to be read
        headers = fill_headers(self.spec.headers, self.traits.label)
        service.secrets += headers.secrets
        return service.connect(headers.values)

    async def probe(self) -> None:
        import httpx2

        if not ((listing := self._service.listing()) and self._service.http):
            return
        try:
            answer = await self._service.http.get(listing[0], headers=listing[1], timeout=15)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise self.traits.unreachable(str(error) or "no connection") from None
        except httpx2.HTTPError:
            return
        # The status alone says little: a key may be good for chat and not for this list.
        if listing[1] and ("authentication_error" in answer.text or "KEY_INVALID" in answer.text):
            raise self._fatal(Fault(401, {}, self._redacted(answer.text)))

    async def complete(self, request: Request) -> Reply:
        from swarmlang.models.hosted.calls import FailedError

        started = time.perf_counter()
        marking = self._marks.of(request) if self._service.cache_system else nullcontext(set[int]())
        try:
            with marking as marks:
                reply = await self._with_what_it_takes(request, self._options(request, marks))
        except FailedError as failure:
            fault, node = failure.fault, request.draw.node
            fatal = self._fatal(fault)
            reply = reply_or_raise(fault, failure.verdict, self.traits, node, fatal, hint=None)
        return reply._replace(seconds=time.perf_counter() - started)

    def _options(self, request: Request, marks: set[int]) -> _Options:
        """Only what the spec sets is sent, and not what the model is known to reject."""
        from swarmlang.models.hosted.calls import drops_temperature

        assert self._model
        spec, type_, options = self.spec, request.reply_type, _Options()
        effort = request.reasoning or spec.reasoning
        temperature = spec.temperature if request.temperature is None else request.temperature
        if marks:
            options[_Option("cache")] = marks
        has_schema = type_.kind != "text" and not holds(type_, "any")
        if has_schema and self._model.profile.get("supports_json_schema_output"):
            options[_Option("schema", (type_, bool(request.tools)))] = True
        if temperature is not None:
            options[option := _Option("temperature", (temperature, effort))] = temperature
            settings = self._settings(temperature, effort)
            if option not in self._takes and drops_temperature(self._model, settings):
                self._leave_out(option)
        if effort:
            options[_Option("reasoning", (effort, request.max_tokens))] = effort
        return {option: v for option, v in options.items() if self._takes.get(option, True)}

    async def _with_what_it_takes(self, request: Request, options: _Options) -> Reply:
        """Where the request is rejected, it is tried without an option that was never accepted.

        That is the one that the error names, or else each in turn. An option is left out from then
        on only if the request is answered without it.
        """
        from swarmlang.models.hosted.calls import FailedError

        try:
            return await self._try(request, options)
        except FailedError as failure:
            doubted = [option for option in options if not self._takes.get(option)]
            said = failure.fault.cause.lower()
            named = [o for o in doubted if any(word in said for word in _WORDS[o.name])][:1]
            if failure.verdict != "rejected":
                raise
            for option in named or doubted:
                rest = {other: value for other, value in options.items() if other != option}
                try:
                    reply = await (self._with_what_it_takes if named else self._try)(request, rest)
                except FailedError:
                    if named:
                        raise
                else:
                    self._leave_out(option)
                    return reply
            raise

    def _leave_out(self, option: _Option) -> None:
        if option not in self._takes and option.name in ("temperature", "reasoning"):
            setting = f"{option.name} = {to_json(option.context[0])}"
            self.progress.note(f"{self.traits.label} doesn't take `{setting}`, so it is left out")
        self._takes.setdefault(option, False)

    async def _try(self, request: Request, options: _Options) -> Reply:
        from swarmlang.models.hosted import calls, conversation

        assert self._model
        sent = {option.name: value for option, value in options.items()}
        settings = self._settings(sent.get("temperature"), sent.get("reasoning"))
        if request.max_tokens:
            settings["max_tokens"] = request.max_tokens
        if request.tools and request.must_answer:
            settings["tool_choice"] = "none"
        # The system text is not a turn, so it has a mark of its own.
        marks = sent.get("cache", set())
        if in_system := {n for n in marks if all(m.role == "system" for m in request.messages[:n])}:
            settings[str(self._service.cache_system)] = True
        response = await calls.ask(
            self._model,
            conversation.history(request.messages, marks - in_system),
            settings,
            conversation.parameters(request, WRAPS if "schema" in sent else None),
            request.on_text,
            self.spec.timeout,
            self._redacted,
        )
        self._takes |= dict.fromkeys(options, True)
        reply, usage = conversation.read_response(response)
        if usage is None:
            return reply
        usd = self._pricing(usage)
        if usd is not None and self.spec.price:
            usd += _STORING * self.spec.price.usd(usage.stored, 0)
        return reply._replace(
            input_tokens=usage.read,
            output_tokens=usage.written,
            cached_tokens=usage.cached,
            usd=usd,
        )

    def _settings(self, temperature: float | None, effort: Effort | None) -> dict[str, Any]:
        """In the library's terms. It turns an effort into each model's own level or budget."""
        given = {"temperature": temperature, "thinking": False if effort == "none" else effort}
        settings = self._service.settings(temperature is not None)
        return settings | {name: value for name, value in given.items() if value is not None}

    def _fatal(self, fault: Fault) -> ModelError:
        service = self._service
        variable = service.variable or "the variable that `api_key_env` names"
        account = f"the key in {variable}" if service.key else "your credentials"
        hint = f"check the model's name, and that {account} may use it"
        return ModelError(f"{self.traits.label} can't be used", hint, fault.cause)

    def _redacted(self, text: str) -> str:
        return redacted(text, self._service.secrets)

    @cached_property
    def _pricing(self) -> Pricing:
        spec, service = self.spec, self._service
        if spec.price:
            return stated(spec.price)
        name = spec.name.removeprefix("models/")  # as Google also writes its names
        # A server that takes no key is the user's own, whatever its model is called.
        is_hosted = service.variable or variables_in(spec.headers)
        return published(name, service.home) if is_hosted else unknown

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._pricing(Usage(input_tokens, output_tokens))

    async def close(self) -> None:
        await self._service.close()
