"""Say what to install when a registered optimizer's package is absent."""

from __future__ import annotations

import contextlib
from typing import Iterator


class Unusable(ImportError):
    # Tells the suite that the message is complete without a traceback.
    advice = True


@contextlib.contextmanager
def needs(requirement: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise Unusable(f"{error}. It needs: pip install {requirement}") from error
