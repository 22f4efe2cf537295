"""Tell what a port raised, in its own words and with its own frames."""

from __future__ import annotations

import dis
import re
import traceback
from pathlib import Path

from ..adapters import APIS
from ..adapters.calls import PortError
from ..analysis.results import Problem

_FRAMEWORKS = list(dict.fromkeys(api.framework for api in APIS))
_PACKAGE = Path(__file__).resolve().parents[1]
_PYTHON = r"^<|[/\\]six\.py|[/\\](importlib|contextlib|_pytest|unittest)\b"
_CLUTTER = re.compile("|".join(filter(None, [_PYTHON, *(f.internals for f in _FRAMEWORKS)])))
# Addresses differ from process to process, and reports should not.
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
ADVICE = (
    "Pass what it lacks with --arg NAME=VALUE, "
    "or check a function of `params` or `model` that sets it up"
)


def problem_of(raised: PortError) -> Problem:
    error = raised.error
    return Problem(str(raised), one_line(error), raised=True, traceback=_port_traceback(error))


def explain(problem: str, error: BaseException, advice: str = "") -> str:
    line = f"{problem}: {one_line(error)}"
    line = f"{line.rstrip('.')}. {advice}." if advice else line
    return "\n".join(filter(None, [line, _port_traceback(error)]))


def one_line(error: BaseException) -> str:
    """The type of an exception, and the line of its text that says most."""
    message, name = _ADDRESS.sub("…", str(error)), type(error).__name__
    for framework in _FRAMEWORKS:
        message = framework.unwrap(message)
    text = next((line.strip() for line in message.splitlines() if line.strip()), "")
    return (text if f"{text}: ".startswith(f"{name}: ") else f"{name}: {text}".rstrip(": "))[:300]


def _port_traceback(error: BaseException) -> str:
    frames = [x for x in traceback.extract_tb(error.__traceback__) if _is_the_ports(x.filename)]
    lines = traceback.format_list(frames[-6:])
    if isinstance(error, SyntaxError):
        lines += traceback.format_exception_only(type(error), error)[:-1]
    return _ADDRESS.sub("…", "".join(lines)).rstrip()


def _is_ours(file: Path) -> bool:
    """The package also holds ports."""
    return _PACKAGE in file.parents and _PACKAGE / "implementations" not in file.parents


def is_deliberate(raised: PortError) -> bool:
    """Whether a `raise` or an `assert` in the port's package threw it, and no failed operation."""
    place, packages = raised.error.__traceback__, []
    while place:
        code, module = place.tb_frame.f_code, place.tb_frame.f_globals.get("__name__", "")
        if _is_the_ports(code.co_filename):
            packages.append(module.partition(".")[0])
            if not place.tb_next:
                is_raise = dis.opname[code.co_code[place.tb_lasti]] == "RAISE_VARARGS"
                return is_raise and packages[-1] == packages[0]
        place = place.tb_next
    return False


def _is_the_ports(file: str) -> bool:
    return not _is_ours(Path(file).resolve()) and not _CLUTTER.search(file)
