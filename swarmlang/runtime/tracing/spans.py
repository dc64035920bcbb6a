"""A trace as OpenTelemetry spans, by the `gen_ai` conventions. They carry no prompt or reply."""

import os
from collections.abc import Mapping
from typing import Any

from swarmlang.extras import require
from swarmlang.ir.models import ModelSpec
from swarmlang.runtime.tracing.tracer import CallRecord, RunRecord

_FINISH_REASONS = {"cut off": "length", "too long": "length", "refused": "content_filter"}


class Spans:
    """Uses the program's own tracer provider, or else sends to the OTLP endpoint in the
    environment.
    """

    def __init__(self, specs: Mapping[str, ModelSpec]) -> None:
        self._specs = specs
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
        parents = {}
        for node, times in ran.times.items():
            name, op = swarm.nodes[node].name, swarm.op(node)
            if node in errors or not ran.results[node].skipped:
                operation, key = (
                    ("invoke_agent", "gen_ai.agent.name")
                    if op.calls_model
                    else ("execute_tool", "gen_ai.tool.name")
                )
                attributes = {key: name, "swarmlang.op": op.name}
                error = errors.get(node)
                parents[name] = self._span((operation, name), whole, times, attributes, error)
        for call in run.calls:
            self._call(call, parents.get(call.request.draw.node, whole))

    def call(self, call: CallRecord) -> None:
        if call.run is None:  # the others wait for their run, which holds their parents
            self._call(call, None)

    def _call(self, call: CallRecord, parent: Any) -> None:
        spec, request = self._specs[call.model], call.request
        temperature = request.temperature
        attributes: dict[str, Any] = {
            "gen_ai.provider.name": str(spec.kind),
            "gen_ai.request.model": spec.name,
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
        self._span(("chat", spec.name), parent, (call.started, call.ended), attributes, call.error)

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
