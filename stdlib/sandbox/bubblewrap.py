"""The sandbox for Linux: this Python and its standard library, in namespaces of their own."""

import json
import math
import os
import platform
import secrets
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

from . import seccomp
from .types import MAX_ERROR_CHARACTERS, MAX_OUTPUT_BYTES, Job, Limit, Outcome

SCRATCH_BYTES = 16_000_000
_SYSTEM_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")


def problem() -> str | None:
    """Returns the reason why this sandbox can't be used here, or None."""
    if sys.platform != "linux" or platform.machine() not in seccomp.ARCHITECTURES:
        return "it needs Linux on x86-64 or 64-bit Arm"
    if not (bwrap := shutil.which("bwrap")):
        return "`bwrap` is not on PATH, so install the system's bubblewrap package"
    return _try_once(bwrap)


@cache
def _try_once(bwrap: str) -> str | None:
    """Runs an empty job, since only that shows whether the system allows the namespaces."""
    outcome = run(Job("", [], seconds=30, megabytes=256))
    return None if outcome.passed else f"{bwrap} does not work here: {' '.join(outcome.errors)}"


def run(job: Job) -> Outcome:
    token = secrets.token_hex(16)
    with _start() as process:
        try:
            output, report, limit = _talk(process, _request(job, token), job.seconds)
        finally:
            process.kill()
    if process.returncode == 128 + signal.SIGSYS:
        limit = "processes"
    if limit:
        return Outcome([], limit, output)
    _, reported, rest = report.partition(token)
    if not reported:
        ended = f"the program ended early, with status {process.returncode}. {report}"
        return Outcome([ended.strip()[:MAX_ERROR_CHARACTERS]], None, output)
    return Outcome(**json.loads(rest), output=output)


def _request(job: Job, token: str) -> bytes:
    limits = {
        "RLIMIT_AS": job.megabytes * 1_000_000,
        "RLIMIT_CPU": math.ceil(job.seconds) + 5,  # in case the process that watches it is gone
        "RLIMIT_NOFILE": 64,
        "RLIMIT_CORE": 0,
    }
    request = {
        "token": token,
        "steps": job.steps,
        "script": job.tests is None,
        "limits": limits,
        "error_characters": MAX_ERROR_CHARACTERS,
    }
    return json.dumps(request).encode()


def _start() -> subprocess.Popen[bytes]:
    guest = resources.files(__package__).joinpath("guest.py").read_text("utf-8")
    python = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
    rules, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(seccomp.program(platform.machine()))
        command = [
            shutil.which("bwrap") or "bwrap",
            *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534"),
            *("--hostname", "sandbox", "--cap-drop", "ALL", "--seccomp", str(rules)),
            *("--die-with-parent", "--new-session"),
            *_mounts(python),
            *(python, "-S", "-s", "-P", "-B", "-u", "-X", "utf8", "-c", guest),
        ]
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            pass_fds=[rules],
            env={"PYTHONHASHSEED": "0", "LD_LIBRARY_PATH": str(_python_libraries())},
        )
    finally:
        os.close(rules)


def _python_libraries() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve().parent


def _mounts(python: str) -> list[str]:
    """Returns options that mount only libraries: all of /usr would expose projects in /usr/src."""
    mounts = ["--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in (*_SYSTEM_LIBRARIES, str(_python_libraries()), python):
        mounts += ["--ro-bind-try", path, path]
    if (packages := Path(sysconfig.get_path("stdlib")).resolve() / "site-packages").is_dir():
        mounts += ["--tmpfs", str(packages), "--remount-ro", str(packages)]
    return [*mounts, "--remount-ro", "/"]


def _talk(
    process: subprocess.Popen[bytes], request: bytes, seconds: float
) -> tuple[str, str, Limit | None]:
    """Sends the request, then reads stdout and stderr until they close or a limit is passed."""
    assert process.stdin and process.stdout and process.stderr
    with suppress(BrokenPipeError), process.stdin:  # where it failed to start, stderr says why
        while request:
            request = request[process.stdin.write(request) :]
    deadline = time.monotonic() + seconds
    output, report = bytearray(), bytearray()
    limit: Limit | None = None
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, report)
        while pipes.get_map() and not limit:
            for pipe, _ in pipes.select(deadline - time.monotonic()):
                if chunk := os.read(pipe.fd, 65536):
                    pipe.data.extend(chunk)
                else:
                    pipes.unregister(pipe.fileobj)
            if max(len(output), len(report)) > MAX_OUTPUT_BYTES:
                limit = "output"
            elif pipes.get_map() and time.monotonic() >= deadline:
                limit = "time"
    if not limit:
        process.wait()  # bwrap holds both pipes open for as long as it lives
    return output.decode(errors="replace"), report.decode(errors="replace"), limit
