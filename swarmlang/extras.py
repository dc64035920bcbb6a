"""Imports what an optional extra installs."""

from importlib import import_module
from types import ModuleType

from swarmlang.diagnostics import SetupError


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises an error that names the command which installs `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"the package `{error.name or module}` is missing: "
            f'run `pip install ".[{extra}]"` in a clone of swarmlang'
        ) from error
