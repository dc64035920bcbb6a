"""A trace as OpenTelemetry spans, by the `gen_ai` conventions. They carry no prompt or reply."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from swarmlang.contracts import Provider
from swarmlang.extras import require
from swarmlang.runtime.tracing.tracer import CallRecord, RunRecord

_PROVIDER = "gen_ai.provider.name"
_FINISH_REASONS = {"cut off": "length", "too long": "length", "refused": "content_filter"}
# The conventions' names for providers. Any other server is named for the API that it speaks.
_BY_KIND = {"google": "gcp.gemini", "bedrock": "aws.bedrock"}
_BY_HOST = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    r"(.+-)?aiplatform\..*googleapis.com": "gcp.vertex_ai",
    r"bedrock-.+\.(amazonaws.com|api.aws)": "aws.bedrock",
    r".+\.openai.azure.com": "azure.ai.openai",
    r".+\.ai.azure.com": "azure.ai.inference",
    "api.cohere.(ai|com)": "cohere",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
}


class Spans:
    """Uses the program's own tracer provider, or else sends to the OTLP endpoint in the
    environment.
    """

    def __init__(self, models: Mapping[str, Provider]) -> None:
        self._models = models
        self._api = require("opentelemetry.trace", "tracing")
        provider = self._api.get_tracer_provider()
        self._own = _exporting() if isinstance(provider, self._api.ProxyTracerProvider) else None
        self._tracer = (self._own or provider).get_tracer("swarmlang")

    def run(self, run: RunRecord) -> None:
        swarm, ran = run.swarm, run.ran
        errors = {node: result.error for node, result in ran.failures.items()}
        whole = self._span(
            ("invoke_workflow", swarm.name),
            None,
            (run.started, run.ended),
            {"gen_ai.workflow.name": swarm.name, "swarmlang.row": run.row.key},
            next(iter(errors.values()), None),
        )
        parents, asked = {}, {call.request.draw.node: call.model for call in run.calls}
        for node, times in ran.times.items():
            name, op = swarm.nodes[node].name, swarm.op(node)
            if node in errors or not ran.results[node].skipped:
                operation, key = (
                    ("invoke_agent", "gen_ai.agent.name")
                    if op.calls_model
                    else ("execute_tool", "gen_ai.tool.name")
                )
                attributes = {key: name, "swarmlang.op": op.name}
                if op.calls_model:
                    model = self._models[asked.get(name, op.models[0])]
                    server = server_attributes(model.spec.kind, model.traits.url)
                    attributes[_PROVIDER] = server[_PROVIDER]
                error = errors.get(node)
                parents[name] = self._span((operation, name), whole, times, attributes, error)
        for call in run.calls:
            self._call(call, parents.get(call.request.draw.node, whole))

    def call(self, call: CallRecord) -> None:
        if call.run is None:  # the others wait for their run, which holds their parents
            self._call(call, None)

    def _call(self, call: CallRecord, parent: Any) -> None:
        model, request = self._models[call.model], call.request
        spec, temperature = model.spec, request.temperature
        name = "simulated" if spec.kind == "simulated" else spec.name  # not the one it replaces
        attributes: dict[str, Any] = {
            **server_attributes(spec.kind, model.traits.url),
            "swarmlang.fallback": request.is_fallback or None,
            "gen_ai.request.model": name,
            "gen_ai.request.max_tokens": request.max_tokens,
            "gen_ai.request.temperature": (
                getattr(spec, "temperature", None) if temperature is None else temperature
            ),
        }
        if reply := call.reply:
            reason = "tool_calls" if reply.tool_calls else _FINISH_REASONS.get(reply.finish, "stop")
            attributes |= {"gen_ai.response.finish_reasons": [reason]}
            attributes |= {"swarmlang.cached": not call.paid}
            attributes |= {"swarmlang.confidence": reply.confidence}
        if reply and call.paid:  # a dashboard adds these up as what was spent
            attributes |= {
                "gen_ai.usage.input_tokens": reply.input_tokens,
                "gen_ai.usage.output_tokens": reply.output_tokens,
                "swarmlang.usd": reply.usd,
            }
        self._span(("chat", name), parent, (call.started, call.ended), attributes, call.error)

    def close(self) -> None:
        if self._own:
            self._own.shutdown()

    def _span(
        self,
        name: tuple[str, str],
        parent: Any,
        times: tuple[float, float],
        attributes: dict[str, Any],
        error: BaseException | None,
    ) -> Any:
        """Records a finished span, and returns the context for those inside it."""
        api, operation = self._api, name[0]
        attributes |= {"gen_ai.operation.name": operation}
        attributes |= {"error.type": error and type(error).__name__}
        span = self._tracer.start_span(
            " ".join(name),
            parent,
            api.SpanKind.CLIENT if operation == "chat" else api.SpanKind.INTERNAL,
            {key: value for key, value in attributes.items() if value is not None},
            start_time=int(times[0] * 1e9),
        )
        if error:
            span.set_status(api.StatusCode.ERROR)
        span.end(int(times[1] * 1e9))
        return api.set_span_in_context(span)


@lru_cache
def server_attributes(kind: str, url: str | None) -> dict[str, Any]:
    """The attributes that say whose server a call went to."""
    address = urlsplit(url or "")
    host = address.hostname
    known = (name for pattern, name in _BY_HOST.items() if re.fullmatch(pattern, host or ""))
    return {
        _PROVIDER: next(known, _BY_KIND.get(kind, kind)),
        "server.address": host,
        "server.port": address.port or {"http": 80, "https": 443}.get(address.scheme),
    }


def _exporting() -> Any:
    sdk = require("opentelemetry.sdk.trace", "tracing")
    resources = require("opentelemetry.sdk.resources", "tracing")
    export = require("opentelemetry.sdk.trace.export", "tracing")
    otlp = require("opentelemetry.exporter.otlp.proto.http.trace_exporter", "tracing")
    resource = resources.Resource.create()
    if resource.attributes["service.name"].startswith("unknown_service"):
        resource = resource.merge(resources.Resource({"service.name": "swarmlang"}))
    provider = sdk.TracerProvider(resource=resource)
    # The default queue of 2,048 would drop spans of a fast batch.
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else 65_536
    provider.add_span_processor(export.BatchSpanProcessor(otlp.OTLPSpanExporter(), queue))
    return provider
