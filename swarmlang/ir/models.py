"""The models that a spec can declare. Fields are the arguments of `openai(...)` and the like."""

from pathlib import PurePath
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, NonNegativeFloat, field_validator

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


class OpenAIModel(Frozen):
    kind: Literal["openai"] = "openai"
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
    api: Literal["chat", "responses"] | None = None
    """None is Chat Completions, and the Responses API where the server asks for that."""
    headers: Headers | None = None

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://unset")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must start with http:// or https:// and name a host")
        if parts.username or parts.password:
            raise ValueError("it must hold no password; name the key's variable in `api_key_env`")
        return url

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


ModelSpec = OpenAIModel | LocalModel | SimulatedModel | CustomModel
TaggedModel = Annotated[ModelSpec, Field(discriminator="kind")]

MODELS: dict[str, type[Frozen]] = {
    "openai": OpenAIModel,
    "local": LocalModel,
    "simulated": SimulatedModel,
    "provider": CustomModel,
}


def label_of(spec: ModelSpec) -> str:
    """A model as reports and lock files name it: with no address, key or path of this machine."""
    if isinstance(spec, SimulatedModel):
        return "simulated"
    path = PurePath(spec.name)
    return f"{spec.kind}:{path.name if path.is_absolute() else spec.name}"
