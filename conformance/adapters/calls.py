"""Mark each call into a port. Only an exception from such a call is the port's."""

from __future__ import annotations

import contextlib
from typing import Iterator

from ..analysis.errors import NotRun, Violation


class PortError(Exception):
    """The port raised `error` in the call that `doing` names."""

    def __init__(self, doing: str, error: BaseException) -> None:
        super().__init__(f"{doing} raised {type(error).__name__}")
        self.doing, self.error = doing, error


@contextlib.contextmanager
def calling(doing: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, PortError, NotRun, Violation):
        raise
    # `sys.exit` and `pytest.skip` raise no `Exception`, and must not end a case unseen.
    except BaseException as error:
        raise PortError(doing, error) from error
