"""How one case ended, for the suite and for vectors alike. `outcome_of` alone decides that."""

from __future__ import annotations

import copy
import enum
import math
import traceback
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from .errors import (
    NOT_JUDGED,
    QUANTIZED_STATE,
    CheckError,
    Failure,
    NotOffered,
    PortError,
    Skip,
    TargetError,
)
from .numerics.expected import expected_steps
from .numerics.sameness import Mismatch
from .numerics.variants import Variants
from .trial import Path
from .unreached import Lines, Source


class Outcome(enum.Enum):
    """Worst first."""

    FAILED = "failed"
    # Of the suite or of a user's own check, and never the optimizer's.
    ERROR = "error"
    KNOWN_FAILURE = "known_failure"
    HAZARD = "hazard"
    PASSED = "passed"
    # The case is not offered, or it is inconclusive. Its `Skip` says which.
    SKIPPED = "skipped"

    @property
    def level(self) -> str:
        """What a finding with this outcome is called."""
        return {"failed": "fault", "known_failure": "known"}.get(self.value, self.value)


def outcome_of(ending: Exception | None, is_known_failure: bool = False) -> Outcome:
    """Decide a case's outcome from what its check raised, if anything."""
    if ending is None:
        return Outcome.FAILED if is_known_failure else Outcome.PASSED
    if isinstance(ending, Skip):
        return Outcome.SKIPPED
    if not isinstance(ending, Failure):
        return Outcome.ERROR
    if is_known_failure:
        return Outcome.KNOWN_FAILURE
    return Outcome.HAZARD if ending.remedy else Outcome.FAILED


@dataclass(frozen=True)
class PortSummary:
    """What a report says about an optimizer, whatever its results."""

    name: str
    target: str
    rule: str | None
    api: str
    # How a bare class was constructed.
    arguments: str | None
    # Each variant of its rule, with the choice that the reference makes by default.
    variant_defaults: Mapping[str, Any]
    versions: Mapping[str, str]
    # Constructor arguments that no case passes.
    untried: Sequence[str] = ()
    # Those that its rule lacks, so that only the laws judge their other values.
    unmodelled: Sequence[str] = ()
    # The optimizer whose steps stand in for a formula.
    against: str | None = None
    # Why no formula is judged, where its user did not ask for that.
    formula: LeftOut | None = None
    # It is one of a library's classes, few of which can be expected to have a rule.
    is_member: bool = False
    # Where its weights really were, if not on the CPU; or else the accelerator that was left out.
    device: str | None = None
    idle_device: str | None = None
    ranks: int | None = None
    # What probing has found out about how it must be run, as phrases.
    profile: Sequence[str] = ()
    source: Source = Source((), None)
    # Sentences on how its arguments were paired with those of `against`.
    pairing: Sequence[str] = ()

    @property
    def lacks_formula(self) -> bool:
        """Whether its user expects a verdict on the formula, and no formula judged it."""
        return bool(self.formula and (not self.is_member or self.formula.result == NOT_JUDGED))


class LeftOut(NamedTuple):
    """An optimizer on which no case is run, or none of a formula, with a `TargetError`'s words."""

    target: str
    result: str
    reason: str
    # Its name, if that is not the end of its target.
    label: str = ""

    @classmethod
    def of(cls, target: str, error: TargetError) -> LeftOut:
        return cls(target, error.result, error.reason)

    @property
    def name(self) -> str:
        return self.label or self.target.rpartition(":")[2]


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

    @classmethod
    def of(cls, mismatch: Mismatch) -> Deviation:
        recording, i = mismatch.recording, mismatch.position
        steps = list(
            expected_steps(recording, mismatch.rule, mismatch.precision, [mismatch.variable])
        )
        return cls(
            mismatch.step,
            mismatch.element,
            _finite(mismatch.moved),
            _finite(mismatch.expected),
            mismatch.bound,
            recording.trial.earlier_steps + 1,
            [_finite(abs(float(step.after[i]) - float(step.expected[i]))) for step in steps],
            [_finite(float(step.bound[i])) for step in steps],
        )


class Signature(NamedTuple):
    """How a case failed, in brief. By this a later run tells one fault from another."""

    # The call that raised and what, or the complaint without its numbers. Empty for wrong steps.
    words: str
    # Some sums of its steps under random signs, and the share of them that may be rounding.
    steps: Sequence[float]
    rounding: float


