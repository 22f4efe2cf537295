"""The definitions of "the same steps", with all of their constants.

- Within the bound: each element lies within the derived error bound of a rule's reference.
- Bit for bit: for two runs that do the same arithmetic.
- Within noise: for two runs that may round differently. The noise is measured on the optimizer.
- As long: for a run in another dtype beside one in float32, where no formula says how it may round.

Each raises a `Failure` if the steps differ, and `Inconclusive` if it could not have seen that.
docs/bound.md and docs/laws.md give the reasons for the constants.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
from dataclasses import replace
from typing import Any, Container, Iterable, Sequence

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import LONGEST_MEMORY
from optconform.reference.precision import FORMATS, Precision

from ..errors import Failure, Inconclusive, assert_all
from ..trial import Recording, is_16_bit, kind_of
from .expected import Expectation, PrecisionOf, expected_steps

# Within the bound: half of the steps must be able to show a step that is this much too long. The
# keys are the binary digits of the narrowest format: bfloat16, float16, and any wider one.
_MUST_SEE = collections.defaultdict(lambda: 0.05, {8: 0.75, 11: 0.15})
# Within noise: correct runs lie within 2 of their noise, and wrong ones beyond 100. This is halfway
# between those, in ratio.
NOISES = 16
# An allowance of this share of a step is too loose to detect an error.
TOO_LOOSE = 0.5
# The most that rounding β to float32 changes a step, as a share of it, through 1 − β.
ROUNDED_BETA = FORMATS["float32"].unit / 2 / (1 - LONGEST_MEMORY)
# The least share of a step that `compare` calls a difference. A usual β rounds by a tenth of it.
LEAST_DIFFERENCE = 1e-4
# The least share by which a faulty optimizer's steps must have changed since a baseline. Another
# machine may round them in another way.
LEAST_CHANGE = 1e-3
# How far inputs are moved to measure noise, as a share of each number. The first is too short to
# change a rounding that is done in 16 bits, and the second is not. The third changes sums that are
# taken in another order, and the last is for 16-bit weights.
STRIDES = 2.0**-18, 2.0**-10, 2.0**-7, 2.0**-5

# As long: an element's step counts if it is so many times the rounding of its weight. The steps of
# so many turns are taken together, and must have so many elements that count.
_VISIBLE, _WINDOW, _ENOUGH = 8, 6, 16
# A run has diverged if one step makes its largest weight so many times as large.
_BLOWN_UP = 1000
KEEP_IN_FLOAT32 = "keep the state and arithmetic of 16-bit variables in float32"


class Mismatch(Failure):
    """A step lies outside a rule's bound. It holds the worst element of the first such step."""

    def __init__(
        self, recording: Recording, rule: Rule, precision: PrecisionOf, at: Expectation
    ) -> None:
        self.recording, self.rule, self.precision, self.at = recording, rule, precision, at
        position = int(np.argmax(np.where(at.outside, abs(at.after - at.expected) / at.bound, 0)))
        self.moved, self.expected = (
            float((x - at.before)[position]) for x in (at.after, at.expected)
        )
        self.bound = float(at.bound[position])
        # The share of this step that rounding explains, over the elements that have a bound.
        sizes = [x[np.isfinite(at.bound)].sum() for x in (at.bound, abs(at.expected - at.before))]
        self.allowed = float(sizes[0] / max(sizes)) if max(sizes) else 0.0
        for self.variable in at.variables:
            weight = recording.trial.weights[self.variable]
            if position < weight.start.size:
                break
            position -= weight.start.size
        self.position = position
        self.element = [int(i) for i in np.unravel_index(position, weight.shape or (1,))]
        self.step = recording.trial.earlier_steps + at.step + 1
        self.place = f"step {self.step}, {weight.name}{self.element if weight.shape else ''}"
        # As many digits as the bound makes meaningful.
        digits = int(np.clip(np.log10(abs(self.expected) / (self.bound or 1) + 1) + 2, 3, 17))
        super().__init__(
            f"moved {self.moved:.{digits}g}, expected {self.expected:.{digits}g} ± {self.bound:.1g}"
        )


