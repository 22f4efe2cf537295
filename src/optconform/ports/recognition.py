"""Find out which rule a bare class means to follow, or that it follows none of them."""

from __future__ import annotations

import inspect
import re
import sys
from numbers import Real
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from optconform.contract.constructor import (
    Constructor,
    UnmatchedArguments,
    on_by_default,
    parameters_of,
)
from optconform.contract.implementation import Implementation
from optconform.reference import Rule
from optconform.reference.options import Option

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Role
from ..analysis.comparison import contradicts
from ..analysis.errors import NoRule, NotRun, TargetError
from ..analysis.trial import Path, Recording
from ..analysis.variants import Fit
from .port import Port
from .registry import RULES

# Mean relative differences between a port's steps and a rule's, from 0 to 1.
# Within this, a class is a faulty port of the rule whatever it is called.
_ALMOST = 0.01
# Beyond this, the rule is not even worth naming.
_NEAR = 0.2


def recognise(
    target: str,
    factory: Any,
    fixed: Mapping[str, Any],
    port_of: Callable[[Implementation], Port],
    rules: Sequence[type[Rule]],
) -> Implementation:
    """The rule that the class follows with its default flags, or of which it is a faulty port."""
    probed: dict[Port, Recording | None] = {}
    errors = []
    for rule, arguments in _readings(factory, fixed, rules):
        try:
            port = port_of(Implementation(rule, Constructor(factory, rule, arguments)))
        except (TargetError, UnmatchedArguments) as error:
            errors.append((rule, error))
            continue
        recording = next(port.probes("dense"), None)
        if not (recording and port.variants.fits_exactly(recording, "dense")):
            probed[port] = recording
        elif _is_namesake(port, factory):
            return port.implementation
        elif not _departs_by_design(port, factory):
            return (_mistaken_namesake(probed, factory) or port).implementation
        elif not any(_is_namesake(each, factory) for each in probed):
            reason = f"It starts as {rule.__name__}, until a mechanism of its own sets in"
            raise _not_judged(target, reason, port)
    # A fit takes long, so it is kept for the rules that leave the fewest arguments over.
    fewest = min(map(_own_numbers, probed), default=0)
    fits = {
        port: _fit(port, recording, factory)
        for port, recording in probed.items()
        if _own_numbers(port) == fewest or _is_namesake(port, factory)
    }
    ports = sorted(fits, key=lambda port: _rank(fits[port], _is_namesake(port, factory)))
    for port in ports:
        if _is_meant(port, fits[port], factory):
            return port.implementation
    required = [error.required for _, error in errors if isinstance(error, UnmatchedArguments)]
    if len(required) == len(errors) and all(required) and not ports:
        needed = " and ".join(sorted(required, key=len)[0])
        raise TargetError(f"{target} cannot be built: it requires {needed}; pass --arg NAME=VALUE")
    for rule, failure in errors:
        # That it cannot be built says more than that it fits no rule.
        if _is_named_after(factory, rule) or (not ports and isinstance(failure, TargetError)):
            raise TargetError(str(failure).replace(f"/{rule.__name__.lower()} ", " ", 1))
    raise _not_judged(target, *_nearest(fits))


def _readings(
    factory: Any, fixed: Mapping[str, Any], rules: Sequence[type[Rule]]
) -> Iterator[tuple[type[Rule], Mapping[str, Any]]]:
    """The rule that it is named after comes first, and is also tried with its switches."""
    named = [rule for rule in rules if _is_named_after(factory, rule)]
    readings = []
    for rule in [*named, *(rule for rule in rules if rule not in named)]:
        usual = {**on_by_default(factory, rule, but=rule.foreign_options), **fixed}
        switches = {n: v for n, v in rule.switches.items() if n in parameters_of(factory)}
        readings += [(rule, usual)] + [(rule, {**usual, **switches, **fixed})] * (rule in named)
    # Adam with `amsgrad` on is better called AMSGrad, and so comes last.
    readings += [(rule, {**on_by_default(factory, rule), **fixed}) for rule in rules]
    return (reading for i, reading in enumerate(readings) if reading not in readings[:i])


def _mistaken_namesake(inexact: Iterable[Port], factory: Any) -> Port | None:
    """One rule's mistake can be another rule: a MyLAMB without its trust ratio is no right Adam."""
    for port in inexact:
        rule = port.implementation.rule
        has_switched = on_by_default(factory, rule) != on_by_default(
            factory, rule, rule.foreign_options
        )
        if _is_namesake(port, factory) and not has_switched:
            fit = port.variants.fit("dense")
            if fit and fit.cause:
                return port
    return None


def _departs_by_design(port: Port, factory: Any) -> bool:
    """Some algorithms equal a rule until a bound or a switch of their own sets in."""
    if not (_is_published(factory) or _own_numbers(port)):
        return False
    if any(_has_own_meaning(option, port) for option in port.offer.optional):
        return True
    inputs = port.inputs("float32", Path.DENSE, "probe")
    trials = [
        inputs.trial([(16, 8)], 10, exponents=inputs.extreme_exponents),
        inputs.trial([(8, 4)], 1100, exponents=(-34, 8), **port.defaults),
    ]
    setup = Setup(port.api.modes_for([Role.FASTEST])[0])
    try:
        return any(
            contradicts(port.record(trial, setup), port.variants.rule_for(trial), port.precision)
            for trial in trials
        )
    except (PortError, NotRun):
        return False


