"""Mark each call into a port. Only an exception from such a call is the port's."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator

from ..analysis.errors import NotRun, Violation


class PortError(Exception):
    """The port raised `error` in the call that `doing` names."""

    def __init__(self, doing: str, error: BaseException) -> None:
        super().__init__(f"{doing} raised {type(error).__name__}")
        self.doing, self.error = doing, error


# Each is told when a call begins, and with "" when it ends. A crash leaves no other trace.
OBSERVERS: list[Callable[[str], None]] = []
IMPORTING, CONSTRUCTING = "importing it", "the constructor"


@contextlib.contextmanager
def calling(doing: str) -> Iterator[None]:
    for observer in OBSERVERS:
        observer(doing)
    try:
        yield
    except (KeyboardInterrupt, PortError, NotRun, Violation):
        raise
    # `sys.exit` and `pytest.skip` raise no `Exception`, and must not end a case unseen.
    except BaseException as error:
        raise PortError(doing, error) from error
    finally:
        for observer in OBSERVERS:
            observer("")
