"""Spend less time in JAX's compiler, which on a CPU takes far longer than the steps do.

All of XLA's rewrites of a port's program still apply. Only the machine code is tuned less.
"""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any, Callable, Iterator

import jax

from ...analysis.trial import Trial
from .. import hosting

_QUICK_EMITTERS = {"compiler_options": {"xla_cpu_use_fusion_emitters": False}}
# Half of what Linux allows by default.
_MOST_MAPPINGS = 32_000


@contextlib.contextmanager
def configured(trial: Trial, device: Any) -> Iterator[None]:
    """For the life of one optimizer."""
    # Without this JAX quietly narrows float64; with it, float32 runs unlike its users'.
    settings = {"jax_enable_x64": any(weight.dtype == "float64" for weight in trial.weights)}
    # A user's own process would keep the slow kernels.
    if device.platform == "cpu" and not hosting.is_guest():
        settings["jax_disable_most_optimizations"] = True
    with contextlib.ExitStack() as undo:
        for name, value in settings.items():
            undo.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        yield


def release_code_if_crowded() -> None:
    """Empty JAX's caches before they use up the process's memory mappings, which is a segfault.

    Run eagerly, a step with a loop in it is compiled anew each time, and JAX keeps thousands of
    such programs. Only Linux has this limit.
    """
    with contextlib.suppress(OSError):
        if Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_MAPPINGS:
            jax.clear_caches()


def jit(function: Callable[..., Any], device: Any) -> Any:
    return jax.jit(function, **_options_on_a_cpu() if device.platform == "cpu" else {})


@functools.lru_cache(maxsize=None)
def _options_on_a_cpu() -> dict[str, Any]:
    """Not every version of XLA has the choice."""
    try:
        jax.jit(lambda: 0, **_QUICK_EMITTERS).lower().compile()
    except (TypeError, RuntimeError):
        return {}
    return _QUICK_EMITTERS