def assert_within_bound(
    recording: Recording,
    rule: Rule,
    precision: PrecisionOf = Precision.conforming,
    only: Container[int] | None = None,
) -> None:
    """Assert that each step of each variable, or `only` of some, lies within the rule's bound."""
    is_tight = []
    for step in expected_steps(recording, rule, precision, only):
        if step.outside.any():
            raise Mismatch(recording, rule, precision, step)
        own = FORMATS[rule.narrowest_dtype() or step.dtype].digits
        must_see = _MUST_SEE[min(int(precision(step.dtype).fewest_digits), own)]
        move = np.abs(step.expected - step.before)
        # A step that is to move nothing proves that only under a finite bound.
        if move.any() or (move.size and np.isinf(step.bound).all()):
            is_tight.append(np.any(step.bound < must_see * move))
    if not recording.after or 2 * sum(is_tight) < len(is_tight):
        raise Inconclusive("the bound on these inputs is too loose to show a wrong step")


def as_rough_as(dtype: str) -> PrecisionOf:
    """Return the looser precision of a narrower dtype, for weights of any."""
    narrow = Precision.conforming(dtype)
    return lambda _: replace(narrow, hides_weight=True, gradients=narrow.weight)


def agrees(recording: Recording, rule: Rule, precision: PrecisionOf = Precision.conforming) -> bool:
    """Whether the steps lie within a bound that is tight enough to tell."""
    with contextlib.suppress(Mismatch, Inconclusive):
        assert_within_bound(recording, rule, precision)
        return True
    return False


def contradicts(recording: Recording, rule: Rule, precision: PrecisionOf) -> bool:
    """Whether a step lies outside the bound. Unlike `not agrees`, it is false for a loose one."""
    return any(step.outside.any() for step in expected_steps(recording, rule, precision))


class RunsDiffer(Failure):
    """From this `step` on, a variable does not move as it does in the `twin` run.

    `allowed` is the share of a step that noise explains, and zero if the runs were to be equal.
    """

    # What the twin is called in a sentence, and whether it stands in for a formula.
    twin_name, is_formula = "its twin", False
    # The same for each other variable that differs.
    others: Sequence[RunsDiffer] = ()

    def __init__(
        self, ours: Recording, twin: Recording, variable: int, step: int, allowed: float = 0
    ) -> None:
        self.recording, self.twin, self.variable, self.allowed = ours, twin, variable, allowed
        self.step = step
        mine, theirs = ours.moves(variable), twin.moves(variable)
        weight = ours.trial.weights[variable]
        gaps = np.nan_to_num(np.abs(mine[step] - theirs[step]), nan=np.inf)
        self.cause = _cause(mine, theirs, kind_of(weight.shape))
        at = np.unravel_index(np.argmax(gaps), np.shape(gaps))
        self.place = f"step {step + 1}, {weight.name}{list(map(int, at)) or ''}"
        self.size, self._moved = share_apart(mine, theirs), (mine[step][at], theirs[step][at])

    def __str__(self) -> str:
        noise = f"; they may be {percent(self.allowed)} of a step apart" if self.allowed else ""
        return f"moved {self._moved[0]:.9g}, and {self.twin_name} {self._moved[1]:.9g}{noise}"


def _cause(mine: np.ndarray, theirs: np.ndarray, kind: str) -> str | None:
    if not mine.any():
        return f"it never moves {kind} here"
    factor = np.vdot(mine, theirs) / np.vdot(theirs, theirs)
    left, gap, size = map(np.linalg.norm, (mine - factor * theirs, mine - theirs, mine))
    # Beside a far longer twin, any steps would leave little of the gap.
    is_multiple = left < 0.01 * gap and left < 0.05 * size
    near = f"{percent(abs(factor - 1))} {'longer' if factor > 1 else 'shorter'}"
    how = near if abs(factor - 1) < 0.1 else f"{factor:.3g} times as long"
    return f"its steps are {how}" if is_multiple else None


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def weight_rounding(weights: np.ndarray) -> float:
    """Return the relative rounding of these weights.

    An optimizer may round float64 ones to float32.
    """
    return float(
        np.finfo(
            np.float32 if np.array_equal(weights, weights.astype(np.float32)) else np.float64
        ).eps
    )


