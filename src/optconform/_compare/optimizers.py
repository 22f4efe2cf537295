"""Compare two bare optimizers, and search for the settings at which B takes A's steps."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference.fields import Variant, variants_of

from ..errors import TargetError
from ..numerics.noise import NUDGES, allowed_share, nudged
from ..numerics.sameness import LEAST_DIFFERENCE, STRIDES, share_apart, weight_rounding
from ..trial import Recording
from .results import (
    SIZES,
    Comparison,
    Difference,
    Figures,
    Lacking,
    WeightFigures,
    are_same,
    worst,
)
from .sides import SHAPES, MovingEpsilon, Side, Values, trial_of
from .source import Source

_USUAL_RATE = 0.001
# An optimizer that lacks one of these, or has it at None, acts as if it had it at zero.
_ADDITIONS = ("weight_decay", "momentum", "nesterov", "amsgrad", "eps_root")
_SHOWN_BY = {"sparse": "under sparse gradients", "gaps": "once a variable has had no gradient"}


class Goal:
    """A's steps on these kinds of weight, under gradients of each size, and its noise."""

    def __init__(self, a: Side, settings: Values, kinds: Sequence[str]) -> None:
        self.kinds = kinds
        self._trials = {name: trial_of(kinds, size) for name, size in SIZES.items()}
        self._runs = {name: a.record(settings, trial) for name, trial in self._trials.items()}
        if not any(run.has_moved for run in self._runs.values()):
            raise TargetError(f"{a.call(settings)} never moves a weight")
        short = [
            a.record(settings, nudged(trial_of(kinds, SIZES["usual"], 12), k * STRIDES[1]))
            for k in NUDGES
        ]
        self._allowed = [_allowed([run.moves(i) for run in short]) for i in range(len(kinds))]
        self._known: dict[Any, Figures] = {}

    def missed_by(self, side: Side, settings: Values, epsilon: MovingEpsilon = None) -> Figures:
        """Return how far a side's steps are from A's."""
        key = side, side.call(settings), epsilon
        if key not in self._known:
            runs = {
                name: side.record(settings, trial, epsilon) for name, trial in self._trials.items()
            }
            self._known[key] = {
                name: {
                    kind: _difference(run, self._runs[name], i, *self._allowed[i])
                    for i, kind in enumerate(self.kinds)
                }
                for name, run in runs.items()
            }
        return self._known[key]


