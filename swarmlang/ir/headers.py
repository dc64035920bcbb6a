"""The `headers` of a model, as a spec states them: `{ "Helicone-Auth" = "Bearer ${TOKEN}" }`.

A secret is named by its environment variable, so a spec and its IR never hold one.
"""

import re
from typing import Annotated

from pydantic import AfterValidator

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OF_THE_CLIENT = re.compile(r"host|connection|content-(type|length)|[a-z]+-encoding")
_NAME_OF_A_SECRET = re.compile(
    r"(.*[-_])?(auth|authorization|(?<!cache-)(?<!idempotency-)(api)?key|token|secret|password"
    r"|cookie|signature|credentials?)"
)
_LIKE_A_SECRET = re.compile(r"^(bearer|basic) +\S|\bsk-[\w-]{8}", re.IGNORECASE)


def _checked(headers: dict[str, str]) -> dict[str, str]:
    """No message quotes a value, which may be a secret."""
    names = [name.lower() for name in headers]
    for (name, value), lower in zip(headers.items(), names, strict=True):
        stated = VARIABLE.sub("", value)
        if not _NAME.fullmatch(name):
            raise ValueError("a header's name has only letters, digits and `-`")
        if names.count(lower) > 1:
            raise ValueError(f"`{name}` is there twice, since case doesn't count")
        if _OF_THE_CLIENT.fullmatch(lower):
            raise ValueError(f"`{name}` is set for each request, and can't be changed")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of `{name}` must be one line of ASCII")
        if re.search(r"\$[{A-Za-z_]", stated):
            raise ValueError(f"in `{name}`, write an environment variable as ${{NAME}}")
        if _LIKE_A_SECRET.search(stated) or (
            stated == value and _NAME_OF_A_SECRET.fullmatch(lower)
        ):
            raise ValueError(
                f"`{name}` holds a secret; put that in an environment variable, "
                f"and write ${{NAME}} in its place"
            )
    return headers


Headers = Annotated[dict[str, str], AfterValidator(_checked)]


def variables_in(headers: Headers | None) -> list[str]:
    """The environment variables that the headers read."""
    return [name for value in (headers or {}).values() for name in VARIABLE.findall(value)]