def share_apart(ours: Any, theirs: Any) -> float:
    """Return the length of the difference of two arrays of steps over the longer one's, up to 1."""
    gap, *lengths = (np.linalg.norm(np.ravel(x)) for x in (ours - theirs, ours, theirs))
    return float(np.fmin(gap / max(lengths), 1)) if gap else 0.0


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays hold the same numbers, where NaN equals NaN and 0 equals -0."""
    # Most arrays are settled by their bytes, which is many times faster.
    return first.shape == second.shape and (
        first.tobytes() == second.tobytes() or np.allclose(first, second, 0, 0, equal_nan=True)
    )


def are_identical(first: Recording, second: Recording) -> bool:
    """Whether two recordings of one trial are equal bit for bit."""
    return all(map(are_equal, itertools.chain(*first.after), itertools.chain(*second.after)))


def assert_identical(ours: Recording, twin: Recording, variables: Sequence[int]) -> None:
    """Assert that these variables are equal bit for bit, for as long as the twin is finite."""
    for step, i in itertools.product(range(twin.finite_steps), variables):
        if not are_equal(ours.after[step][i], twin.after[step][i]):
            raise RunsDiffer(ours, twin, i, step)
    require_moves(twin, variables)


def require_moves(recording: Recording, variables: Sequence[int] | None = None) -> None:
    """Raise `Inconclusive` unless one of the variables moves while the run is still finite."""
    steps = recording.finite_steps
    variables = range(len(recording.trial.weights)) if variables is None else variables
    if not any(recording.moves(i)[:steps].any() for i in variables):
        raise Inconclusive("no weight moves" if steps else "the run to compare with is not finite")


def assert_within_noise(
    ours: Recording,
    twin: Recording,
    variables: Sequence[int],
    noise: Iterable[Sequence[np.ndarray]],
) -> None:
    """Assert that these variables differ from the twin's by no more than `NOISES` times the noise.

    `noise` has samples of each weight's errors at each step, and the largest counts. Each costs
    several runs and can only widen the allowance, so no more are read once the runs agree.
    """
    if not twin.finite_steps:
        require_moves(twin)
    allowances, samples = [_Allowance(ours, twin, i) for i in variables], iter(noise)
    while any(each.is_exceeded.any() for each in allowances):
        sample = next(samples, None)
        if sample is None:
            exceeded = [each for each in allowances if each.is_exceeded.any()]
            exceeded.sort(key=lambda each: each.is_exceeded.argmax())
            first, *first.others = (each.failure() for each in exceeded)
            raise first
        for each in allowances:
            each.widen(sample[each.variable])
    if not any(each.is_tight for each in allowances):
        require_moves(twin, variables)
        raise Inconclusive("its own noise could hide a wrong step")


class _Allowance:
    """How far one weight's steps may differ from its twin's, and how far they do.

    Both are root mean squares by step, in units of the weight plus its step. Each is taken twice:
    over all elements, and without the worst tenth, where the few signs lie that rounding flips.
    """

    def __init__(self, ours: Recording, twin: Recording, variable: int) -> None:
        self._ours, self._twin, self.variable, self._steps = ours, twin, variable, twin.finite_steps
        theirs = self._flat(twin.moves(variable))
        weights = np.abs(self._flat(np.array([x[variable] for x in twin.after])))
        format = FORMATS[ours.trial.weights[variable].dtype]
        self._unit = weights + root_mean_square(theirs)[:, None] + format.smallest_normal
        self._step = self._sizes(theirs)[0]
        self._apart = self._sizes(self._flat(ours.moves(variable)) - theirs)
        # Most optimizers have some float32 scalar, even for float64 weights.
        self._allowed = np.full(
            (2, self._steps), NOISES * max(format.unit, FORMATS["float32"].unit)
        )

    def _flat(self, steps: np.ndarray) -> np.ndarray:
        return steps[: self._steps].reshape(self._steps, -1)

    def _sizes(self, errors: np.ndarray) -> np.ndarray:
        sizes = np.sort(np.nan_to_num(np.abs(errors) / self._unit, nan=np.inf, posinf=np.inf))
        most = sizes[:, : sizes.shape[1] - sizes.shape[1] // 10]
        return np.array([root_mean_square(sizes), root_mean_square(most)])

    def widen(self, noise: np.ndarray) -> None:
        """Allow for one sample of noise. An error stays once it has come about."""
        allowed = NOISES * np.maximum.accumulate(self._sizes(self._flat(noise)), axis=1)
        # If that exceeds half a step, the run is chaotic, and a whole step may come or go. Allow
        # many steps' worth, which switches the comparison off from there on.
        chaos = np.where(allowed[1] > TOO_LOOSE * self._step, NOISES * self._step, 0)
        self._allowed = np.maximum(np.maximum(self._allowed, chaos), allowed)

    @property
    def is_exceeded(self) -> np.ndarray:
        return np.asarray((self._apart > self._allowed).any(axis=0))

    @property
    def is_tight(self) -> bool:
        return bool((self._allowed[1] < TOO_LOOSE * self._step).any())

    def failure(self) -> RunsDiffer:
        step = int(self.is_exceeded.argmax())
        allowed = float(min(self._allowed[1, step] / (self._step[step] or 1), 1))
        return RunsDiffer(self._ours, self._twin, self.variable, step, allowed)


def assert_as_long(ours: Recording, twin: Recording) -> None:
    """Assert that steps are about as long as `twin`'s, taken in float32 from the same weights.

    State in 16 bits loses digits in ways that no run can measure, so this sees only gross errors: a
    weight that stays behind, goes back, or goes half as far again.
    """
    # An overflow in one weight reaches the others through a joint norm or a line search. And once
    # the float32 run has blown up, its steps are no measure.
    sizes = (
        [np.abs(np.concatenate(x, axis=None)).max(initial=0) for x in step]
        for step in zip(twin.before, twin.after[: ours.finite_steps])
    )
    sound = len(list(itertools.takewhile(lambda x: x[1] <= _BLOWN_UP * max(x[0], 1), sizes)))
    assert_all(
        functools.partial(_assert_as_long, ours, twin, i, sound)
        for i in range(len(ours.trial.weights))
    )


def _assert_as_long(ours: Recording, twin: Recording, variable: int, sound_steps: int) -> None:
    steps, dtype = twin.finite_steps, ours.trial.weights[variable].dtype
    mine, theirs, weights = (
        np.reshape(x[:steps], (steps, ours.trial.weights[variable].start.size))
        for x in (ours.moves(variable), twin.moves(variable), [x[variable] for x in twin.before])
    )
    rounding = FORMATS[dtype if is_16_bit(dtype) else "float32"].error(weights)
    ratios = np.ma.array(mine / theirs, mask=np.abs(theirs) <= _VISIBLE * rounding)
    ratios[sound_steps:] = np.ma.masked
    gaps, has_passed = np.abs(mine - theirs).sum(axis=1), False
    for first in range(0, steps, _WINDOW):
        window, later = ratios[first : first + _WINDOW].compressed(), ratios[first:].compressed()
        if not np.isfinite(gaps[first : first + _WINDOW]).all():
            lost = _unlike_float32(ours, twin, variable, int(np.isfinite(gaps).argmin()))
            remedy = KEEP_IN_FLOAT32 if is_16_bit(dtype) else None
            raise lost.labelled(f"a weight does not stay finite in {dtype}", remedy)
        if window.size >= _ENOUGH and abs(np.median(window) - 1) > 0.15:
            # Lost digits make the ratios scatter or drift. A slip changes all alike, and for good.
            factor = np.median(later)
            is_uniform = np.mean(np.abs(later - factor) < 0.2) > 0.8
            if is_uniform and not 2 / 3 < factor < 3 / 2:
                step = first + int(np.argmax(gaps[first:] > np.median(gaps[first:]) / 4))
                wrong = _unlike_float32(ours, twin, variable, step)
                how = f"its steps are {factor:.2g} times as long" if factor else "it stops moving"
                wrong.cause = wrong.cause or how
                raise wrong
            break
        has_passed = has_passed or window.size >= _ENOUGH
    if not has_passed:
        raise Inconclusive(f"rounding to {dtype} could hide a wrong step")


def _unlike_float32(ours: Recording, twin: Recording, variable: int, step: int) -> RunsDiffer:
    difference = RunsDiffer(ours, twin, variable, step, allowed=1 / 3)
    difference.twin_name = "in float32"
    return difference


def root_mean_square(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.mean(np.square(rows), axis=1)))
