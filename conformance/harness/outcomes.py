"""The ways in which a case, or a whole run, can end other than by passing."""

from __future__ import annotations


class TargetError(Exception):
    """There is nothing to judge: the target is missing, broken or no optimizer."""


class NotRun(Exception):
    """The case cannot run here. The message says why."""


class Violation(Exception):
    """The port broke a promise. The message says which."""


class BlindCase(Exception):
    """The bound is too wide to show a fault, which is an error in the suite."""
