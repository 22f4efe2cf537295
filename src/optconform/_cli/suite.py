"""Run pytest in a process of its own, so that no way of ending it can pass for a verdict."""

from __future__ import annotations

import signal
import subprocess
import sys
from typing import Any, Sequence

from optconform.conformance.analysis.errors import TargetError

# Added to a verdict's exit code. Any other code means that the process never reached one.
_REACHED = 80
_START = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import main; main()"


def run(arguments: Sequence[str]) -> int:
    process = subprocess.Popen([sys.executable, "-c", _START, *arguments])
    previous = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        code = _wait(process)
    finally:
        signal.signal(signal.SIGTERM, previous)
    if code - _REACHED not in (0, 1, 2):
        raise TargetError(f"the port crashed or hung: its process ended with code {code}")
    return code - _REACHED


def _wait(process: subprocess.Popen[bytes]) -> int:
    try:
        return process.wait()
    except KeyboardInterrupt:
        # A terminal interrupts both processes, and a second signal would cut the report short.
        try:
            return process.wait(2)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            return process.wait()


class _Verdict:
    """pytest's own exit codes differ with -x and -n, so the report decides."""

    code = 2

    def pytest_unconfigure(self, config: Any) -> None:
        controller = config.pluginmanager.get_plugin("optconform-controller")
        if controller and controller.report:
            self.code = controller.report.verdict.exit_code


def main() -> None:
    import pytest

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    verdict = _Verdict()
    status = pytest.main(sys.argv[1:], plugins=[verdict])
    unsound = status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
    failed = unsound or (status != pytest.ExitCode.OK and verdict.code == 0)
    sys.exit(_REACHED + (2 if failed else verdict.code))
