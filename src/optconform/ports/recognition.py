"""Find out which rule a bare class follows, or of which it is a faulty port.

Plain float32 runs decide, long runs and extreme gradients among them. A class that follows no rule
is a faulty port only where its own name says so.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from dataclasses import replace
from typing import Iterator, Sequence

from optconform.contract.constructor import UnmatchedArguments
from optconform.reference import Rule

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Habit, Role
from ..analysis.comparison import Mismatch, contradicts
from ..analysis.errors import BlindCase, NoRule, NotModelled, NotRun, TargetError, Violation
from ..analysis.oracles import ByRule
from ..analysis.trial import Path, Recording
from ..analysis.variants import Fit
from .bare import BareClass, lacking
from .port import Port
from .probing import claim_of, inputs_for, probes


def recognise(bare: BareClass, rules: Sequence[type[Rule]]) -> Port:
    stem = re.sub(r"optimi[sz]er$", "", re.sub(r"[\W_]", "", bare.name).lower())
    endings = [rule for rule in rules if stem.endswith(rule.__name__.lower())]
    endings.sort(key=lambda rule: -len(rule.__name__))
    named = [rule for rule in endings if re.fullmatch(f"(my|fused)*{rule.__name__.lower()}", stem)]
    readings = [(rule, switches, False) for rule in named for switches in (False, True)]
    readings += [(rule, False, False) for rule in (*endings, *rules)]
    # Adam with `amsgrad` on is better called AMSGrad, and so comes last.
    readings += [(rule, False, True) for rule in rules]
    errors: dict[type[Rule], Exception] = {}
    # The ports that depart from their rule, each with its error if that shows only late.
    departing: dict[Port, Mismatch | None] = {}
    for rule, switches, foreign in dict.fromkeys(readings):
        try:
            port = bare.tried_as(rule, switches, foreign)
        except (TargetError, UnmatchedArguments) as error:
            errors[rule] = error
            continue
        if port in departing:
            continue
        starts_right = _starts_right(port)
        late = _late_error(port) if starts_right and rule not in named else None
        if starts_right and not late:
            mistaken = (x for x in departing if _is_mistaken_namesake(bare, x, named))
            return next(mistaken, port)
        departing[port] = late
    namesakes = [port for port in departing if port.implementation.rule in named]
    if namesakes:
        port = min(namesakes, key=lambda port: _rank(claim_of(port).variants.fit("dense")))
        if not _is_explained(port, None):
            _require_no_added_term(bare, port)
        return port
    for port, late in departing.items():
        if port.implementation.rule in endings and _is_explained(port, late):
            return port
    _require_buildable(bare, errors, named, is_built=bool(departing))
    reason, nearest = _nearest(departing, endings)
    hint = f"{reason}; to hold it to that rule, pass --rule {nearest}. " if nearest else ""
    own = "For a rule of your own, pass --rule file.py:YourRule."
    message = f"{bare.label} fits no rule. {hint}{own}"
    raise NoRule(message, reason[:1].lower() + reason[1:])


def _starts_right(port: Port) -> bool:
    recording = next(probes(port, "dense"), None)
    return bool(recording and claim_of(port).variants.fits_exactly(recording, "dense"))


def _late_runs(port: Port) -> Iterator[Recording]:
    """Some algorithms equal a rule until a bound, a switch or a closure's loss sets in."""
    inputs = inputs_for(port, "float32", Path.DENSE, "probe")
    setup = Setup(port.api.modes_for([Role.FASTEST])[0])
    runs = [
        (inputs.trial([(16, 8)], 10, exponents=inputs.extreme_exponents), setup),
        (inputs.trial([(8, 4)], 1100, exponents=(-34, 8), **port.defaults), setup),
    ]
    if Capability.CLOSURE in port.api.has:
        runs.append((inputs.trial(steps=10), replace(setup, habit=Habit.LOSS)))
    for run in runs:
        with contextlib.suppress(PortError, NotRun, Violation):
            yield port.record(*run)


def _late_error(port: Port) -> Mismatch | None:
    for recording in _late_runs(port):
        try:
            with contextlib.suppress(BlindCase):
                ByRule(claim_of(port)).require(recording)
        except Mismatch as mismatch:
            return mismatch
    return None


