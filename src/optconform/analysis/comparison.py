"""Hold a recording to a rule, step by step and element by element."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

import numpy as np

from optconform.reference import Rule, SparseGradient, State
from optconform.reference.bound import Bounded
from optconform.reference.fields import with_values
from optconform.reference.precision import FORMATS, Precision

from .errors import BlindCase, Departure, Violation
from .fingerprints import Fingerprint
from .recent import Recent
from .rules import is_elementwise, shape_for
from .trial import Gradient, Recording, Trial, is_missing, zeros_like

PrecisionOf = Callable[[str], Precision]

# A run proves something only if half of its steps would have shown a step this much too long,
# by the binary digits of the narrowest format: bfloat16, float16, or any wider one.
_MUST_SEE = {8: 0.75, 11: 0.15}
_MUST_SEE_OTHERWISE = 0.05
_AGREED: Recent[None] = Recent(4096)


@dataclass(frozen=True)
class Expectation:
    """One step of some variables, flattened and laid end to end."""

    step: int
    variables: Sequence[int]
    dtype: str
    before: np.ndarray
    after: np.ndarray
    expected: np.ndarray
    bound: np.ndarray

    @property
    def outside(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            inside = np.abs(self.after - self.expected) <= self.bound
        return np.asarray(~inside & np.isfinite(self.bound))


class Mismatch(Departure):
    """The worst element of the first bad step, with the evidence that a diagnosis needs."""

    def __init__(
        self, recording: Recording, rule: Rule, precision: PrecisionOf, at: Expectation
    ) -> None:
        self.recording, self.rule, self.precision, self.at = recording, rule, precision, at
        with np.errstate(all="ignore"):
            excess = np.where(at.outside, np.abs(at.after - at.expected) / at.bound, 0)
        self.position = position = int(np.argmax(excess))
        self.moved = float(at.after[self.position] - at.before[self.position])
        self.expected = float(at.expected[self.position] - at.before[self.position])
        self.bound = float(at.bound[self.position])
        for self.variable in at.variables:
            weight = recording.trial.weights[self.variable]
            if position < weight.start.size:
                break
            position -= weight.start.size
        self.element = [int(i) for i in np.unravel_index(position, weight.shape or (1,))]
        self.step = recording.trial.earlier_steps + at.step + 1
        self.place = f"step {self.step}, {weight.name}{self.element if weight.shape else ''}"
        # As many digits as the bound makes meaningful.
        digits = int(np.clip(np.log10(abs(self.expected) / (self.bound or 1) + 1) + 2, 3, 17))
        super().__init__(
            f"moved {self.moved:.{digits}g}, expected {self.expected:.{digits}g} ± {self.bound:.1g}"
        )

    def history(self) -> tuple[list[float], list[float]]:
        """That element's error and bound at each step."""
        own = list(compare(self.recording, self.rule, self.precision, only=self.variable))
        i = self.position
        return (
            [abs(float(step.after[i]) - float(step.expected[i])) for step in own],
            [float(step.bound[i]) for step in own],
        )


def compare(
    recording: Recording,
    rule: Rule,
    precision: PrecisionOf = Precision.conforming,
    only: int | None = None,
) -> Iterator[Expectation]:
    """The reference keeps its own state, but starts each step from the port's weights.

    It leaves out the variables that do not go as one with the `only` one, if that is given.
    """
    trial = recording.trial
    joins = is_elementwise(trial.rule) and rule.elementwise
    batches = [x for x in _batches(trial, rule, joins) if only is None or only in x[1]]
    states: dict[int, State] = {}
    earlier: dict[int, list[Rule]] = collections.defaultdict(list)
    for step, (before, after) in enumerate(zip(recording.before, recording.after)):
        gradients = trial.steps[step]
        whole = [g for g in gradients if isinstance(g, np.ndarray)]
        for batch, (own_rule, variables) in enumerate(batches):
            first, dtype = variables[0], trial.weights[variables[0]].dtype
            x = _flat([before[i] for i in variables]) if joins else before[first]
            start = Bounded.exact(x, precision(dtype))
            if start.precision.hides_weight:
                start = start.rounded(start.precision.weight)
            g = _joined(trial, gradients, variables) if joins else gradients[first]
            state = states.get(batch)
            if state is None or step == trial.late_starts.get(first):
                state, earlier[batch] = _first_state(trial, own_rule, start, g), []
            now = with_values(own_rule, **trial.changes[step][first]) if trial.changes else own_rule
            told = now.in_step(whole, earlier[batch])
            end, states[batch] = told.step(start, None if is_missing(g) else g, state)
            if all(map(is_missing, gradients)):
                # A wrapper may count a step that it skips, but the rule itself never ran.
                states[batch] = State(states[batch].step, state.slots)
            earlier[batch] += [told] * (states[batch].step - state.step)
            got = _flat([after[i] for i in variables])
            yield Expectation(
                step, variables, dtype, *map(np.ravel, (start.value, got, end.value, end.bound))
            )


def _first_state(trial: Trial, rule: Rule, like: Bounded, gradient: Gradient) -> State:
    """The state after the trial's idle steps, whose gradients are its first ones as zeros."""
    x = Bounded.exact(0 * like.value, like.precision)
    state = rule.init(x if trial.idle_steps else like)
    for _ in range(steps_to_idle(trial, rule)):
        _, state = rule.step(x, zeros_like(gradient), state)
    run_out = {name: 0 * state.slots[name] for name in rule.clocks if trial.skipped_steps}
    return State(trial.earlier_steps, {**state.slots, **run_out})


