"""Mark each call into an optimizer. Only an exception from such a call is the optimizer's."""

from __future__ import annotations

import contextlib
import functools
import pathlib
import re
import traceback
import warnings
from typing import Callable, Iterator

import numpy as np

from ..errors import Crash, Ending, Inconclusive, PortError
from . import APIS

# Each is told when a call begins, and with "" when it ends. A crash leaves no other trace.
OBSERVERS: list[Callable[[str], None]] = []
IMPORTING, CONSTRUCTING = "importing it", "the constructor"
FRAMEWORKS = list(dict.fromkeys(api.framework for api in APIS))
# The error, if any, that has left a device unusable for the rest of this process.
DEVICE_ERRORS: list[PortError] = []
_PACKAGE = pathlib.Path(__file__).resolve().parents[1]
_PYTHON = r"^<|[/\\]six\.py|[/\\](importlib|contextlib|_pytest|unittest)\b"
_CLUTTER = re.compile("|".join(filter(None, [_PYTHON, *(f.internals for f in FRAMEWORKS)])))
# Addresses differ from process to process, and reports should not.
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


@contextlib.contextmanager
def calling(doing: str) -> Iterator[None]:
    """Turn whatever the optimizer raises in this block into a `PortError`."""
    for observer in OBSERVERS:
        observer(doing)
    try:
        yield
    except (KeyboardInterrupt, Ending):
        raise
    # `sys.exit` and `pytest.skip` raise no `Exception`, and must not end a case unseen.
    except BaseException as error:
        if is_out_of_memory(error):
            raise Inconclusive(f"{doing} ran out of memory") from error
        raise PortError(doing, type(error).__name__, one_line(error), own_frames(error)) from error
    finally:
        for observer in OBSERVERS:
            observer("")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a framework says that its device is full, which says nothing about the optimizer."""
    kind = type(error).__name__
    return (
        kind in ("OutOfMemoryError", "ResourceExhaustedError")
        # CUDA's own code, where there is no room even for a context.
        or (kind == "AcceleratorError" and getattr(error, "error_code", None) == 2)
        or (kind in ("JaxRuntimeError", "XlaRuntimeError") and "RESOURCE_EXHAUSTED" in str(error))
    )


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence warnings. Some inputs are meant to overflow, and `-W error` must change nothing."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def one_line(error: BaseException) -> str:
    """Return the type of an exception, and the line of its text that says most."""
    message, name = _ADDRESS.sub("…", str(error)), type(error).__name__
    for framework in FRAMEWORKS:
        message = framework.unwrap(message)
    text = next((line.strip() for line in message.splitlines() if line.strip()), "")
    return (text if f"{text}: ".startswith(f"{name}: ") else f"{name}: {text}".rstrip(": "))[:300]


def own_frames(error: BaseException) -> list[str]:
    """Format the innermost frames that are neither the suite's nor a framework's internals."""
    frames = [x for x in traceback.extract_tb(error.__traceback__) if _is_own(x.filename)]
    lines = traceback.format_list(frames[-6:])
    if isinstance(error, SyntaxError):
        lines += traceback.format_exception_only(type(error), error)[:-1]
    return [_ADDRESS.sub("…", line) for line in lines]


@functools.lru_cache(maxsize=None)
def _is_own(file: str) -> bool:
    folders = pathlib.Path(file).resolve().parents
    # The package also holds optimizers.
    is_the_suites = _PACKAGE in folders and _PACKAGE / "implementations" not in folders
    is_the_suites = is_the_suites or (_PACKAGE / "conformance").resolve() in folders
    return not is_the_suites and not _CLUTTER.search(file)


def require_sound_device() -> None:
    """Raise `Crash` if an optimizer has left its device unusable."""
    for first in DEVICE_ERRORS[:1]:
        raise Crash("left the device unusable", first.doing, str(first))
