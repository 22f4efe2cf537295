"""Run a rule's reference beside a recording, for the expected weights and their error bounds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Container, Iterator, Sequence

import numpy as np

from optconform.reference import Rule, SparseGradient, State
from optconform.reference.bound import Bounded
from optconform.reference.fields import with_values
from optconform.reference.precision import Precision

from ..inputs import is_elementwise, shape_for
from ..trial import Gradient, Recording, Trial, is_missing, zeros_like

PrecisionOf = Callable[[str], Precision]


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
    # The reference's own state after the step.
    state: State

    @property
    def outside(self) -> np.ndarray:
        """Which elements lie outside their bound."""
        inside = np.abs(self.after - self.expected) <= self.bound
        return np.asarray(~inside & np.isfinite(self.bound))


def expected_steps(
    recording: Recording,
    rule: Rule,
    precision: PrecisionOf = Precision.conforming,
    only: Container[int] | None = None,
) -> Iterator[Expectation]:
    """Yield what the rule expects of each step, for all variables or `only` for some.

    The reference keeps its own state, but starts each step from the optimizer's weights.
    """
    trial = recording.trial
    joins = is_elementwise(trial.rule) and rule.elementwise
    batches = _batches(trial, rule, joins, only)
    states: dict[int, State] = {}
    earlier: dict[int, list[Rule]] = {}
    for step, (before, after) in enumerate(zip(recording.before, recording.after)):
        gradients = trial.steps[step]
        dense = [g for g in gradients if isinstance(g, np.ndarray)]
        for own_rule, variables in batches:
            first, dtype = variables[0], trial.weights[variables[0]].dtype
            x = _flat([before[i] for i in variables]) if joins else before[first]
            start = Bounded.exact(x, precision(dtype))
            if start.precision.hides_weight:
                start = start.rounded(start.precision.weight)
            g = _joined(trial, gradients, variables) if joins else gradients[first]
            state = states.get(first)
            if state is None or step == trial.late_starts.get(first):
                state, earlier[first] = _first_state(trial, own_rule, start, g), []
            now = with_values(own_rule, **trial.changes[step][first]) if trial.changes else own_rule
            now = now.in_step(dense, earlier[first])
            end, states[first] = now.step(start, None if is_missing(g) else g, state)
            if all(map(is_missing, gradients)):
                # A wrapper may count a step that it skips, but the rule itself never ran.
                states[first] = State(states[first].step, state.slots)
            earlier[first] += [now] * (states[first].step - state.step)
            got = _flat([after[i] for i in variables])
            x, got, expected, bound = map(np.ravel, (start.value, got, end.value, end.bound))
            yield Expectation(step, variables, dtype, x, got, expected, bound, states[first])


def _first_state(trial: Trial, rule: Rule, like: Bounded, gradient: Gradient) -> State:
    """Return the reference's state after the trial's idle steps."""
    x = Bounded.exact(0 * like.value, like.precision)
    state = rule.init(x if trial.idle_steps else like)
    for step in range(1, steps_to_idle(trial, rule) + 1):
        if trial.skipped_steps and step == trial.idle_steps:
            state = rule.fast_forwarded(state, trial.skipped_steps)
        _, state = rule.step(x, zeros_like(gradient), state)
    return State(trial.earlier_steps, state.slots)


def steps_to_idle(trial: Trial, rule: Rule) -> int:
    """Return how many idle steps the reference must take: none if its slots rest anyway."""
    return trial.idle_steps if trial.idle_steps and (rule.clocks or not rests(rule)) else 0


def rests(rule: Rule) -> bool:
    """Whether zero weights and zero gradients leave the slots as they start, but for clocks."""
    x = np.zeros(shape_for(rule, (2, 2)))
    first = state = rule.init(x)
    for _ in range(3):
        _, state = rule.step(x, x, state)
    slots = [name for name in rule.slots if name not in rule.clocks]
    return all(np.all(first.slots[name] == state.slots[name]) for name in slots)


def distance(recording: Recording, rule: Rule) -> float:
    """Return the mean relative difference between the steps taken and expected, from 0 to 1."""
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
            sizes = np.abs(after[i] - before[i]) + np.abs(expected - before[i])
            relative = np.abs(after[i] - expected) / sizes
            differences.append(np.where(sizes == 0, 0, np.fmin(relative, 1)))
    return float(np.mean(_flat(differences)))


def exact_moves(trial: Trial, rule: Rule) -> np.ndarray:
    """Return each step of the first weight, as the rule alone takes them from its start."""
    x, moves = trial.weights[0].start, []
    state = rule.init(x)
    for gradients in trial.steps:
        (start,) = trial.zeroed([x])
        x, state = rule.in_step(gradients, []).step(start, gradients[0], state)
        moves.append(x - start)
    return np.array(moves)


def _batches(
    trial: Trial, rule: Rule, joins: bool, only: Container[int] | None
) -> list[tuple[Rule, list[int]]]:
    """Group the variables that an elementwise rule treats alike, to step them as one array."""
    batches: dict[object, tuple[Rule, list[int]]] = {}
    for i, weight in enumerate(trial.weights):
        own_rule = rule.for_variable(weight.name)
        gaps = tuple(is_missing(step[i]) for step in trial.steps)
        changes = repr([step[i] for step in trial.changes]), trial.late_starts.get(i)
        key = (weight.dtype, gaps, changes) if own_rule is rule and joins else i
        if only is None or i in only:
            batches.setdefault(key, (own_rule, []))[1].append(i)
    return list(batches.values())


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _joined(trial: Trial, step: Sequence[Gradient], variables: Sequence[int]) -> Gradient:
    """Return one gradient for these variables, flattened and laid end to end."""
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
