"""Whether the suite is a guest in its user's process, where it must change nothing for good."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator

_GUEST = contextvars.ContextVar("optconform_is_guest", default=False)


def is_guest() -> bool:
    return _GUEST.get()


@contextlib.contextmanager
def as_guest() -> Iterator[None]:
    token = _GUEST.set(True)
    try:
        yield
    finally:
        _GUEST.reset(token)
