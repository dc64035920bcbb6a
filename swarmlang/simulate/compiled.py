"""How this package's inner loops are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _digest() -> int:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return zlib.crc32(
        b"".join(source for source in sources if b"simulate.compiled import" in source)
    )


_DIGEST = _digest()


def compiled(function: _Function) -> _Function:
    """Compile on first use, keep the machine code on disk, and let other threads run meanwhile."""
    # numba notices edits to a function's own file only, and would go on using old copies of
    # callees from other files. It names cache files after the function, so this renews them all.
    function.__qualname__ += f"_{_DIGEST:08x}"
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inner(function: _Function) -> _Function:
    """A function that only compiled code calls, and that allocates nothing.

    Counting references to its arrays would take longer than the work itself, so that is off.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    exact = {"nnan", "nsz"}  # no result changes, and `min` and `max` become one instruction
    return cast(
        _Function,
        numba.njit(error_model="numpy", fastmath=exact, forceinline=True, **options)(function),
    )
