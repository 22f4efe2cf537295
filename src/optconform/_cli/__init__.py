"""The command line. It exits 0 for conforms, 1 for does not conform, 2 for could not judge."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import traceback
from typing import Sequence

from ..errors import TargetError
from ..report import indented
from . import check, tools

COULD_NOT_JUDGE = 2


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "optconform", description="Check a gradient optimizer against its published rule."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    check.add_commands(commands)
    tools.add_commands(commands)
    options, extra = parser.parse_known_args(arguments)
    if extra and options.run is not check.check:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    options.extra = extra
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with contextlib.suppress(ValueError):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except TargetError as error:
        print(f"optconform: {indented(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        print("optconform: interrupted", file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception:
        # Python's own exit code would be 1, which here is a verdict.
        traceback.print_exc()
    return COULD_NOT_JUDGE
