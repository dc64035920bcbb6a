import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import KEY, Project
from tests.support.server import ChatServer

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the commands that some tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# torch and numpy start a thread for each core. Parallel workers, and the commands that they start,
# get a share each. This runs before any test imports those libraries.
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (cores or 1) // int(workers))))


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marks
def pytest_collection_modifyitems(items):
    """Marks the tests of real models as slow, and starts them first, since they take longest."""
    for item in items:
        if item.get_closest_marker("real_model"):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.get_closest_marker("real_model"))


@pytest.fixture(autouse=True)
def _no_real_account(monkeypatch):
    """Keeps tests from a developer's key, and from a cache that other tests would share."""
    monkeypatch.delenv("SWARM_CACHE_DIR", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def server(monkeypatch, _no_real_account):
    with ChatServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setattr("swarmlang.runtime.calls.lane.FIRST_WAIT", 0.002)
        yield server
