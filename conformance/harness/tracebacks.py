"""Show a port's own traceback, without the suite's frames."""

from __future__ import annotations

import re
import traceback
from pathlib import Path

import optconform

_HARNESS = Path(__file__).resolve().parent
_OURS = (str(_HARNESS.parent), str(Path(optconform.__file__).resolve().parent / "_"))
_LIBRARIES = re.compile(
    r"^<|[/\\]six\.py|[/\\](importlib|contextlib|tensorflow\w*[/\\]python|keras[/\\]src|tf_keras)\b"
)
# Addresses and counters differ from process to process, and reports should not.
_VOLATILE = re.compile(r"0x[0-9a-f]{6,}|__inference_\w+(\[.*?\])?|__autograph_generated_file\w+")


def passes_through_adapter(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return any(Path(frame.filename).resolve().parent.name == "adapters" for frame in frames)


def one_line(error: BaseException) -> str:
    """The type of an exception, and the line of its text that says most."""
    # A session adds a second stack, after the message.
    message = _VOLATILE.sub("…", str(error)).partition("\nOriginal stack trace for")[0]
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    name = type(error).__name__
    # Autograph and the graph executor put a stack first, and the message after it.
    if lines and re.match(r"in (user|converted) code|Graph execution error", lines[0]):
        stated = [line for line in lines if re.match(r"\w+(Error|Exception): ", line)]
        lines = stated[-1:] or [line for line in lines if not line.startswith(("[[", "File "))][-1:]
    text = lines[0] if lines else ""
    return (text if f"{text}: ".startswith(f"{name}: ") else f"{name}: {text}".rstrip(": "))[:300]


def port_traceback(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not str(Path(frame.filename).resolve()).startswith(_OURS)
        and not _LIBRARIES.search(frame.filename)
    ]
    lines = traceback.format_list(frames[-6:])
    if isinstance(error, SyntaxError):
        lines += traceback.format_exception_only(type(error), error)[:-1]
    return _VOLATILE.sub("…", "".join(lines)).rstrip()


def explain(problem: str, error: BaseException) -> str:
    return "\n".join(filter(None, [f"{problem}: {one_line(error)}", port_traceback(error)]))
