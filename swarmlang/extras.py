"""Checks for what a job needs besides swarmlang: optional extras, and an op's own needs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar

from swarmlang.diagnostics import SetupError

Function = TypeVar("Function", bound=Callable[..., object])

CHECK = "swarm_needs"
"""The attribute in which a function keeps its check."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises an error that names the command which installs `extra`.

    >>> require("json", "all").dumps(1)
    '1'
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from error


def look_for(package: str, extra: str) -> None:
    """Raises as `require` does if a package is missing, but doesn't spend the time to import it."""
    if find_spec(package) is None:
        raise _missing(package, extra)


def needs(check: Callable[..., object]) -> Callable[[Function], Function]:
    """Decorates an op's function with a check that runs before the job's first model call.

    `check` raises `SetupError` where something is missing. It takes any of the op's arguments by
    name, and is left out where one of those is known only at run time.

    >>> def has_database(path):
    ...     raise SetupError(f"there is no database at {path}")
    >>> @needs(has_database)
    ... def look_up(question, path): ...
    """

    def decorate(function: Function) -> Function:
        setattr(function, CHECK, check)
        return function

    return decorate


def _missing(package: str, extra: str) -> SetupError:
    return SetupError(
        f"the package `{package}` is missing: "
        f'run `pip install ".[{extra}]"` in a clone of swarmlang'
    )
