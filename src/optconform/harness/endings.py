"""Endings that a check chooses for itself, beyond a plain failure."""

from __future__ import annotations

from ..adapters.calls import PortError
from ..analysis.errors import Violation


class Told(Violation):
    """`error`, with a headline of its own. A `remedy` makes it a hazard."""

    def __init__(
        self,
        error: Violation | PortError,
        headline: str,
        trigger: str | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(headline)
        self.error, self.headline, self.trigger, self.remedy = error, headline, trigger, remedy
