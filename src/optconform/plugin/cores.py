"""Let processes that run side by side make the most of the cores."""

from __future__ import annotations

import gc
import os

# Idle threads of BLAS and OpenMP spin. Beside another process's, that makes a small matrix product
# so slow that a sound port seems to hang. A port keeps its own threads, so their borders are tried.
_SHARING = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


def sharing_environment() -> dict[str, str]:
    """The variables for such a process. What the user has set stays."""
    return {name: os.environ.get(name, value) for name, value in _SHARING.items()}


def collect_less_often() -> None:
    """Importing and tracing make so many objects that the usual pace costs a tenth of a run."""
    gc.set_threshold(50_000)
