"""Let processes that run side by side make the most of the cores."""

from __future__ import annotations

import atexit
import gc
import os

# Idle threads of BLAS and OpenMP spin. Beside another process's, that makes a small matrix product
# so slow that a sound port seems to hang. A port keeps its own threads, so their borders are tried.
_SHARING = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
# glibc hands freed memory back at once, and each case would pay for the same pages again.
_KEEPING_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_TOP_PAD_": str(16 << 20),
}


def sharing_environment() -> dict[str, str]:
    """The variables for such a process. What the user has set stays."""
    variables = {**_SHARING, **_KEEPING_MEMORY}
    return {name: os.environ.get(name, value) for name, value in variables.items()}


def collect_less_often() -> None:
    """Importing and tracing make so many objects that the usual pace costs a tenth of a run."""
    gc.set_threshold(50_000)


def skip_teardown() -> None:
    """End after the exit handlers. Taking a framework apart, object by object, takes a second."""

    def leave() -> None:
        atexit.unregister(leave)
        atexit._run_exitfuncs()
        os._exit(0)

    atexit.register(leave)
