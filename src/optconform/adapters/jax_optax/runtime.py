"""JAX itself, for optax and for Keras: its devices, its compiler, and many steps in one call.

On a CPU the compiler takes far longer than the steps do. So the machine code is tuned less, while
all of XLA's rewrites of an optimizer's program still apply.
"""

from __future__ import annotations

import abc
import contextlib
import ctypes
import functools
import gc
import mmap
import pickle
from pathlib import Path
from typing import Any, Callable, Iterator

import jax
import numpy as np

from ...errors import NO_HARDWARE, Inconclusive, NotOffered
from ...trial import Trial
from ..api import IS_GUEST
from ..base import parts_of_device
from ..calls import is_out_of_memory
from ..trainer import STRETCH, Make, Parts, Trainer


@functools.lru_cache(maxsize=None)
def named(name: str | None) -> Any:
    """Return the device on which an array really lies if it is put on the one of this name."""
    kind, index = parts_of_device(name or "cpu")
    try:
        (device,) = jax.device_put(0.0, jax.devices(kind)[index]).devices()
    except (RuntimeError, IndexError) as error:
        if is_out_of_memory(error):
            raise Inconclusive(f"the device {name} is out of memory") from error
        raise NotOffered(f"JAX sees no device {name}", NO_HARDWARE) from error
    return device


def synchronize(device: Any) -> None:
    """Wait for all earlier work on a device, which takes its work in order."""
    (jax.device_put(0.0, device) + 1).block_until_ready()


def description(device: Any) -> str:
    return str(device) if device.platform == "cpu" else f"{device} ({device.device_kind})"


def accelerator() -> str | None:
    return None if jax.default_backend() == "cpu" else str(jax.default_backend())


_QUICK_EMITTERS = {"compiler_options": {"xla_cpu_use_fusion_emitters": False}}
# Half of what Linux allows by default.
_MOST_MAPPINGS = 32_000
# In bytes, during the life of one optimizer.
_MOST_GROWTH = 512 << 20


@contextlib.contextmanager
def configured(trial: Trial, device: Any) -> Iterator[None]:
    """Set JAX up for the life of one optimizer."""
    # Without this JAX quietly narrows float64; with it, float32 runs unlike its users'.
    settings = {"jax_enable_x64": any(weight.dtype == "float64" for weight in trial.weights)}
    # A user's own process would keep the slow kernels.
    if device.platform == "cpu" and not IS_GUEST.get():
        settings["jax_disable_most_optimizations"] = True
    with contextlib.ExitStack() as undo:
        for name, value in settings.items():
            undo.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        yield


@contextlib.contextmanager
def releasing_code() -> Iterator[None]:
    """Empty JAX's caches after a run, if it has taken much memory or left few memory mappings.

    Run eagerly, a step with a loop in it is compiled anew each time, and JAX keeps thousands of
    such programs. Each can take hundreds of megabytes, and to run out of mappings is a segfault.
    """
    before = _resident_bytes()
    yield
    if _resident_bytes() - before > _MOST_GROWTH or _own("maps").count(b"\n") > _MOST_MAPPINGS:
        jax.clear_caches()
        # glibc would keep what was freed for the compiler's thread that last had it.
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def _resident_bytes() -> int:
    return sum(map(int, _own("statm").split()[1:2])) * mmap.PAGESIZE


def _own(name: str) -> bytes:
    """Read one of the files in which Linux describes this process. Elsewhere it is empty."""
    file = Path("/proc/self", name)
    return file.read_bytes() if file.exists() else b""


def jit(function: Callable[..., Any], device: Any) -> Any:
    return jax.jit(function, **_options_on_a_cpu() if device.platform == "cpu" else {})


@functools.lru_cache(maxsize=None)
def _options_on_a_cpu() -> dict[str, Any]:
    """Return the options for quick compiling, if this version of XLA has them."""
    try:
        jax.jit(lambda: 0, **_QUICK_EMITTERS).lower().compile()
    except (TypeError, RuntimeError):
        return {}
    return _QUICK_EMITTERS


class JaxTrainer(Trainer):
    """Runs many steps of a recipe in one compiled loop."""

    def __init__(self, make: Make, dtype: str, parts: Parts) -> None:
        super().__init__(make, dtype, parts)
        self.scopes.callback(jax.config.update, "jax_enable_x64", jax.config.jax_enable_x64)
        # Both sides may be JAX's, so this is never switched off for one of them.
        jax.config.update("jax_enable_x64", True)
        self.scopes.enter_context(jax.default_device(jax.devices("cpu")[0]))
        self._first_state: Any = None
        self._loop = jax.jit(self._steps)

    @abc.abstractmethod
    def build(self) -> Any:
        """Build the recipe, and return its state."""

    @abc.abstractmethod
    def apply(self, weights: list[Any], gradients: list[Any], state: Any) -> tuple[Any, Any]:
        """Return the next weights and state."""

    def restart(self) -> None:
        if self._first_state is None:
            state, flat = self.build(), np.zeros(sum(map(np.prod, self.shapes)), self.dtype)
            # A loop's state keeps its dtypes, and the first step may widen them.
            later = jax.eval_shape(self._step, flat, flat, state)[1]
            self._first_state = jax.tree.map(
                lambda x, like: jax.numpy.asarray(x, like.dtype), state, later
            )
        self._state = self._first_state

    def _step(self, weights: Any, gradients: Any, state: Any) -> tuple[Any, Any]:
        moved, state = self.apply(self.split(weights), self.split(gradients), state)
        return jax.numpy.concatenate([x.ravel() for x in moved]).astype(self.dtype), state

    def _steps(self, start: Any, rows: Any, count: Any, holds: Any, state: Any) -> Any:
        def step(i: Any, carried: Any) -> Any:
            weights, rows, state = carried
            weights, state = self._step(jax.numpy.where(holds, start, weights), rows[i], state)
            return weights, rows.at[i].set(weights), state

        return jax.lax.fori_loop(0, count, step, (start, rows, state))

    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        # Every call has the same shapes, so that one compilation serves. Large weights get few.
        rows = STRETCH if len(weights) < 10_000 else max(len(gradients), 16)
        padded = np.pad(gradients, [(0, rows - len(gradients)), (0, 0)])
        _, after, self._state = self._loop(weights, padded, len(gradients), holds, self._state)
        return np.asarray(after)[: len(gradients)]

    def save(self) -> bytes:
        return pickle.dumps(jax.device_get(jax.tree.leaves(self._state)))

    def restore(self, saved: bytes) -> None:
        leaves = jax.device_put(pickle.loads(saved))
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)