def steps_to_idle(trial: Trial, rule: Rule) -> int:
    """Most rules' slots rest, which spares the reference thousands of steps."""
    return trial.idle_steps if trial.idle_steps and (rule.clocks or not rests(rule)) else 0


def rests(rule: Rule) -> bool:
    """Whether zero weights and zero gradients leave the slots as they start, but for clocks."""
    x = np.zeros(shape_for(rule, (2, 2)))
    first = state = rule.init(x)
    for _ in range(3):
        _, state = rule.step(x, x, state)
    slots = [name for name in rule.slots if name not in rule.clocks]
    return all(np.all(first.slots[name] == state.slots[name]) for name in slots)


def require_agreement(
    recording: Recording, rule: Rule, precision: PrecisionOf = Precision.conforming
) -> None:
    """Raise `Mismatch` at the first step that leaves its bound."""
    # Other modes, and other ways to the same state, often take the same steps bit for bit.
    precisions = [precision(dtype) for dtype in sorted({w.dtype for w in recording.trial.weights})]
    key = Fingerprint(recording.trial, recording.before, recording.after, rule, precisions)
    _AGREED.get(key, lambda: _require_agreement(recording, rule, precision))


def _require_agreement(recording: Recording, rule: Rule, precision: PrecisionOf) -> None:
    sharp = []
    for step in compare(recording, rule, precision):
        if step.outside.any():
            raise Mismatch(recording, rule, precision, step)
        own = FORMATS[rule.narrowest_dtype() or step.dtype].digits
        digits = min(int(precision(step.dtype).fewest_digits), own)
        must_see = _MUST_SEE.get(digits, _MUST_SEE_OTHERWISE)
        with np.errstate(invalid="ignore"):
            move = np.abs(step.expected - step.before)
            if move.any():
                sharp.append(np.any(step.bound < must_see * move))
    if not recording.after or 2 * sum(sharp) < len(sharp):
        raise BlindCase("the bound on these inputs is too wide to show a wrong step")


def require_direction(recording: Recording, rule: Rule) -> None:
    """An overflow can lose a step or ruin it, but cannot carry a weight the other way."""
    ways: dict[int, np.ndarray] = {}
    for step in compare(recording, rule):
        # Since the start, because some rules take back a part of the step before.
        first = step.variables[0]
        with np.errstate(all="ignore"):
            ways[first] = ways.get(first, 0) + np.array([step.after, step.expected]) - step.before
            along = np.sign(ways[first][0]) * np.sign(ways[first][1])
            is_uphill = np.any(along < 0) if is_elementwise(rule) else np.sum(along) < 0
        if is_uphill:
            moved, expected = ways[first][:, np.argmax(along < 0)]
            raise Violation(
                f"by step {step.step + 1} a weight has moved {moved:.3g}, and not {expected:.3g}"
            )


def agrees(recording: Recording, rule: Rule, precision: PrecisionOf = Precision.conforming) -> bool:
    """For a guess. Most are wrong at their first step, sooner than a fingerprint is taken."""
    try:
        _require_agreement(recording, rule, precision)
    except (Mismatch, BlindCase):
        return False
    return True


def contradicts(recording: Recording, rule: Rule, precision: PrecisionOf) -> bool:
    """Unlike the opposite of `agrees`, this is false where the bound is too wide to tell."""
    return any(step.outside.any() for step in compare(recording, rule, precision))


def distance(recording: Recording, rule: Rule) -> float:
    """The mean relative difference between the steps taken and expected, from 0 to 1."""
    differences, trial = [], recording.trial
    # No bound is needed, and plain numbers are many times faster.
    for i, weight in enumerate(trial.weights):
        state = rule.init(weight.start)
        earlier: list[Rule] = []
        for gradients, before, after in zip(trial.steps, recording.before, recording.after):
            earlier.append(
                rule.in_step([g for g in gradients if isinstance(g, np.ndarray)], earlier)
            )
            g = None if is_missing(gradients[i]) else gradients[i]
            expected, state = earlier[-1].step(before[i], g, state)
            with np.errstate(all="ignore"):
                sizes = np.abs(after[i] - before[i]) + np.abs(expected - before[i])
                relative = np.abs(after[i] - expected) / sizes
            differences.append(np.where(sizes == 0, 0, np.fmin(relative, 1)))
    return float(np.mean(_flat(differences)))


def _batches(trial: Trial, rule: Rule, joins: bool) -> list[tuple[Rule, list[int]]]:
    """Under an element-wise rule, variables that are treated alike can go as one."""
    batches: dict[object, tuple[Rule, list[int]]] = {}
    for i, weight in enumerate(trial.weights):
        own_rule = rule.for_variable(weight.name)
        gaps = tuple(is_missing(step[i]) for step in trial.steps)
        changes = repr([step[i] for step in trial.changes]), trial.late_starts.get(i)
        key = (weight.dtype, gaps, changes) if own_rule is rule and joins else i
        batches.setdefault(key, (own_rule, []))[1].append(i)
    return list(batches.values())


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _joined(trial: Trial, step: Sequence[Gradient], variables: Sequence[int]) -> Gradient:
    gradients = [step[i] for i in variables]
    if is_missing(gradients[0]):
        return None
    if not any(isinstance(gradient, SparseGradient) for gradient in gradients):
        return _flat(gradients)
    indices, values, offset = [], [], 0
    for i, gradient in zip(variables, gradients):
        start = trial.weights[i].start
        elements = offset + np.arange(start.size).reshape(start.shape)
        sparse = isinstance(gradient, SparseGradient)
        indices.append(elements[gradient.indices] if sparse else elements)
        values.append(gradient.values if sparse else gradient)
        offset += start.size
    return SparseGradient(_flat(indices), _flat(values))
