"""Optimizers without a rule that have a hazard, and no fault."""

import fractions

from tests.ports.catalogue import caught_by
from tests.ports.lawful import Squash
from tests.ports.lawless import ReadsItsDefaults


@caught_by("safe_load")
class KeepsAnObject(Squash):
    def direction(self, p, g, state, h):
        state["share"] = fractions.Fraction(1, state["t"])
        return super().direction(p, g, state, h)


@caught_by("equal_groups")
class NormalisesByGroup(Squash):
    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) / len(h["params"])


@caught_by("other_port_keeps_the_laws")
class BetterThanItsPlainTwin(Squash):
    against = ReadsItsDefaults
