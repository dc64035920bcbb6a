"""A small language for teams of LLM agents. `load` a spec, then run, evaluate or optimize it."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swarmlang.diagnostics import (
    BudgetError,
    DataError,
    LockError,
    ModelError,
    RunError,
    SetupError,
    SpecError,
    SwarmError,
    UsageError,
)
from swarmlang.extras import needs, require

if TYPE_CHECKING:
    from swarmlang.answers.sameness import answer_key
    from swarmlang.answers.statements import final_number
    from swarmlang.api.spec import Spec, check, load
    from swarmlang.contracts import Context, Progress

__all__ = [
    "BudgetError",
    "Context",
    "DataError",
    "LockError",
    "ModelError",
    "Progress",
    "RunError",
    "SetupError",
    "Spec",
    "SpecError",
    "SwarmError",
    "UsageError",
    "answer_key",
    "check",
    "final_number",
    "load",
    "needs",
    "require",
]

_HOMES = {
    "Context": "contracts",
    "Progress": "contracts",
    "answer_key": "answers.sameness",
    "final_number": "answers.statements",
}

# In a clone, `grammar/` and `stdlib/` lie beside this package and not in it. Python that is started
# there imports the clone, whatever is installed.
if not Path(__file__).with_name("grammar").exists():
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `swarm --help` and users' Python ops start at once."""
    if name not in __all__:
        raise AttributeError(f"module 'swarmlang' has no attribute {name!r}")
    return getattr(import_module(f"swarmlang.{_HOMES.get(name, 'api.spec')}"), name)
