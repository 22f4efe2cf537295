"""Compare two optimizers."""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping

from optconform.conformance.analysis.errors import TargetError
from optconform.reference.fields import Variant, variants_of

from .matching import Goal, nearest_settings
from .results import SAME, Comparison, Difference, are_same
from .side import Settings, Side

_USUAL_RATE = 0.001
# An optimizer that lacks one of these, or has it at None, acts as if it had it at zero.
_ADDITIONS = ("weight_decay", "momentum", "nesterov", "amsgrad", "eps_root")
_SHOWN_BY = {"sparse": "under sparse gradients", "gaps": "once a variable has had no gradient"}


def compared(first: Any, second: Any, arguments: Mapping[str, Any]) -> Comparison:
    a, b = Side(first, arguments), Side(second, {})
    # Where one has no default rate, its user would take the other's.
    rate = a.defaults.get("learning_rate") or b.defaults.get("learning_rate") or _USUAL_RATE
    settings = {"learning_rate": rate, **a.given}
    goal, every = Goal(a, settings), {**dict.fromkeys(_ADDITIONS), **a.defaults, **settings}
    equal = _carried(every, b)
    own = _carried(a.given if b.defaults.get("learning_rate") else settings, b)
    variants = list(_variants(a, every, b, {**b.defaults, **equal}))
    nearest, left = nearest_settings(goal, b, equal)
    return Comparison(
        a.name,
        b.name,
        a.call(settings),
        [a.rule_name, b.rule_name],
        goal.missed_by(b, equal),
        goal.missed_by(b, own),
        variants,
        list(_defaults(a, b)),
        b.call(nearest) if left < SAME else None,
        [] if left < SAME else list(_remedy(goal, a, b, nearest, left, variants)),
    )


def _carried(settings: Mapping[str, Any], b: Side) -> Settings:
    """Those that B has. What is off in both stays as B spells it."""
    found = {}
    for name, value in settings.items():
        default = b.defaults.get(name, True)
        if value is None and name in _ADDITIONS and default:
            value = type(default)(0)
        if b.spelling.argument_for(name) and value is not None and (value or default):
            found[name] = value
    return found


def _defaults(a: Side, b: Side) -> Iterator[Difference]:
    for name, ours in a.defaults.items():
        theirs = b.defaults.get(name, ours)
        if name not in a.given and (ours or theirs) and ours != theirs:
            yield Difference(name, _for_json(ours), _for_json(theirs))


def _for_json(value: Any) -> Any:
    return value if isinstance(value, (bool, int, float, str, type(None))) else repr(value)


def _variants(a: Side, of_a: Settings, b: Side, of_b: Settings) -> Iterator[Difference]:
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
    goal: Goal, a: Side, b: Side, nearest: Settings, left: float, variants: list[Difference]
) -> Iterator[str]:
    for name, value in a.given.items():
        if value and not b.spelling.argument_for(name):
            yield f"B has nothing like {a.spelling.argument_for(name)}={value!r}."
    if a.rule_name != b.rule_name:
        yield "They do not follow the same rule."
    for variant in variants:
        if variant.name == "epsilon_style":
            yield _moving_epsilon(goal, b, nearest, {**a.defaults, **a.given}, variant.a == "hat")
        elif not variant.note:
            yield f"B would have to follow {variant.name}={variant.a}, and not {variant.b}."
    if math.isfinite(left):
        yield f"The nearest is {b.call(nearest)}, whose steps differ by up to {100 * left:.3g}%."


def _moving_epsilon(goal: Goal, b: Side, nearest: Settings, of_a: Settings, divided: bool) -> str:
    epsilon, beta2 = of_a["epsilon"], of_a["beta2"]

    def at(t: int) -> float:
        return float(epsilon * math.sqrt(1 - beta2**t) ** (-1 if divided else 1))

    sign = "/" if divided else "·"
    formula = f"ε{sign}√(1−β2^t) = {epsilon:g}{sign}√(1−{beta2:g}^t)"
    sentence = f"B's epsilon would have to be {formula} at each step t."
    try:
        works = are_same(goal.missed_by(b, {**nearest, "epsilon": epsilon}, at))
    except TargetError:
        works = False
    return sentence + " That was run, and takes A's steps." * works
