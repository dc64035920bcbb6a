"""Imports what an optional extra installs."""

from importlib import import_module
from types import ModuleType

from swarmlang.diagnostics import SwarmError


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises an error that names the command which installs `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # One line with no hint, since it may end up in a row's error or in a warning.
        raise SwarmError(
            f"the package `{error.name or module}` is missing: "
            f'run `pip install ".[{extra}]"` in a clone of swarmlang'
        ) from error
