"""Run the product as its users do."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BROKEN = str(ROOT / "tests" / "ports" / "broken.py")
ARRAYS = str(ROOT / "tests" / "ports" / "arrays.py")
# One case, for tests of everything but the checks themselves.
ONE_CASE = ("-k", "dense_updates and float32 and (eager or arrays)")
needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux and a C++ compiler"
)


def slow_but(values, *quick):
    """Parameters of which only those at the `quick` positions run without `-m slow`."""
    listed = [x if isinstance(x, tuple) else (x,) for x in values]
    return [
        pytest.param(*x, marks=[] if i in quick else pytest.mark.slow) for i, x in enumerate(listed)
    ]


def environment(**more):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "GITHUB_"))}
    return {**inherited, "TF_CPP_MIN_LOG_LEVEL": "3", **more}


def run(arguments, cwd, input=None, python=sys.executable, **more):
    """The result has both streams together in `text`."""
    result = subprocess.run(
        [python, "-m", *map(str, arguments)],
        cwd=cwd,
        env=environment(**more),
        input=input,
        capture_output=True,
        text=True,
        timeout=600,
    )
    result.text = result.stdout + result.stderr
    return result


def heed_interrupts():
    """For a new process, which would ignore SIGINT if the tests run in a shell's background."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def assert_leaves_nothing_behind(process, signal_number, folder):
    """Signal `process` once one of its descendants has written hanging.pid and hangs."""
    marker = folder / "hanging.pid"
    while process.poll() is None and not (marker.exists() and marker.read_text()):
        time.sleep(0.1)
    process.send_signal(signal_number)
    process.wait(60)
    for _ in range(100):
        if not _is_running(int(marker.read_text())):
            return
        time.sleep(0.1)
    raise AssertionError("the hung process is still there")


def _is_running(pid):
    """A container may have nothing that reaps an orphan."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
