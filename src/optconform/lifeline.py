"""Leave no process behind, however this one ends."""

from __future__ import annotations

import contextlib
import os
import subprocess
from typing import Iterator

# A shell outlives a kill, and needs no interpreter lock that a hung optimizer could hold.
_GUARD = 'read _; kill -s KILL -- "-$0"'


@contextlib.contextmanager
def guarded(leader: int) -> Iterator[None]:
    """Kill the process group of `leader` when the block is left, or when this process dies."""
    if os.name != "posix":
        yield
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, str(leader)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield
