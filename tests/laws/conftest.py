import jax
import pytest

from optconform import suite, unreached


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    """Each program that JAX keeps takes memory mappings, of which Linux allows a process 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True)
def _without_tracing(monkeypatch):
    """Measure no lines, on which no law depends."""
    monkeypatch.setattr(suite, "measuring", lambda source: unreached.measuring(None))
