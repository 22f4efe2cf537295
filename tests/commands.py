"""Run the product as its users do."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BROKEN = str(ROOT / "tests" / "ports" / "broken.py")
ARRAYS = str(ROOT / "tests" / "ports" / "arrays.py")
# One case, for tests of everything but the checks themselves.
ONE_CASE = ("-k", "dense_updates and float32 and (eager or arrays)")


def environment(**more):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    return {**inherited, "TF_CPP_MIN_LOG_LEVEL": "3", **more}


def run(arguments, cwd, input=None, **more):
    """The result has both streams together in `text`."""
    result = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=cwd,
        env=environment(**more),
        input=input,
        capture_output=True,
        text=True,
        timeout=600,
    )
    result.text = result.stdout + result.stderr
    return result
