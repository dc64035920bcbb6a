"""Where a swarm is served, to whom, and within what limits."""

import ipaddress
import math
import os
from dataclasses import dataclass, field

from swarmlang.diagnostics import UsageError

TOKEN_VARIABLE = "SWARM_TOKEN"
SHORTEST_TOKEN = 16
_MAKE_ONE = f"""export {TOKEN_VARIABLE}="$(openssl rand -hex 24)\""""


def is_loopback(host: str) -> bool:
    """Tells whether a host is loopback. It looks up no name, since DNS answers can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    max_body_mb: float = 10
    max_requests: int = 64
    token: str | None = field(
        default_factory=lambda: os.environ.get(TOKEN_VARIABLE) or None, repr=False
    )

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65_535:
            raise UsageError(f"a port is from 0 to 65535, not {self.port}")
        for name in ("max_body_mb", "max_requests"):
            if not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"`{name}` must be above 0")
        if (token := self.token) is None:
            if not is_loopback(self.host):
                raise UsageError(
                    f"serving on `{self.host}` needs a token, or anyone who can reach it "
                    "could spend your money",
                    _MAKE_ONE,
                )
        elif len(token) < SHORTEST_TOKEN or not all("!" <= c <= "~" for c in token):
            raise UsageError(
                f"the token must have at least {SHORTEST_TOKEN} ASCII characters, and no spaces",
                _MAKE_ONE,
            )

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 1_000_000)