@dataclass(frozen=True)
class Problem:
    """What went wrong in a case, as the report tells it. No outcome depends on it."""

    headline: str
    detail: str
    place: str | None = None
    remedy: str | None = None
    # The error as a share of a step, up to 1.
    size: float = 1.0
    deviation: Deviation | None = None
    # Every known mistake that explains it, likeliest first.
    causes: Sequence[str] = ()
    # What experiments show of the difference, as phrases.
    clues: Sequence[str] = ()
    # The least that brings it about, if that is not the headline. Equal triggers are one finding.
    trigger: str | None = None
    # A plainer case fails in the same way, and the headline and the trigger are that one's.
    is_follower: bool = False
    # The `CaseResult.key` of the plainest such case, or else its own.
    root: str = ""
    traceback: str | None = None
    script: str | None = None

    @classmethod
    def of(
        cls,
        failure: Failure,
        headline: str,
        causes_of: Callable[[Mismatch], Sequence[str]] = lambda _: (),
    ) -> Problem:
        """Describe a failure. `causes_of` names the known mistakes that explain a mismatch."""
        problem = cls(
            failure.headline or headline, str(failure), failure.place, failure.remedy, failure.size
        )
        if isinstance(failure, PortError):
            return replace(problem, trigger=failure.origin, traceback=failure.traceback)
        if isinstance(failure, Mismatch):
            deviation, causes = Deviation.of(failure), causes_of(failure)
            return replace(problem, size=deviation.size, deviation=deviation, causes=causes)
        return replace(problem, causes=[failure.cause] if failure.cause else [])


@dataclass(frozen=True)
class CaseResult:
    """A case and its ending. It counts as an error of the suite until `ended` says otherwise."""

    port: PortSummary
    check: str
    id: str
    # The words of the id after the optimizer's name.
    axes: Sequence[str]
    path: Path
    dtype: str
    mode: str = ""
    # Its check is of the plain update, on which all the others build.
    is_basic: bool = False
    # What a verdict needs it for: see `verdicts.missing_evidence`.
    evidence_for: Sequence[str] = ()
    # Reports list cases by this.
    order: int = 0
    reproduce: str = ""
    outcome: Outcome = Outcome.ERROR
    skip: Skip | None = None
    # Why it was skipped, or why its failure is known.
    reason: str | None = None
    problem: Problem | None = None
    # What had been identified by then, and whether it is only the nearest to a wrong update.
    variants: Mapping[str, Any] = field(default_factory=dict)
    variants_are_nearest: bool = False
    # It has a hazard that the framework's own optimizers have too.
    is_as_stock: bool = False
    # Measurements, on which no verdict rests.
    figures: Mapping[str, float] = field(default_factory=dict)
    # The optimizer's lines that it ran, and whether a rule or another optimizer judged those.
    lines: Lines = field(default_factory=dict)
    has_formula: bool = False
    signature: Signature | None = None
    # The baseline has its fault too.
    is_old: bool = False

    @property
    def key(self) -> str:
        """Its name without the optimizer's."""
        return " ".join([self.check, *self.axes])

    @property
    def name(self) -> str:
        return f"{self.check}[{self.id}]"

    @property
    def ran_packed(self) -> bool:
        """Whether the optimizer is known to have kept its state in 8 bits or fewer here."""
        if self.skip and self.skip.label == QUANTIZED_STATE:
            return True
        return self.check.startswith("packed_") and not isinstance(self.skip, NotOffered)

    def ended(
        self, ending: Exception | None, problem: Problem | None = None, known: str | None = None
    ) -> CaseResult:
        """Return the result of an ending. `known` is the reason, if it was declared to fail."""
        result = replace(self, outcome=outcome_of(ending, bool(known)))
        if isinstance(ending, Skip):
            # A traceback would keep the case's optimizers alive.
            return replace(result, skip=copy.copy(ending), reason=str(ending))
        if isinstance(ending, Failure):
            return replace(result, reason=known, problem=problem or Problem.of(ending, ""))
        if isinstance(ending, CheckError):
            problem = Problem(ending.args[0], ending.args[1], traceback=ending.args[2])
        elif ending:
            frames = "".join(traceback.format_exception(type(ending), ending, ending.__traceback__))
            problem = Problem(
                "the suite could not judge this case", f"{ending!r:.300}", traceback=frames
            )
        elif known:
            detail = f"it is declared as a known failure ({known}); remove or narrow that entry"
            problem = Problem("a known failure passes", detail)
        return replace(result, problem=problem)

    def with_variants(self, variants: Variants) -> CaseResult:
        return replace(
            self, variants=variants.describe(), variants_are_nearest=variants.are_only_nearest
        )


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
