"""What differs between the services: the address, the credentials and the client.

Each client is made here, so that it tries nothing twice, follows no redirect, and carries no
credential but the one that was chosen for its address.
"""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from swarmlang.diagnostics import ModelError
from swarmlang.extras import require
from swarmlang.ir.models import BedrockModel, GoogleModel, HostedModel

if TYPE_CHECKING:
    import httpx2
    from pydantic_ai.models import Model

CONNECT_SECONDS = 10
_PLACEHOLDER = "none"
"""The SDKs want a key. It is never sent, since a gateway with a header of its own would try it."""


def _setting(*variables: str) -> str:
    """The value of the first that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


async def _drop_placeholder(request: "httpx2.Request") -> None:
    for name in ("authorization", "x-api-key", "x-goog-api-key"):
        if request.headers.get(name, "").removeprefix("Bearer ") == _PLACEHOLDER:
            del request.headers[name]


class Service(ABC):
    home: ClassVar[str]
    """An address by which the table of prices knows the service."""
    key_variables: ClassVar[tuple[str, ...]]
    url_variable: str
    other_variables: ClassVar[tuple[str, ...]] = ()
    cache_system: ClassVar[str | None] = None
    """The setting that marks the system text for caching. None where nothing needs marking."""
    concurrency: ClassVar[int | None] = None

    def __init__(self, spec: HostedModel) -> None:
        self.spec = spec
        self.url = (spec.base_url or _setting(self.url_variable) or self._own_url()).rstrip("/")
        # The usual credentials are for the service: a server that a spec names gets only a key
        # that the spec names.
        usual = next(filter(_setting, self.key_variables), self.key_variables[0])
        self.variable = spec.api_key_env or (None if spec.base_url else usual)
        self.key = _setting(self.variable) if self.variable else _PLACEHOLDER
        self.secrets = [self.key]
        self.http: httpx2.AsyncClient | None = None

    def _own_url(self) -> str:
        return self.home

    @property
    def needs_key(self) -> bool:
        return True

    @abstractmethod
    def connect(self, headers: dict[str, str]) -> "Model":
        """The library's model, whose requests carry these headers. It may block."""

    def settings(self, has_temperature: bool) -> dict[str, Any]:
        """What the library is told with a request."""
        return {}

    def listing(self) -> tuple[str, dict[str, str]] | None:
        """The address and headers of a request that checks the key for free."""
        return None

    async def close(self) -> None:
        if self.http:
            await self.http.aclose()

    def _http(self) -> "httpx2.AsyncClient":
        import httpx2

        # The job's own permits bound the connections; a second queue would eat into the timeout.
        limits = httpx2.Limits(max_connections=None)
        timeout = httpx2.Timeout(self.spec.timeout, connect=CONNECT_SECONDS)
        self.http = httpx2.AsyncClient(follow_redirects=False, limits=limits, timeout=timeout)
        self.http.event_hooks["request"].append(_drop_placeholder)
        return self.http


class Anthropic(Service):
    home = "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    url_variable, cache_system = "ANTHROPIC_BASE_URL", "anthropic_cache_instructions"
    _FIRST_VERSION: ClassVar = {"anthropic-version": "2023-06-01"}

    def connect(self, headers: dict[str, str]) -> "Model":
        require("anthropic", "anthropic")
        from anthropic import AsyncAnthropic, omit
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        # The SDK would send the headers in this variable to any server.
        lines = _setting("ANTHROPIC_CUSTOM_HEADERS").split("\n") if self.spec.base_url else []
        withheld: dict[str, Any] = {line.partition(":")[0].strip(): omit for line in lines if line}
        is_token = self.variable == "ANTHROPIC_AUTH_TOKEN"
        client = AsyncAnthropic(
            api_key=None if is_token else self.key,
            auth_token=self.key if is_token else None,
            base_url=self.url,
            default_headers=withheld | headers,
            http_client=self._http(),
            max_retries=0,
        )
        # The library would keep a schema from every model that it has not heard of.
        return AnthropicModel(
            self.spec.name,
            provider=AnthropicProvider(anthropic_client=client),
            profile={"supports_json_schema_output": True},
        )

    def settings(self, has_temperature: bool) -> dict[str, Any]:
        # The SDK's own version of the API rejects a temperature for every model.
        version = {"extra_headers": dict(self._FIRST_VERSION)} if has_temperature else {}
        return version | ({"extra_body": self.spec.extra} if self.spec.extra else {})

    def listing(self) -> tuple[str, dict[str, str]] | None:
        headers = {"Authorization": f"Bearer {self.key}", **self._FIRST_VERSION}
        return (f"{self.url}/v1/models", headers) if self.url == self.home else (self.url, {})