def _allowed(runs: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return the shares by which noise may turn one weight's steps, and stretch them."""
    length: Any = functools.partial(np.linalg.norm, axis=1, keepdims=True)
    flat = [moves.reshape(len(moves), -1) for moves in runs]
    return allowed_share(flat, length).item(), allowed_share(list(map(length, flat)), np.abs).item()


def _difference(first: Recording, second: Recording, i: int, turn: float, stretch: float) -> float:
    """Return the share by which one weight's steps differ, or 0 if noise explains a larger one."""
    a, b = first.moves(i), second.moves(i)
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return 1.0
    rounding = sum(
        weight_rounding(x) * np.abs(x)
        for x in (np.array([y[i] for y in run.after]) for run in (first, second))
    )
    # Rounding decides a sign or a threshold about once in 500,000 steps of single elements.
    gaps = np.sort(np.maximum(np.abs(a - b) - rounding, 0), axis=None)[: a.size - a.size // 500_000]
    lengths = np.linalg.norm(a), np.linalg.norm(b)
    share = float(np.linalg.norm(gaps) / (max(lengths) or 1))
    return 0.0 if LEAST_DIFFERENCE <= share <= turn and share_apart(*lengths) <= stretch else share


def compared(
    first: Source, second: Source, given: Sequence[Values], aliases: Mapping[str, str]
) -> Comparison:
    """Compare two optimizers. `given` has the arguments of each."""
    a = Side(first, given[0])
    b = Side(second, given[1], a.under_aliases(aliases))
    # Where one has no default learning rate, its user would take the other's.
    rate = a.defaults.get("learning_rate") or b.defaults.get("learning_rate") or _USUAL_RATE
    settings = {"learning_rate": rate, **a.given}
    every = {**dict.fromkeys(_ADDITIONS), **a.defaults, **settings}
    equal = {**_carried(every, b), **b.given}
    own = {**_carried(a.given if b.defaults.get("learning_rate") else settings, b), **b.given}
    refusals = {"A": a.refusals(settings), "B": b.refusals(equal)}
    untried = {kind: f"{side} raises {e}" for side in "BA" for kind, e in refusals[side].items()}
    kinds = [kind for kind in SHAPES if kind not in untried]
    if not kinds:
        raise TargetError("there is no kind of weight that both take")
    goal = Goal(a, settings, kinds)
    variants = list(_variants(a, every, b, {**b.defaults, **equal}))
    lacking = list(_lacking(goal, a, b, settings))
    nearest, left = nearest_settings(goal, b, equal)
    is_matched = left < LEAST_DIFFERENCE and all(each.shows for each in lacking)
    figures = goal.missed_by(b, equal), goal.missed_by(b, own)
    return Comparison(
        a.name,
        b.name,
        a.call(settings),
        [a.rule_name, b.rule_name],
        worst(figures[0]),
        worst(figures[1]),
        variants,
        list(_defaults(a, b)),
        b.call(nearest) if is_matched else None,
        [] if left < LEAST_DIFFERENCE else list(_remedy(goal, a, b, nearest, left, variants)),
        [
            WeightFigures(kind, SHAPES[kind], *(max(x[kind] for x in f.values()) for f in figures))
            for kind in kinds
        ],
        untried,
        lacking,
    )


def _lacking(goal: Goal, a: Side, b: Side, settings: Values) -> Iterator[Lacking]:
    for name, value in a.given.items():
        default = a.defaults.get(name, True)
        is_usual = name in a.defaults and (value == default or not (value or default))
        if not is_usual and not b.argument_for(name):
            without = {other: x for other, x in settings.items() if other != name}
            try:
                shows = not are_same(worst(goal.missed_by(a, without)))
            except TargetError:
                shows = True
            yield Lacking(str(a.argument_for(name)), _for_json(value), shows)


def _carried(settings: Mapping[str, Any], b: Side) -> Values:
    """Return those of A's settings that B has. What is off in both stays as B spells it."""
    found = {}
    for name, value in settings.items():
        default = b.defaults.get(name, True)
        if value is None and name in _ADDITIONS and default:
            value = type(default)(0)
        if b.argument_for(name) and value is not None and (value or default):
            found[name] = value
    return found


def _defaults(a: Side, b: Side) -> Iterator[Difference]:
    for name, ours in a.defaults.items():
        theirs = b.defaults.get(name, ours)
        if name not in a.given and (ours or theirs) and ours != theirs:
            yield Difference(name, _for_json(ours), _for_json(theirs))


def _for_json(value: Any) -> Any:
    return value if isinstance(value, (bool, int, float, str, type(None))) else repr(value)


def _variants(a: Side, of_a: Values, b: Side, of_b: Values) -> Iterator[Difference]:
    (rule, ours), (_, theirs) = a.variants(of_a), b.variants(of_b)
    # The runs turn each matrix as its framework has it.
    ours.pop("output_axis", None)
    for name, spec in variants_of(rule).items() if rule else ():
        matters = name in ours and (spec.needs is None or of_a.get(spec.needs))
        if matters and theirs.get(name, ours[name]) != ours[name]:
            yield Difference(name, ours[name], theirs[name], _when_it_shows(spec))


def _when_it_shows(spec: Variant) -> str:
    for name, value in spec.shown_at:
        return (
            "shows once the learning rate changes"
            if callable(value)
            else f"shows at such a {name} as {value:g}"
        )
    return "" if "dense" in spec.shown_by else f"shows {_SHOWN_BY[spec.shown_by[0]]}"


def _remedy(
    goal: Goal, a: Side, b: Side, nearest: Values, left: float, variants: list[Difference]
) -> Iterator[str]:
    if a.rule_name != b.rule_name:
        yield "They do not follow the same rule."
    for letter, side in zip("AB", (a, b)):
        yield from (
            f"{letter} is not quite {side.rule_name}, for {x}." for x in side.departures[:1]
        )
    for variant in variants:
        if variant.name == "epsilon_style":
            yield _moving_epsilon(goal, b, nearest, {**a.defaults, **a.given}, variant.a == "hat")
        elif not variant.note:
            yield f"B would have to follow {variant.name}={variant.a}, and not {variant.b}."
    zeros = [x for x in b.defaults if _agree_without(x, a, b, nearest, goal.kinds)]
    if zeros:
        yield f"The steps agree when {', or when '.join(f'{x}=0' for x in zeros)}."
    if math.isfinite(left):
        yield f"The nearest is {b.call(nearest)}, whose steps differ by up to {100 * left:.3g}%."


def _agree_without(name: str, a: Side, b: Side, nearest: Values, kinds: Sequence[str]) -> bool:
    """Whether a short run's gap vanishes once a number that both have is 0."""
    value = {**b.defaults, **nearest}[name]
    if not (value and isinstance(value, float) and a.argument_for(name)) or name == "learning_rate":
        return False
    trial, ours = (
        trial_of(kinds, SIZES["usual"], 20),
        {"learning_rate": nearest.get("learning_rate"), **a.given},
    )
    with contextlib.suppress(TargetError):
        runs = [
            [side.record({**x, name: y}, trial) for side, x in [(a, ours), (b, nearest)]]
            for y in (value, 0.0)
        ]
        before, after = (
            max(share_apart(x.moves(i), y.moves(i)) for i in range(len(kinds))) for x, y in runs
        )
        return runs[1][0].has_moved and after < before / 100 > LEAST_DIFFERENCE / 100
    return False


def _moving_epsilon(goal: Goal, b: Side, nearest: Values, of_a: Values, divided: bool) -> str:
    epsilon, beta2 = of_a["epsilon"], of_a["beta2"]

    def at(t: int) -> float:
        return float(epsilon * math.sqrt(1 - beta2**t) ** (-1 if divided else 1))

    sign = "/" if divided else "·"
    formula = f"ε{sign}√(1−β2^t) = {epsilon:g}{sign}√(1−{beta2:g}^t)"
    sentence = f"B's epsilon would have to be {formula} at each step t."
    try:
        works = are_same(worst(goal.missed_by(b, {**nearest, "epsilon": epsilon}, at)))
    except TargetError:
        works = False
    return sentence + (" That was run, and takes A's steps." if works else "")


def nearest_settings(goal: Goal, b: Side, settings: Values) -> tuple[Values, float]:
    """Make the change that helps most, for as long as one does. The number is what is left."""

    def missed(tried: Values) -> float:
        try:
            return max(worst(goal.missed_by(b, tried)).values())
        except TargetError:
            return math.inf

    left = missed(settings)
    while left >= LEAST_DIFFERENCE:
        trials = [{**settings, **change} for change in _changes(b, {**b.defaults, **settings})]
        best, tried = min(((missed(each), i) for i, each in enumerate(trials)), default=(left, 0))
        if best > 0.9 * left:
            break
        settings, left = trials[tried], best
    return settings, left


def _changes(b: Side, now: Mapping[str, Any]) -> Iterator[Values]:
    """Yield each change of B's settings that is known to exchange one convention for another."""
    rate, decay, epsilon = (now.get(name) for name in ("learning_rate", "weight_decay", "epsilon"))
    changes: list[Values] = [
        {name: not value} for name, value in now.items() if isinstance(value, bool)
    ]
    if rate and decay:
        changes += [{"weight_decay": _tidy(decay * rate)}, {"weight_decay": _tidy(decay / rate)}]
    if epsilon:
        changes += [{"epsilon": _tidy(epsilon**2)}, {"epsilon": _tidy(math.sqrt(epsilon))}]
        changes += [{"eps_root": epsilon}, {"eps_root": 0.0}, {"eps_root": epsilon, "epsilon": 0.0}]
    # The arguments by which frameworks let their users choose a variant.
    changes += [{"initialscale": 1.0}, {"momentum_decay": 1.0}, {"min_dim_size_to_factor": 0}]
    changes += [{"adjustlrfn": "match_rms_adamw"}, {"consistentrms": 0.2}, {"rmsrate": None}]
    return (change for change in changes if all(map(b.argument_for, change)))


def _tidy(number: float) -> float:
    return float(f"{number:.12g}")
