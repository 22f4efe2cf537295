"""Run pytest in a process of its own, so that no way of ending it can pass for a verdict."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
from typing import Any, Sequence

from optconform.analysis.errors import TargetError
from optconform.lifeline import guarded

# Added to a verdict's exit code. Any other code means that the process never reached one.
_REACHED = 80
_START = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import main; main()"
# For an interrupted run to write its report. pytest-xdist gives a hung worker ten of them.
_SECONDS_TO_STOP = 15


class Died(TargetError):
    """The run ended without a verdict, because the port brought a process down."""


def run(arguments: Sequence[str]) -> int:
    command = [sys.executable, "-c", _START, *arguments]
    with subprocess.Popen(command, start_new_session=True) as process, guarded(process.pid):
        try:
            code = process.wait()
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            raise
    if code - _REACHED not in (0, 1, 2):
        raise Died(f"the port crashed or hung: its process ended with code {code}")
    return code - _REACHED


class _Verdict:
    """pytest's own exit codes differ with -x and -n, so the report decides."""

    code = 2
    has_died = False

    def pytest_unconfigure(self, config: Any) -> None:
        controller = config.pluginmanager.get_plugin("optconform-controller")
        if controller and controller.report:
            self.code = controller.report.verdict.exit_code
        self.has_died = bool(controller and controller.died_while_loading)


def main() -> None:
    import pytest

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    verdict = _Verdict()
    status = pytest.main(sys.argv[1:], plugins=[verdict])
    unsound = status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
    failed = unsound or (status != pytest.ExitCode.OK and verdict.code == 0)
    sys.exit(1 if verdict.has_died else _REACHED + (2 if failed else verdict.code))
