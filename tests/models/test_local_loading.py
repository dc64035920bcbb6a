"""Which local models stay loaded between jobs."""

from types import SimpleNamespace

import pytest


@pytest.fixture
def loads(monkeypatch):
    """Runs two jobs on models of these sizes in GiB, and says how many loads that took."""
    loading = pytest.importorskip("swarmlang.models.local.loading")
    loaded = []

    def load(source, *_):
        loaded.append(source)
        return SimpleNamespace(
            model=SimpleNamespace(get_memory_footprint=lambda: int(source) << 30)
        )

    monkeypatch.setattr(loading, "_load", load)
    monkeypatch.setattr(loading, "_kept", {})

    def two_jobs(*sizes):
        for size in sizes * 2:
            loading.load_engine(str(size), None, None, None)
        return len(loaded)

    return two_jobs


def test_a_panel_of_small_models_is_loaded_once(loads):
    assert loads(1, 2, 3) == 3


def test_two_models_stay_whatever_their_size(loads):
    assert loads(20, 30) == 2


def test_a_third_large_model_takes_the_place_of_the_oldest(loads):
    assert loads(20, 30, 40) == 6
