"""Runs inside bubblewrap, given as `python -c`: reads a job, runs it, and reports.

The report goes to the original stderr under the job's one-time token. A program that ends the
process early, with whatever status, therefore leaves none.
"""

import errno
import json
import linecache
import os
import random
import resource
import site
import sys
import traceback
from types import ModuleType
from typing import Any


def _run(job: dict[str, Any]) -> dict[str, Any]:
    module = ModuleType("__main__" if job["script"] else "program")
    sys.modules[module.__name__] = module  # dataclasses and pickle look modules up by name
    errors = []
    for name, source in job["steps"]:
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        try:
            exec(compile(source, name, "exec"), vars(module))
        except BaseException as error:
            if isinstance(error, MemoryError) or (
                isinstance(error, OSError) and error.errno in (errno.ENOMEM, errno.ENOSPC)
            ):
                vars(module).clear()  # makes room for the report
                return {"errors": [], "limit": "memory"}
            if job["script"] and isinstance(error, SystemExit) and not error.code:
                break
            own = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, own))
            # Half of a surrogate pair could not be sent on to a model.
            errors.append(
                text.rstrip()[-job["error_characters"] :].encode(errors="replace").decode()
            )
            if name == "program":
                break
    return {"errors": errors, "limit": None}


def main() -> None:
    job = json.loads(sys.stdin.read())
    report = os.fdopen(os.dup(2), "w")
    os.dup2(1, 2)
    for name, most in job["limits"].items():
        which = getattr(resource, name)
        if (hard := resource.getrlimit(which)[1]) != resource.RLIM_INFINITY:
            most = min(most, hard)
        resource.setrlimit(which, (most, most))
    site.setquit()
    random.seed(0)
    outcome = _run(job)
    report.write(f"\n{job['token']}{json.dumps(outcome)}\n")
    report.flush()
    os._exit(0)  # the program's exit handlers get no turn


if __name__ == "__main__":
    main()
