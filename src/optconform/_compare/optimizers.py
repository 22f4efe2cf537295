"""Compare two optimizers."""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping

from optconform.analysis.errors import TargetError
from optconform.analysis.oracles import SAME
from optconform.reference.fields import Variant, variants_of

from .matching import Goal, nearest_settings
from .results import Comparison, Difference, Lacking, WeightFigures, are_same, worst
from .runs import SHAPES
from .side import Side, Values

_USUAL_RATE = 0.001
# An optimizer that lacks one of these, or has it at None, acts as if it had it at zero.
_ADDITIONS = ("weight_decay", "momentum", "nesterov", "amsgrad", "eps_root")
_SHOWN_BY = {"sparse": "under sparse gradients", "gaps": "once a variable has had no gradient"}


def compared(first: Any, second: Any, arguments: Mapping[str, Any]) -> Comparison:
    a, b = Side(first, arguments), Side(second, {})
    # Where one has no default rate, its user would take the other's.
    rate = a.defaults.get("learning_rate") or b.defaults.get("learning_rate") or _USUAL_RATE
    settings = {"learning_rate": rate, **a.given}
    every = {**dict.fromkeys(_ADDITIONS), **a.defaults, **settings}
    equal = _carried(every, b)
    own = _carried(a.given if b.defaults.get("learning_rate") else settings, b)
    refusals = {"A": a.refusals(settings), "B": b.refusals(equal)}
    untried = {kind: f"{side} raises {e}" for side in "BA" for kind, e in refusals[side].items()}
    kinds = [kind for kind in SHAPES if kind not in untried]
    if not kinds:
        raise TargetError("there is no kind of weight that both take")
    goal = Goal(a, settings, kinds)
    variants = list(_variants(a, every, b, {**b.defaults, **equal}))
    lacking = list(_lacking(goal, a, b, settings))
    nearest, left = nearest_settings(goal, b, equal)
    is_matched = left < SAME and all(each.shows for each in lacking)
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
        [] if left < SAME else list(_remedy(goal, a, b, nearest, left, variants)),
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
    """Those that B has. What is off in both stays as B spells it."""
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
            "shows once the rate changes"
            if callable(value)
            else f"shows at such a {name} as {value:g}"
        )
    return "" if "dense" in spec.shown_by else f"shows {_SHOWN_BY[spec.shown_by[0]]}"


def _remedy(
    goal: Goal, a: Side, b: Side, nearest: Values, left: float, variants: list[Difference]
) -> Iterator[str]:
    if a.rule_name != b.rule_name:
        yield "They do not follow the same rule."
    for variant in variants:
        if variant.name == "epsilon_style":
            yield _moving_epsilon(goal, b, nearest, {**a.defaults, **a.given}, variant.a == "hat")
        elif not variant.note:
            yield f"B would have to follow {variant.name}={variant.a}, and not {variant.b}."
    if math.isfinite(left):
        yield f"The nearest is {b.call(nearest)}, whose steps differ by up to {100 * left:.3g}%."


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
    return sentence + " That was run, and takes A's steps." * works
