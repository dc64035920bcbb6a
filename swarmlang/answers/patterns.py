"""Compiles a regular expression when it is first used.

This package has dozens, which take a twentieth of a short command's time to compile, and a reply
in the format that was asked for needs none of them.
"""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def deferred(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`. Use the result by its methods, since `re`'s functions don't take it."""
    return cast(re.Pattern[str], _Deferred(pattern, flags))
