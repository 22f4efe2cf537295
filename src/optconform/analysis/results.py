"""How one case ended, for the suite and for vectors alike."""

from __future__ import annotations

import enum
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence

from .comparison import Mismatch
from .errors import (
    CannotRun,
    Crash,
    NoDevice,
    NoRule,
    NotModelled,
    NotRun,
    SkipKind,
    TargetError,
    TooSlow,
    Violation,
)
from .sameness import Apart
from .trial import Path
from .variants import Variants


class Outcome(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN_FAILURE = "known_failure"
    HAZARD = "hazard"
    SKIPPED = "skipped"
    # The suite's own, and never the port's.
    ERROR = "error"

    @property
    def level(self) -> str:
        """What a finding with this outcome is called."""
        return {"failed": "fault", "known_failure": "known"}.get(self.value, self.value)


@dataclass(frozen=True)
class PortSummary:
    name: str
    target: str
    rule: str | None
    api: str
    # How a bare class was constructed.
    arguments: str | None
    variant_names: Sequence[str]
    versions: Mapping[str, str]
    # Constructor arguments that no case passes.
    untried: Sequence[str] = ()
    # The port whose steps stand in for a formula.
    against: str | None = None
    # Why no formula is judged, where its user did not ask for that.
    formula: LeftOut | None = None
    # It is one of a library's classes, few of which can be expected to have a rule.
    is_member: bool = False
    # Where its weights really were, if not on the CPU; or else the accelerator that was left out.
    device: str | None = None
    idle_device: str | None = None
    ranks: int | None = None

    @property
    def label(self) -> str:
        """The name without the rule."""
        return self.name.rpartition("/")[0] or self.name

    @property
    def lacks_formula(self) -> bool:
        """Whether its user expects a verdict on the formula, and it was held to none."""
        return bool(self.formula and (not self.is_member or self.formula.result == NOT_JUDGED))


NO_RULE, CANNOT_BE_BUILT, NOT_JUDGED, FAULT = "no rule", "cannot be built", "not judged", "fault"
CANNOT_RUN = "cannot be run"
_RESULTS = {
    NoRule: NO_RULE,
    CannotRun: CANNOT_RUN,
    NotModelled: NOT_JUDGED,
    NoDevice: NOT_JUDGED,
    TooSlow: NOT_JUDGED,
    Crash: FAULT,
}


@dataclass(frozen=True)
class LeftOut:
    """A class that no case is run on, or none of a formula. `result` is one of those above."""

    target: str
    result: str
    reason: str

    @classmethod
    def of(cls, target: str, error: TargetError) -> LeftOut:
        reason = error.reason if isinstance(error, NoRule) else str(error).splitlines()[0]
        reason = re.sub(
            r"^\S+ (cannot be constructed|cannot be built|cannot be run|is not judged): ",
            "",
            reason,
        )
        return cls(target, _RESULTS.get(type(error), CANNOT_BE_BUILT), reason)

    @property
    def name(self) -> str:
        return self.target.rpartition(":")[2]


@dataclass(frozen=True)
class Deviation:
    """The worst element of the first bad step. None stands for a number that is not finite."""

    step: int
    element: Sequence[int]
    moved: float | None
    expected: float | None
    bound: float
    # That element's error and bound at each step, from `first_step` on.
    first_step: int
    errors: Sequence[float | None]
    bounds: Sequence[float | None]

    @property
    def size(self) -> float:
        """The element's largest error as a share of its step, up to 1."""
        if self.moved is None or not self.expected:
            return 1.0
        return min(max(filter(None, self.errors), default=0.0) / abs(self.expected), 1.0)


@dataclass(frozen=True)
class Problem:
    """What went wrong in a case."""

    headline: str
    detail: str
    place: str | None = None
    deviation: Deviation | None = None
    # Every known mistake that explains the deviation, likeliest first.
    causes: Sequence[str] = ()
    # The least that brings it about, such as a sequence of events. Equal triggers are one fault.
    trigger: str | None = None
    # The port raised an exception, which `detail` states.
    raised: bool = False
    traceback: str | None = None
    remedy: str | None = None
    script: str | None = None

    @classmethod
    def of(cls, violation: Violation, headline: str, variants: Variants | None) -> Problem:
        """A mismatch gets its causes if the port's `variants` are given."""
        if isinstance(violation, Apart):
            causes = list(filter(None, [violation.cause]))
            return cls(headline, str(violation), violation.place, causes=causes)
        if not isinstance(violation, Mismatch):
            return cls(headline, str(violation))
        errors, bounds = violation.history()
        deviation = Deviation(
            violation.step,
            violation.element,
            _finite(violation.moved),
            _finite(violation.expected),
            violation.bound,
            violation.recording.trial.earlier_steps + 1,
            list(map(_finite, errors)),
            list(map(_finite, bounds)),
        )
        causes = variants.causes_of(violation) if variants else []
        return cls(headline, str(violation), violation.place, deviation, causes)


@dataclass(frozen=True)
class CaseResult:
    """A case and its ending. It counts as an error of the suite until `ended` says otherwise."""

    port: PortSummary
    check: str
    id: str
    # The words of the id after the port's name. `own_axes` are those that only this check has.
    axes: Sequence[str]
    path: Path
    dtype: str
    mode: str = ""
    own_axes: Sequence[str] = ()
    # Its check is of the plain update, on which all the others build.
    is_basic: bool = False
    is_sharded: bool = False
    # Reports list cases by this.
    order: tuple[Any, ...] = ()
    reproduce: str = ""
    outcome: Outcome = Outcome.ERROR
    skip: SkipKind | None = None
    # Why it was skipped, or why its failure is known.
    reason: str | None = None
    problem: Problem | None = None
    # What had been identified by then, and whether it is only the nearest to a wrong update.
    variants: Mapping[str, Any] = field(default_factory=dict)
    variants_are_nearest: bool = False
    # The port is known to have kept its state in 8 bits or fewer here.
    ran_packed: bool = False
    # Words for the plainer checks whose failure would account for this one's.
    foundations: Sequence[str] = ()
    # It has a hazard that the framework's own optimizers have too.
    is_as_stock: bool = False
    # Measurements, on which no verdict rests.
    figures: Mapping[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.check}[{self.id}]"

    def ended(self, ending: Problem | NotRun | None) -> CaseResult:
        """None is a pass, and a problem with a remedy is a hazard."""
        blank = replace(self, outcome=Outcome.PASSED, skip=None, reason=None, problem=None)
        if isinstance(ending, NotRun):
            return replace(blank, outcome=Outcome.SKIPPED, skip=ending.kind, reason=str(ending))
        if ending:
            outcome = Outcome.HAZARD if ending.remedy else Outcome.FAILED
            return replace(blank, outcome=outcome, problem=ending)
        return blank

    def with_variants(self, variants: Variants) -> CaseResult:
        return replace(
            self, variants=variants.describe(), variants_are_nearest=variants.are_only_nearest
        )


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
