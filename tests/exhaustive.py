"""Run the tests that are too long for CI, a few at a time: python -m tests.exhaustive [-k WORDS]

TensorFlow keeps some memory of each function that it has traced, and a whole run traces hundreds.
One process for all of these tests would need tens of gigabytes.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from optconform.processes import sharing_environment

PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-warnings"]
TESTS = ["tests", "-m", "laws or exhaustive"]
PER_PROCESS = 8


def run(names):
    result = subprocess.run([*PYTEST, *names], capture_output=True, text=True)
    report = result.stdout + result.stderr if result.returncode else result.stdout.splitlines()[-1]
    print(f"{names[0]} and {len(names) - 1} more: {report}", flush=True)
    return result.returncode


def main(*arguments):
    listed = subprocess.check_output([*PYTEST, "--collect-only", *TESTS, *arguments], text=True)
    names = [line for line in listed.splitlines() if line.startswith("tests/") and "::" in line]
    batches = [names[i : i + PER_PROCESS] for i in range(0, len(names), PER_PROCESS)]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        # Each oracle makes JAX compile the same programs for an optimizer.
        os.environ.update(
            sharing_environment(),
            JAX_COMPILATION_CACHE_DIR=cache,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        failed = sum(map(bool, pool.map(run, batches)))
    print(f"{len(names)} tests in {len(batches)} processes, of which {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