class Google(Service):
    """The Gemini API with a key, or Vertex AI with Google Cloud's default credentials."""

    spec: GoogleModel
    home = "https://generativelanguage.googleapis.com"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    _VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
    other_variables = (*_VERTEX_SWITCHES, "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")

    def __init__(self, spec: GoogleModel) -> None:
        is_asked = spec.project or spec.location
        is_usual = _setting(*self._VERTEX_SWITCHES).lower() in ("true", "1")
        self._is_vertex = bool(is_asked or is_usual) and not (spec.base_url or spec.api_key_env)
        self._location = spec.location or _setting("GOOGLE_CLOUD_LOCATION") or "global"
        self.url_variable = f"GOOGLE_{'VERTEX' if self._is_vertex else 'GEMINI'}_BASE_URL"
        super().__init__(spec)

    def _own_url(self) -> str:
        if not self._is_vertex:
            return self.home
        if self._location in ("us", "eu"):
            return f"https://aiplatform.{self._location}.rep.googleapis.com"
        return f"https://{self._location}-aiplatform.googleapis.com".replace("//global-", "//")

    @property
    def needs_key(self) -> bool:
        return not self._is_vertex

    def connect(self, headers: dict[str, str]) -> "Model":
        require("google.genai", "google")
        from google.genai import Client, types
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        options = types.HttpOptions(
            base_url=self.url,
            api_version="v1beta1" if self._is_vertex else "v1beta",
            headers=headers,
            extra_body=self.spec.extra or None,
            httpx_async_client=self._http(),
            timeout=round(1000 * self.spec.timeout),
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        account = self._cloud_account() if self._is_vertex else {"api_key": self.key}
        client = Client(vertexai=self._is_vertex, http_options=options, **account)
        return GoogleModel(self.spec.name, provider=GoogleProvider(client=client))

    def _cloud_account(self) -> dict[str, Any]:
        import google.auth

        try:
            credentials, own = google.auth.default(
                ["https://www.googleapis.com/auth/cloud-platform"]
            )
        except google.auth.exceptions.GoogleAuthError as error:
            hint = (
                "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
            )
            message = f"{self.spec.name} on Vertex AI needs Google Cloud credentials"
            raise ModelError(message, hint, str(error.args[0]).partition(". ")[0]) from None
        if not (project := self.spec.project or _setting("GOOGLE_CLOUD_PROJECT") or own):
            hint = "give the model a `project`, or set GOOGLE_CLOUD_PROJECT"
            raise ModelError(f"{self.spec.name} on Vertex AI needs a project", hint)
        return {"credentials": credentials, "project": project, "location": self._location}

    def listing(self) -> tuple[str, dict[str, str]] | None:
        headers = {"x-goog-api-key": self.key}
        return (f"{self.url}/v1beta/models", headers) if self.url == self.home else (self.url, {})


class Bedrock(Service):
    """The Converse API, with an API key or with AWS's usual chain of credentials."""

    spec: BedrockModel
    home = "https://bedrock-runtime.us-east-1.amazonaws.com"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    url_variable, cache_system = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "bedrock_cache_instructions"
    other_variables = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_REGION")
    concurrency = 40  # each call takes one of anyio's threads, and it has this many
    _client: Any = None

    def _own_url(self) -> str:
        return ""  # it follows from the region, which may be in a profile

    @property
    def needs_key(self) -> bool:
        return bool(self.spec.api_key_env)

    def connect(self, headers: dict[str, str]) -> "Model":
        boto3 = require("boto3", "bedrock")
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        spec = self.spec
        config = Config(
            signature_version=UNSIGNED if self.key else "v4",
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_SECONDS,
            read_timeout=spec.timeout,
            max_pool_connections=self.concurrency,
        )
        has_key = self.key and self.variable
        self._headers = ({"Authorization": f"Bearer {self.key}"} if has_key else {}) | headers
        try:
            session = boto3.Session(region_name=spec.region or _setting("AWS_REGION") or None)
            if not (region := session.region_name or (spec.base_url and "us-east-1")):
                hint = 'give the model one, as in region = "us-east-1", or set AWS_REGION'
                raise ModelError(f"{spec.name} on Bedrock needs a region", hint)
            if not self.key:
                if not (credentials := session.get_credentials()):
                    hint = f"run `aws configure`, or set AWS_PROFILE or {self.variable}"
                    raise ModelError(f"{spec.name} on Bedrock needs AWS credentials", hint)
                # A sign-in that has expired shows only here. AWS quotes the token in some errors.
                self.secrets += filter(None, credentials.get_frozen_credentials()[:3])
            self._client = session.client(
                "bedrock-runtime", region, endpoint_url=self.url or None, config=config
            )
        except (BotoCoreError, ClientError) as error:
            raise ModelError(f"{spec.name} on Bedrock can't be used", cause=str(error)) from None
        self.url = self._client.meta.endpoint_url
        provider = BedrockProvider(bedrock_client=self._client)
        return BedrockConverseModel(spec.name, provider=provider)

    def settings(self, has_temperature: bool) -> dict[str, Any]:
        extra = {"bedrock_additional_model_requests_fields": self.spec.extra}
        return {"extra_headers": self._headers} | (extra if self.spec.extra else {})

    async def close(self) -> None:
        if self._client:
            self._client.close()


SERVICES: dict[str, Any] = {"anthropic": Anthropic, "google": Google, "bedrock": Bedrock}
