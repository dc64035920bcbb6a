"""A worker outlives its jobs, and each job must run the user's Python as it is now."""

import importlib
import sys
from pathlib import Path

from swarmlang import usercode

_OWN_PATH = frozenset(sys.path)


def forget_user_code() -> None:
    """Drops the files that earlier jobs' ops named, and the modules beside them."""
    folders = {path.parent for path in usercode._modules}
    usercode._modules.clear()
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and top not in ("swarmlang", "__main__"):
            homes = (home for f in folders for home in (f / top, f / f"{top}.py"))
            if any(map(Path(file).is_relative_to, homes)):
                del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry in _OWN_PATH or Path(entry) not in folders]
    importlib.invalidate_caches()
