"""Compare two optimizers."""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping

from optconform.conformance.analysis.errors import TargetError
from optconform.reference.fields import Variant, variants_of

from .matching import Goal, Settings, nearest_settings
from .results import SAME, Comparison, Difference, are_same
from .side import Side

_USUAL_RATE = 0.001
_SHOWN_BY = {"sparse": "under sparse gradients", "gaps": "once a variable has had no gradient"}


def compared(first: Any, second: Any, arguments: Mapping[str, Any]) -> Comparison:
    a, b = Side(first, arguments), Side(second, {})
    # Where one has no default rate, its user would take the other's.
    rate = a.defaults.get("learning_rate") or b.defaults.get("learning_rate") or _USUAL_RATE
    settings = {"learning_rate": rate, **a.given}
    goal = Goal(a, settings)
    every = {**a.defaults, **settings}
    equal = {
        **_carried(every, a, b),
        **{n: 0 * v for n, v in b.defaults.items() if n in _ADDITIONS and n not in every and v},
    }
    own = _carried(a.given if b.defaults.get("learning_rate") else settings, a, b)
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
        [
            Difference(name, _plain(value), _plain(b.defaults[name]))
            for name, value in a.defaults.items()
            if name in b.defaults
            and name not in a.given
            and (value or 0) != (b.defaults[name] or 0)
        ],
        b.call(nearest) if left < SAME else None,
        [] if left < SAME else list(_remedy(goal, a, b, nearest, left, variants)),
    )


# An optimizer that lacks one of these acts as if it had it at zero.
_ADDITIONS = ("weight_decay", "momentum", "nesterov", "amsgrad", "eps_root")


def _carried(settings: Mapping[str, Any], a: Side, b: Side) -> Settings:
    """Those that B has. Where A spells "off" as None, B may need a zero."""
    found = {name: value for name, value in settings.items() if b.argument_for(name)}
    for name, value in list(found.items()):
        if value is None and name in _ADDITIONS and b.defaults.get(name) is not None:
            found[name] = 0 * b.defaults[name]
        elif value is None or (not value and not b.defaults.get(name, True)):
            del found[name]
    return found


def _plain(value: Any) -> Any:
    return value if isinstance(value, (bool, int, float, str, type(None))) else repr(value)


def _variants(a: Side, of_a: Settings, b: Side, of_b: Settings) -> Iterator[Difference]:
    (rule, ours), (_, theirs) = a.variants(of_a), b.variants(of_b)
    for name, spec in variants_of(rule).items() if rule else ():
        matters = spec.needs is None or of_a.get(spec.needs)
        # The runs turn each matrix as its framework has it.
        if (
            matters
            and name != "output_axis"
            and ours.get(name) != theirs.get(name)
            and name in ours
            and name in theirs
        ):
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
        if value and not b.argument_for(name):
            yield f"B has nothing like {a.argument_for(name)}={value!r}."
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

    def at(t: int) -> Settings:
        return {"epsilon": epsilon * math.sqrt(1 - beta2**t) ** (-1 if divided else 1)}

    sign = "/" if divided else "·"
    formula = f"ε{sign}√(1−β2^t) = {epsilon:g}{sign}√(1−{beta2:g}^t)"
    sentence = f"B's epsilon would have to be {formula} at each step t."
    try:
        works = are_same(goal.missed_by(b, {**nearest, "epsilon": epsilon}, at))
    except TargetError:
        works = False
    return sentence + " That was run, and takes A's steps." * works
