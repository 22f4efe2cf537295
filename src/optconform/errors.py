"""The ways in which a whole run, or one case, can end other than by passing."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterable, Mapping, Sequence

# What a report says of an optimizer on which no case ran.
NO_RULE, CANNOT_BE_BUILT, CANNOT_RUN = "no rule", "cannot be built", "cannot be run"
NOT_JUDGED, FAULT, NOT_RUN = "not judged", "fault", "not run"


def _without_constructor(error: Exception) -> tuple[Any, ...]:
    """Pickle an exception without calling its constructor, whose arguments differ by subclass."""
    return Exception.__new__, (type(error), *error.args), vars(error)


class TargetError(Exception):
    """There is nothing to judge: the target is missing, broken or no optimizer.

    `reason` is the message in one line, without the optimizer's name, for a library's table.
    """

    result = CANNOT_BE_BUILT

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = (message if reason is None else reason).partition("\n")[0]

    __reduce__ = _without_constructor


class NoRule(TargetError):
    """The target is an optimizer, but follows none of the rules."""

    result = NO_RULE


class NotJudged(TargetError):
    """One of the user's options stands in the way: a missing device, or an unknown setting."""

    result = NOT_JUDGED


class CannotRun(TargetError):
    """The optimizer can be built, but its first plain step raises or it never moves a weight."""

    result = CANNOT_RUN


class Crash(TargetError):
    """A process died, hung or broke its device: a fault, if a built optimizer was `doing` it."""

    def __init__(self, how: str, doing: str, detail: str) -> None:
        super().__init__(f"the port {how}{doing and f' in {doing}'}: {detail}")
        self.how, self.result = how, FAULT if doing else CANNOT_BE_BUILT


class CheckError(Exception):
    """A user's own check has a bug. The arguments are a headline, a detail and a traceback."""


class Ending(Exception):
    """Ends a case early. `results.outcome_of` says what each kind means."""

    __reduce__ = _without_constructor


# How the reason for a skipped case starts, beside such labels as "PyTorch cannot".
NOT_OFFERED, DECLINED, NO_HARDWARE = "not offered", "declined", "no hardware"
NO_EFFECT, ABANDONED, QUANTIZED_STATE = "no effect was seen", "abandoned", "quantized state"


class Skip(Ending):
    """The case has verified nothing."""

    label = NOT_OFFERED

    def __init__(self, why: str, label: str | None = None) -> None:
        self.why, self.label = why, label or self.label
        # Whether other hardware, other options or a fix could have verified it.
        self.leaves_a_gap = isinstance(self, Inconclusive) or self.label in (NO_HARDWARE, DECLINED)
        super().__init__(f"{self.label}: {why}")


class NotOffered(Skip):
    """The case does not apply: the API or the optimizer lacks a feature, or it was declined."""


class Inconclusive(Skip):
    """The case applies, but could not have shown a wrong step."""

    label = "inconclusive"


class Failure(Ending):
    """The optimizer broke a promise. The message says what was seen.

    Attributes:
        headline: What is wrong, in place of the check's own headline.
        remedy: What to do about it. Having one makes the failure a hazard, and no fault.
        place: The step and the element that show it.
        size: The error as a share of a step, up to 1.
        cause: A likely cause, where the check knows one.
        scenario: The life and the events that led to it, which the explanation shrinks.
        figures: Measurements for the report, on which no outcome rests.
        runs: The recordings that its case had made by then.
    """

    headline: str | None = None
    remedy: str | None = None
    place: str | None = None
    size = 1.0
    cause: str | None = None
    scenario: Any = None
    figures: Mapping[str, float] | None = None
    runs: Sequence[Any] = ()

    def labelled(self, headline: str, remedy: str | None = None) -> Failure:
        """Return this failure under a headline of its own. A `remedy` makes it a hazard."""
        self.headline, self.remedy = headline, remedy
        return self


class PortError(Failure):
    """The optimizer raised an exception of this `kind`, in the call that `doing` names."""

    # The `Training` that made the call.
    training: Any = None

    def __init__(self, doing: str, kind: str, message: str, frames: Sequence[str]) -> None:
        super().__init__(message)
        self.doing, self.kind, self.headline = doing, kind, f"{doing} raised {kind}"
        self.traceback = "".join(frames).rstrip()
        # The line that raised it, or how a framework's message starts. It only groups findings.
        self.origin = frames[-1].partition("\n")[0] if frames else re.sub(r"\d", "", message)[:50]

    def in_full(self, advice: str = "") -> str:
        """Return the message, with any advice after it, and the optimizer's own frames."""
        line = f"{str(self).rstrip('.')}. {advice}." if advice else str(self)
        return "\n".join(filter(None, [line, self.traceback]))


class RankHung(Failure):
    """A rank was stopped after the timeout."""


def assert_all(assertions: Iterable[Callable[[], object]], needs_each: bool = False) -> None:
    """Run several assertions, so that neither a hazard nor an inconclusive one hides a fault.

    A fault is raised at once, and a hazard at the end. The whole is inconclusive only if every
    one of the assertions is, or any one if it `needs_each`.
    """
    hazards, doubts, has_passed = [], [], False
    for assertion in assertions:
        try:
            assertion()
            has_passed = True
        except Inconclusive as doubt:
            doubts.append(doubt)
        except Failure as failure:
            if not failure.remedy:
                raise
            hazards.append(failure)
    if hazards or (doubts and (needs_each or not has_passed)):
        raise (hazards or doubts)[0]


def failure_of(assertion: Callable[[], object]) -> Failure | None:
    """Return the failure that an assertion raises, if it can be judged and does not pass."""
    try:
        with contextlib.suppress(Skip):
            assertion()
    except Failure as failure:
        return failure
    return None


def has_no_fault(assertion: Callable[[], object]) -> bool:
    """Whether an assertion passes, or finds only a hazard. One that cannot be judged does not."""
    try:
        assertion()
    except Ending as ending:
        return isinstance(ending, Failure) and bool(ending.remedy)
    return True


def require(condition: object, complaint: str) -> None:
    """Fail the case with this complaint unless the condition holds."""
    if not condition:
        raise Failure(complaint)


def needs(condition: object, feature: str) -> None:
    """End the case as not offered unless the optimizer has this feature."""
    if not condition:
        raise NotOffered(feature)
