"""One try at a request through pydantic-ai, and what the library's errors mean for the job."""

import asyncio
import json
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

from pydantic_ai import ModelMessage, ModelResponse, exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from swarmlang.contracts import TransientError
from swarmlang.diagnostics import SwarmError
from swarmlang.models.hosted.conversation import text_in
from swarmlang.models.openai.errors import Fault, Verdict, excerpt

# The library knows each service's own codes for these. The rest is judged as any server's error.
_VERDICTS: dict[type[Exception], Verdict] = {
    exceptions.ModelContextWindowExceededError: "too long",
    exceptions.ModelAuthenticationError: "fatal",
    exceptions.ModelNotFoundError: "fatal",
    exceptions.ModelQuotaExceededError: "fatal",
    exceptions.ContentFilterError: "refused",
}
_NEVER_REACHED = {"ConnectError", "ConnectTimeout", "ProxyError"}  # httpx's
_NEVER_REACHED |= {"EndpointConnectionError", "ConnectTimeoutError", "ProxyConnectionError"}


class FailedError(Exception):
    """The service answered with an error, or the library won't send the request."""

    def __init__(self, fault: Fault, verdict: Verdict) -> None:
        self.fault, self.verdict = fault, verdict


async def ask(
    model: Model,
    turns: list[ModelMessage],
    settings: dict[str, Any],
    parameters: ModelRequestParameters,
    on_text: Callable[[str], None] | None,
    timeout: float,
    redacted: Callable[[str], str],
) -> ModelResponse:
    """Raises `FailedError` or `TransientError`. A service's words pass through `redacted`."""
    # With `instrument`, an application's own tracing of agents would record the prompts.
    options: dict[str, Any] = {"model_settings": settings, "instrument": False}
    options["model_request_parameters"] = parameters
    try:
        async with asyncio.timeout(timeout):
            if on_text is None:
                return await model_request(model, turns, **options)
            async with model_request_stream(model, turns, **options) as stream:
                async for event in stream:
                    if text := text_in(event):
                        on_text(text)
            return stream.get()
    except TimeoutError:
        raise TransientError(f"no reply within {timeout:g} s", timed_out=True) from None
    except SwarmError:  # the watcher's
        raise
    except Exception as error:  # on a reply of the wrong shape, the SDKs raise all sorts
        raise _meaning(error, redacted) from None


def _meaning(error: Exception, redacted: Callable[[str], str]) -> Exception:
    verdict = next((v for kind, v in _VERDICTS.items() if isinstance(error, kind)), None)
    if isinstance(error, exceptions.ModelHTTPError):
        body = error.body
        if isinstance(body, dict) and "Error" in body:  # Bedrock's, as botocore gives it
            body = {name.lower(): value for name, value in body["Error"].items()}
        body = json.loads(redacted(json.dumps(body, default=str)))
        fault = Fault(error.status_code, error.headers or {}, body)
        return FailedError(fault, verdict or fault.verdict)
    is_unsendable = type(error).__name__ == "ParamValidationError"  # botocore's
    if verdict or is_unsendable or isinstance(error, exceptions.UserError):
        return FailedError(Fault(400, {}, redacted(str(error))), verdict or "rejected")
    causes = list(_causes(error))
    unreachable = any(type(cause).__name__ in _NEVER_REACHED for cause in causes)
    timed_out = isinstance(error, exceptions.ModelTimeoutError) and not unreachable
    if isinstance(error, exceptions.ModelConnectionError):
        cause = str(causes[-1]) or str(error)
    else:
        cause = f"its reply can't be read: {error}"
    return TransientError(excerpt(redacted(cause)), unreachable=unreachable, timed_out=timed_out)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def drops_temperature(model: Model, settings: dict[str, Any]) -> bool:
    """Whether the library knows that the model takes no temperature beside these settings."""
    if model.profile.get("google_ignores_sampling_params"):
        return True
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        model.prepare_request(cast(ModelSettings, settings), ModelRequestParameters())
    return any("temperature" in str(warning.message) for warning in said)
