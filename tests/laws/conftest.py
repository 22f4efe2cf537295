import gc

import jax
import pytest

from optconform import processes, suite, unreached


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    """Each program that JAX keeps takes memory mappings, of which Linux allows a process 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True)
def _without_overhead(monkeypatch):
    """Measure no lines, on which no law depends, and collect garbage as seldom as a worker does."""
    monkeypatch.setattr(suite, "measuring", lambda source: unreached.measuring(None))
    thresholds = gc.get_threshold()
    processes.collect_less_often()
    yield
    gc.set_threshold(*thresholds)
