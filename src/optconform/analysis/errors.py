"""The ways in which a case, or a whole run, can end other than by passing."""

from __future__ import annotations

import enum


class TargetError(Exception):
    """There is nothing to judge: the target is missing, broken or no optimizer."""


class NoRule(TargetError):
    """The target is an optimizer, but follows none of the rules. `reason` names the nearest."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class NotModelled(TargetError):
    """The target was given a setting that changes its steps, and that its rule does not have."""


class CannotRun(TargetError):
    """The target can be built, but takes no step in any of the ways that the suite knows."""


class NoDevice(TargetError):
    """The device that its user named is not there, or it needs one and none was named."""


class Crash(TargetError):
    """The port's process died or hung once the port was built, which is a fault."""


class TooSlow(TargetError):
    """The time ran out, though no call into the port hung."""


class SkipKind(enum.Enum):
    """Why a case was not run. The value starts the reason that users read."""

    FRAMEWORK = "the framework cannot"
    NO_HARDWARE = "no hardware"
    OTHER_DEVICE = "it does not run on a CPU"
    NOT_OFFERED = "not offered"
    DECLINED = "declined"
    SUITE = "the suite cannot"
    OTHER_FAULT = "hidden by a fault"
    PACKED = "its state is packed"
    NOT_MODELLED = "not modelled"
    NO_EFFECT = "no effect was seen"
    ABANDONED = "abandoned"


class NotRun(Exception):
    """The case cannot run here. `framework` names the one that stands in the way."""

    def __init__(self, kind: SkipKind, why: str, framework: str = "") -> None:
        super().__init__(f"{f'{framework} cannot' if framework else kind.value}: {why}")
        self.kind = kind


class Violation(Exception):
    """The port broke a promise. The message says which."""


class Departure(Violation):
    """The port's steps are not those that its oracle expects."""


class BlindCase(Exception):
    """The bound is too wide to show a fault, which is an error in the suite."""