def _is_explained(port: Port, late: Mismatch | None) -> bool:
    """A mistake that fits only the first steps may be the start of another algorithm."""
    claim = claim_of(port)
    if late:
        return bool(claim.variants.causes_of(late))
    fit = claim.variants.fit("dense")
    if not (fit and fit.cause):
        return False
    return not any(
        contradicts(x, fit.cause.change(claim.variants.rule_for(x.trial), x.trial), claim.precision)
        for x in _late_runs(port)
    )


def _require_no_added_term(bare: BareClass, port: Port) -> None:
    """A class may add a term to its rule, such as a momentum, and have that on by default."""
    rule = port.implementation.rule
    assert rule
    defaults = {name: port.builder.parameters[name].default for name in port.offer.untried}
    for name, off in ((n, off) for n, x in defaults.items() for off in _with_a_share_at_zero(x)):
        selection = replace(bare.selection, arguments={**bare.given, name: off})
        try:
            plain = BareClass(bare.target, bare.factory, selection).tried_as(rule, switches=True)
        except (TargetError, UnmatchedArguments):
            continue
        if _starts_right(plain):
            raise NotModelled(
                f"{bare.label} is not judged: {name}={defaults[name]!r} changes its steps, and "
                f"{rule.__name__} has no such setting. Pass --arg '{name}={off}' to judge the rest."
            )


def _with_a_share_at_zero(value: object) -> Iterator[object]:
    if isinstance(value, float) and 0 < value < 1:
        yield 0.0
    elif isinstance(value, tuple):
        for i, each in enumerate(value):
            yield from ((*value[:i], off, *value[i + 1 :]) for off in _with_a_share_at_zero(each))


def _is_mistaken_namesake(bare: BareClass, port: Port, named: Sequence[type[Rule]]) -> bool:
    """One rule's mistake can be another rule: an AdamW with an L2 penalty is no right Adam.

    But an Adam that has `amsgrad` on by default is a right AMSGrad.
    """
    rule = port.implementation.rule
    if not rule or rule not in named:
        return False
    return bare.tried_as(rule, foreign=True) is bare.tried_as(rule) and _is_explained(port, None)


def _rank(fit: Fit | None) -> tuple[bool, float]:
    return (not fit.cause, fit.distance) if fit else (True, 2.0)


def _require_buildable(
    bare: BareClass,
    errors: dict[type[Rule], Exception],
    named: Sequence[type[Rule]],
    is_built: bool,
) -> None:
    """That a class cannot be built says more than that it fits no rule."""
    unmatched = [x for x in errors.values() if isinstance(x, UnmatchedArguments) and x.required]
    if len(unmatched) == len(errors) and not is_built:
        raise lacking(bare.label, min(unmatched, key=lambda error: len(error.required)))
    for rule, error in errors.items():
        if rule in named or (not is_built and isinstance(error, TargetError)):
            raise TargetError(str(error).replace(f"/{rule.__name__.lower()} ", " ", 1))


def _nearest(
    departing: dict[Port, Mismatch | None], endings: Sequence[type[Rule]]
) -> tuple[str, str | None]:
    for port in filter(departing.get, departing):
        rule = type(port.settings).__name__
        return f"It starts as {rule}, until a mechanism of its own sets in", port.rule_name
    # A fit takes long, so it is kept for the rules that leave the fewest arguments over.
    fewest = min((len(port.offer.untried) for port in departing), default=0)
    fits = {
        port: claim_of(port).variants.sketch(recording)
        for port in departing
        if len(port.offer.untried) == fewest or port.implementation.rule in endings
        for recording in itertools.islice(probes(port, "dense"), 1)
    }
    if not fits:
        return "", None
    port, fit = min(fits.items(), key=lambda item: _rank(item[1]))
    gap = "less than 1%" if fit.distance < 0.01 else f"{fit.distance:.0%}"
    how = fit.cause.text if fit.cause else f"its steps differ by {gap}"
    return f"The nearest is {type(port.settings).__name__}, but {how}", port.rule_name