def _has_own_meaning(option: Option, port: Port) -> bool:
    """An option that does nothing at all is a fault, and no mechanism."""
    fit = port.having([option]).variants.fit("dense")
    if not fit or fit.exact:
        return False
    return not (fit.cause and (fit.cause.is_declarable or fit.cause.ignored == option.name))


def _fit(port: Port, recording: Recording | None, factory: Any) -> Fit:
    """Only where a mistake would make it a faulty port is there any point in looking for one."""
    if _is_namesake(port, factory) or not (_is_published(factory) or _own_numbers(port)):
        fit = port.variants.fit("dense")
    else:
        fit = port.variants.sketch(recording) if recording else None
    return fit or Fit({}, distance=1.0)


def _rank(fit: Fit, is_namesake: bool) -> tuple[bool, float, bool]:
    explained = bool(fit.exact or fit.cause)
    return not explained, float(not is_namesake) if explained else fit.distance, not is_namesake


def _is_meant(port: Port, fit: Fit, factory: Any) -> bool:
    """Many optimizers are near Adam without being wrong, so nearness alone is not enough."""
    if fit.exact or (fit.cause and fit.cause.is_declarable):
        return True
    if _is_namesake(port, factory):
        return bool(fit.cause) or not _own_numbers(port)
    # A class that takes nothing but a rate is one mistake away from too many rules.
    if _is_published(factory) or _own_numbers(port) or len(_constructor(port).match) == 1:
        return False
    return fit.distance < _ALMOST


def _is_namesake(port: Port, factory: Any) -> bool:
    return _is_named_after(factory, port.implementation.rule)


def _constructor(port: Port) -> Constructor:
    assert isinstance(port.implementation.build, Constructor)
    return port.implementation.build


def _own_numbers(port: Port) -> int:
    """A number that the rule has no use for is the mark of another algorithm."""
    build = _constructor(port)
    taken = {*build.match, *build.fixed, *port.offer.arguments(port.rule)}
    taken.update(name for name in parameters_of(build.factory) if name in build.rule.spare)
    defaults = [p.default for name, p in parameters_of(build.factory).items() if name not in taken]
    numbers = [x for value in defaults for x in (value if isinstance(value, tuple) else [value])]
    return sum(isinstance(x, Real) and not isinstance(x, bool) and x not in (0, 1) for x in numbers)


def _is_published(factory: Any) -> bool:
    """In a published library, a name such as StableAdamW announces another algorithm."""
    module = sys.modules.get(getattr(factory, "__module__", None) or "")
    return "-packages" in (getattr(module, "__file__", None) or "")


def _is_named_after(factory: Any, rule: type) -> bool:
    """MyAdam and adam_v2 are, but NAdam, AdamP and Adamax are not, even as subclasses of Adam."""
    name, module = getattr(factory, "__name__", ""), getattr(factory, "__module__", None) or ""
    if _is_published(factory):
        return bool(
            re.fullmatch(rf"_?(fused_?)?{rule.__name__}(optimizer|legacy)?", name, re.IGNORECASE)
        )
    clues = [base.__name__ for base in factory.__mro__] if inspect.isclass(factory) else [name]
    # A script's name or a docstring can say what a class called Port leaves out.
    summary = (getattr(factory, "__doc__", None) or "").strip().partition("\n")[0]
    clues += [re.sub("^my", "", module)] * ("." not in module) + [summary] * (name not in summary)
    word = f"(?:{rule.__name__}|(?<![a-zA-Z])(?i:{rule.__name__}))"
    whole = re.compile(rf"(?<![A-Z]){word}(?![a-z]|[A-Z](?![a-z]))")
    related = [clue for clue in clues if any(stem in clue.lower() for stem in RULES)]
    return bool(related and whole.search(related[0]))


def _nearest(fits: Mapping[Port, Fit]) -> tuple[str, Port | None]:
    port = min(fits, key=lambda port: fits[port].distance, default=None)
    if port is None or fits[port].distance > _NEAR:
        return "", None
    fit = fits[port]
    gap = "less than 1%" if fit.distance < 0.01 else f"{fit.distance:.0%}"
    how = fit.cause.text if fit.cause else f"its steps differ by {gap}"
    return f"The nearest is {port.implementation.rule.__name__}, but {how}", port


def _not_judged(target: str, reason: str, nearest: Port | None) -> NoRule:
    hint = f"The rules are {', '.join(RULES)}"
    if nearest:
        hint = f"{reason}; to hold it to that rule, pass --rule {nearest.rule_name}"
    own = "For a rule of your own, pass --rule file.py:YourRule."
    message = f"{target} fits no rule, so it is not judged. {hint}. {own}"
    return NoRule(message, reason[:1].lower() + reason[1:])
