"""Find out which rule a bare class follows, or of which it is a faulty port.

Plain float32 runs decide, long runs and extreme gradients among them. A class that follows no rule
is a faulty port only where its own name says so.
"""

from __future__ import annotations

import itertools
import re
from typing import Sequence

from optconform.contract.constructor import UnmatchedArguments
from optconform.reference import Rule

from ..analysis.comparison import Mismatch, contradicts
from ..analysis.errors import NoDevice, NoRule, TargetError
from ..analysis.variants import Fit
from .bare import BareClass, lacking
from .mechanisms import (
    error_of_own_design,
    follows_at_first,
    late_error,
    late_runs,
    require_no_added_term,
)
from .port import Port
from .probing import claim_of, probes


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
        except NoDevice:
            raise
        except (TargetError, UnmatchedArguments) as error:
            errors[rule] = error
            continue
        if port in departing:
            continue
        starts_right = follows_at_first(port)
        may_be_another = starts_right and rule not in named
        late = (late_error(port) or error_of_own_design(bare, port)) if may_be_another else None
        if starts_right and not late:
            others = (x for x in departing if x.implementation.rule is not rule)
            return next((x for x in others if _is_mistaken_namesake(bare, x, named)), port)
        departing[port] = late
    namesakes = [port for port in departing if port.implementation.rule in named]
    if namesakes:
        port = min(namesakes, key=lambda port: _rank(claim_of(port).variants.fit("dense")))
        for reading in () if _is_explained(port, None) else namesakes:
            require_no_added_term(bare, reading)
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
        for x in late_runs(port)
    )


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
        if rule in named and isinstance(error, UnmatchedArguments) and not error.required:
            raise NoRule(str(error), str(error).splitlines()[0])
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
