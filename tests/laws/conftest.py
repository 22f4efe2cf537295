import jax
import pytest


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    """Each program that JAX keeps takes memory mappings, of which Linux allows a process 65,530."""
    yield
    jax.clear_caches()
