"""Mistakes in cautious updates and in Lookahead."""

from __future__ import annotations

from ..bound import Value
from ..mixins import Cautious, Lookahead
from .base import Mistake


class MaskInverted(Mistake):
    """the cautious mask keeps the elements that point against the gradient"""

    of = Cautious

    def _agrees(self, product: Value) -> Value:
        return product < 0


class MaskKeepsZeros(Mistake):
    """the cautious mask also keeps the elements whose gradient is zero"""

    of = Cautious

    def _agrees(self, product: Value) -> Value:
        return product >= 0


class SlowAndFastSwapped(Mistake):
    """Lookahead's step size and 1 minus it are swapped"""

    of = Lookahead

    def _synced(self, slow: Value, fast: Value, share: Value) -> Value:
        return super()._synced(fast, slow, share)


class NeverPulledBack(Mistake):
    """Lookahead never pulls the weights back, as if the slow weights were not a copy"""

    of = Lookahead

    def _synced(self, slow: Value, fast: Value, share: Value) -> Value:
        return fast
