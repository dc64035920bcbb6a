"""The models that a spec can declare. Fields are the arguments of `openai(...)` and the like."""

from pathlib import PurePath
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeFloat, field_validator, model_validator

from swarmlang.ir.base import Frozen
from swarmlang.ir.graph import (
    Count,
    Effort,
    Expression,
    Function,
    Probability,
    Seconds,
    Temperature,
)
from swarmlang.ir.headers import Headers


class Price(Frozen):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    """For input that the server read from its cache. Without it, that costs as other input does."""

    def usd(self, read: int, written: int, cached: int = 0) -> float:
        """The cost of a call, where `cached` of the tokens that it read came from the cache."""
        rate = self.input if self.cached is None else self.cached
        return ((read - cached) * self.input + cached * rate + written * self.output) / 1e6


def plain_url(url: str | None) -> str | None:
    """Raises `ValueError` for an address that is not a server's, or that holds a secret."""
    parts = urlsplit(url or "http://unset")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must start with http:// or https:// and name a host")
    if parts.username or parts.password:
        raise ValueError("it must hold no password; name the key's variable in `api_key_env`")
    return url


class RemoteModel(Frozen):
    """The settings of any model that is reached over HTTP."""

    kind: str
    name: str
    temperature: Temperature | None = None
    max_tokens: Count | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: Count | None = None
    rpm: Count | None = None
    tpm: Count | None = None
    timeout: Seconds = 600
    retries: Annotated[int, Field(ge=0, le=100)] = 6
    price: Price | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    reasoning: Effort | None = None
    headers: Headers | None = None

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_url(cls, url: str | None) -> str | None:
        return plain_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _is_not_the_key(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("it must be the name of an environment variable, not the key itself")
        return name

    @field_validator("extra")
    @classmethod
    def _leaves_the_cost_alone(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in extra:
            if name in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
                raise ValueError(f"`{name}` belongs in the model's own `max_tokens`")
            if name in ("model", "messages", "input", "n", "stream", "background"):
                raise ValueError(f"it can't set `{name}`, which replies and budgets rest on")
        return extra


class OpenAIModel(RemoteModel):
    kind: Literal["openai"] = "openai"
    api: Literal["chat", "responses"] | None = None
    """None is Chat Completions, and the Responses API where the server asks for that."""


class HostedModel(RemoteModel):
    """A model on a service's own API."""

    @field_validator("extra")
    @classmethod
    def _leaves_the_prompt_alone(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        inner = extra.get("generationConfig")
        for name in (*extra, *(inner if isinstance(inner, dict) else ())):
            if name in ("contents", "candidateCount", "maxOutputTokens"):
                raise ValueError(f"it can't set `{name}`, which replies and budgets rest on")
        return extra


Place = Annotated[str, Field(pattern="^[a-z][a-z0-9-]*$")]
"""A region of a cloud. It becomes part of a host's name."""


class AnthropicModel(HostedModel):
    kind: Literal["anthropic"] = "anthropic"


class GoogleModel(HostedModel):
    kind: Literal["google"] = "google"
    project: str | None = None
    location: Place | None = None

    @model_validator(mode="after")
    def _has_one_account(self) -> Self:
        if (self.project or self.location) and (self.base_url or self.api_key_env):
            raise ValueError(
                "`project` and `location` are for Vertex AI, "
                "and `base_url` and `api_key_env` are for the Gemini API"
            )
        return self


class BedrockModel(HostedModel):
    kind: Literal["bedrock"] = "bedrock"
    region: Place | None = None


class LocalModel(Frozen):
    kind: Literal["local"] = "local"
    name: str
    temperature: Temperature = 0.7
    max_tokens: Count = 1024
    revision: str | None = None
    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    price: Price | None = None


class SimulatedModel(Frozen):
    kind: Literal["simulated"] = "simulated"
    truth: Expression | None = None
    accuracy: Probability = 0.7
    sway: Probability = 0
    seconds: NonNegativeFloat = 1
    price: Price | None = None
    name: str = "simulated"


class CustomModel(Frozen):
    """A model that is reached through a `Provider` of the user's own."""

    kind: Literal["provider"] = "provider"
    python: Function
    name: str
    temperature: Temperature | None = None
    max_tokens: Count | None = None
    concurrency: Count | None = None
    rpm: Count | None = None
    tpm: Count | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = 6
    price: Price | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)


RealModel = OpenAIModel | AnthropicModel | GoogleModel | BedrockModel | LocalModel | CustomModel


class FallbackModel(Frozen):
    """The first model, and those that answer in turn while it is down."""

    kind: Literal["fallback"] = "fallback"
    models: Annotated[
        tuple[Annotated[RealModel, Field(discriminator="kind")], ...], Field(min_length=2)
    ]

    @property
    def name(self) -> str:
        return self.models[0].name


ModelSpec = RealModel | SimulatedModel | FallbackModel
TaggedModel = Annotated[ModelSpec, Field(discriminator="kind")]

MODELS: dict[str, type[Frozen]] = {
    "openai": OpenAIModel,
    "anthropic": AnthropicModel,
    "google": GoogleModel,
    "bedrock": BedrockModel,
    "local": LocalModel,
    "simulated": SimulatedModel,
    "provider": CustomModel,
}


def members_of(spec: ModelSpec) -> tuple[RealModel | SimulatedModel, ...]:
    """The models that may answer for a declaration, in the order in which they are asked."""
    return spec.models if isinstance(spec, FallbackModel) else (spec,)


def label_of(spec: ModelSpec) -> str:
    """A model as reports and lock files name it: with no address, key or path of this machine."""
    spec = members_of(spec)[0]  # what is scored and learned is the first model's alone
    if isinstance(spec, SimulatedModel):
        return "simulated"
    path = PurePath(spec.name)
    return f"{spec.kind}:{path.name if path.is_absolute() else spec.name}"
