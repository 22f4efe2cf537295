"""Find out which rule an optimizer follows or is a faulty port of.

Plain float32 runs decide, long runs and extreme gradients among them. A class that follows no rule
is a faulty port only where its own name says so.
"""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from typing import Any, Iterable, Iterator, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of

from ..adapters.base import Setup
from ..adapters.capabilities import Capability, Requirement, Role
from ..errors import Ending, NoRule, NotJudged, TargetError
from ..inputs import WEIGHT_LISTS, Inputs
from ..numerics.sameness import Mismatch, are_identical, assert_within_bound, contradicts
from ..numerics.variants import Fit
from ..trial import Recording, Trial
from . import Implementation
from .builder import api_of, require_api
from .constructor import Constructor, UnmatchedArguments, fixed_arguments
from .fitting import inputs_for, precision_for, probes, variants_for
from .port import Port
from .registry import label_of, name_of
from .selection import Selection, assignments, suited_to


class BareClass:
    """A class or function that says nothing of a rule, and the ports that can be made of it."""

    def __init__(self, target: Any, factory: Any, selection: Selection) -> None:
        self.label, self.name = label_of(target), name_of(factory)
        if api_of(factory) and not isinstance(factory, type):
            raise TargetError(
                f"{self.label} is one optimizer; name the class or function that makes it"
            )
        if not callable(factory):
            raise TargetError(
                f"{self.label} is no optimizer class or Implementation: it is {factory!r:.60}"
            )
        if isinstance(factory, type):
            require_api(factory, self.label)
        self.target, self.factory, self.selection = target, factory, selection
        self.given = suited_to(factory, assignments(selection.arguments), self.label)
        self._ports: dict[object, Port] = {}
        self._samples: dict[str, Recording | None] = {}

    def sample(self, port: Port) -> Recording | None:
        """Return some plain steps. Rules under which it gets the same arguments share them."""
        h, setup = port.settings, Setup(port.api.usual_mode)
        key = repr((port.builder.given, port.arguments(h, setup)))
        if key not in self._samples:
            self._samples[key] = port.try_record(Inputs(h).trial([(8, 4)], 12, zeroed_share=0))
        run = self._samples[key]
        return run and replace(run, trial=replace(run.trial, settings=h))

    def tried_as(self, rule: type[Rule], switches: bool = False, foreign: bool = False) -> Port:
        """Return a port of the class as this rule, with the first arguments that it accepts."""
        errors = []
        for fixed in fixed_arguments(
            self.factory, rule, self.given, switches=switches, foreign=foreign
        ):
            try:
                return self.port(rule, fixed)
            except TargetError as error:
                errors.append(error)
        raise errors[0]

    def port(self, rule: type[Rule], fixed: Mapping[str, Any]) -> Port:
        """Return a port on trial.

        A declared departure is a part of its formula, and other variants are not.
        """
        key = rule, repr(fixed)
        if key not in self._ports:
            self._ports[key] = self.port_under(
                self.selection.suiting(rule, only_departures=True), rule, fixed
            )
        return self._ports[key]

    def port_under(self, selection: Selection, rule: type[Rule], fixed: Mapping[str, Any]) -> Port:
        return selection.port(
            Implementation(rule, Constructor(self.factory, rule, fixed, self.given)),
            self.target,
            is_bare=True,
        )

    def without_rule(self) -> Port:
        try:
            constructor = Constructor.without_rule(self.factory, self.given)
        except UnmatchedArguments as error:
            raise lacking(self.label, error) from None
        return self.selection.suiting(None).port(
            Implementation(None, constructor), self.target, is_bare=True
        )


def lacking(label: str, error: UnmatchedArguments) -> TargetError:
    """Return the error for a class whose required arguments nothing matches."""
    wraps = any("optim" in name for name in error.required)
    how = "check a function of `params` that builds both" if wraps else "pass --arg NAME=VALUE"
    why = f"it requires {' and '.join(error.required)}; {how}"
    return TargetError(f"{label} cannot be built: {why}", why) if error.required else error


def recognise(bare: BareClass, rules: Sequence[type[Rule]]) -> Port:
    """Return a port of the class as the rule that it follows or is named for, or raise `NoRule`."""
    stem = re.sub(r"optimi[sz]er$", "", re.sub(r"[\W_]", "", bare.name).lower())
    names = {name.lower(): x for x in rules for name in (x.__name__, *x.other_names)}
    ends = sorted(filter(stem.endswith, names), key=len, reverse=True)
    endings = [names[end] for end in ends]
    named = [names[end] for end in ends if re.fullmatch(f"(my|fused)*{end}", stem)]
    # A proximal rule at its defaults is a plainer one too, but only its own has all its arguments.
    rules = sorted(rules, key=lambda x: "l1" not in hyperparameters_of(x))
    readings = [(rule, switches, False) for rule in named for switches in (False, True)]
    # Adam with `amsgrad` on is better called AMSGrad, and so comes last.
    readings += [(rule, False, False) for rule in (*endings, *rules)] + [
        (rule, False, True) for rule in rules
    ]
    errors: dict[type[Rule], TargetError] = {}
    # The ports that depart from their rule, each with its error if that shows only late.
    departing: dict[Port, Mismatch | None] = {}
    for rule, switches, foreign in dict.fromkeys(readings):
        try:
            port = bare.tried_as(rule, switches, foreign)
        except NotJudged:
            raise
        except TargetError as error:
            errors[rule] = error
            continue
        if port in departing:
            continue
        starts_right = _follows_at_first(bare, port)
        late = _own_mechanism(bare, port) if starts_right and rule not in named else None
        if starts_right and not late:
            others = (x for x in departing if x.implementation.rule is not rule)
            return next((x for x in others if _is_mistaken_namesake(bare, x, named, port)), port)
        departing[port] = late
    namesakes = [port for port in departing if port.implementation.rule in named]
    if namesakes:
        port = min(namesakes, key=lambda port: _rank(variants_for(port).fit("dense")))
        for reading in () if _is_explained(port, None) else namesakes:
            _require_no_added_term(bare, reading)
        return port
    for port, late in departing.items():
        if port.implementation.rule in endings and _is_explained(port, late):
            return port
    _require_buildable(bare, errors, named, is_built=bool(departing))
    reason, nearest = _nearest(bare, departing, endings)
    hint = f"{reason}; to hold it to that rule, pass --rule {nearest}. " if nearest else ""
    raise NoRule(
        f"{bare.label} fits no rule. {hint}For a rule of your own, pass --rule file.py:YourRule.",
        reason[:1].lower() + reason[1:],
    )


def _follows_at_first(bare: BareClass, port: Port) -> bool:
    sample = bare.sample(port)
    if sample and not variants_for(port).is_near(sample):
        return False
    recording = next(probes(port, "dense"), None)
    return bool(recording and variants_for(port).fits_exactly(recording, "dense"))


def _late_runs(port: Port) -> list[tuple[Port, Trial, Setup]]:
    """Return runs in which a bound, a switch or a closure's loss may set in."""
    inputs, setup = inputs_for(port), Setup(port.api.modes_for([Role.FASTEST])[0])
    runs = [
        (port, inputs.trial([(16, 8)], 10, exponents=inputs.extreme_exponents), setup),
        (port, inputs.trial([(8, 4)], 1100, exponents=(-34, 8), **port.defaults), setup),
        (port, inputs.trial(steps=10), replace(setup, requirement=Requirement.LOSS)),
    ]
    return runs if Capability.CLOSURE in port.api.has else runs[:2]


def _option_runs(port: Port) -> list[tuple[Port, Trial, Setup]]:
    each = (port.having([option]) for option in port.offer.optional)
    return [(on, inputs_for(on).trial(), Setup(port.api.usual_mode)) for on in each]


def _mismatches(runs: Iterable[tuple[Port, Trial, Setup]]) -> Iterator[Mismatch]:
    """Yield the error of each run that departs from its port's rule."""
    for port, trial, setup in runs:
        with contextlib.suppress(Ending):
            try:
                assert_within_bound(
                    port.record(trial, setup),
                    variants_for(port).rule_for(trial),
                    precision_for(port),
                )
            except Mismatch as mismatch:
                yield mismatch


def _depends_on(mismatch: Mismatch, other: Port) -> bool:
    """Whether the same class with other arguments takes other steps in a mismatch's run."""
    training = mismatch.recording.source
    recording = other.having(training.port.options).try_record(training.trial, training.setup)
    return bool(recording and not are_identical(recording, mismatch.recording))


def _own_mechanism(bare: BareClass, port: Port) -> Mismatch | None:
    """Find where a class that starts as its rule leaves it: late, or under an option.

    Under an option that counts only if it has numbers of its own, as a decay has in some LARS.
    """
    late = next(_mismatches(_late_runs(port)), None)
    halved = {name: x / 2 for name, x in _untried(port).items() if isinstance(x, float) and x}
    for mismatch in _mismatches(_option_runs(port)) if halved and not late else ():
        other = _with_arguments(bare, port, halved)
        if other and _depends_on(mismatch, other):
            return mismatch
    return late


def _require_no_added_term(bare: BareClass, port: Port) -> None:
    """Raise `NotJudged` if a class follows its rule once a term of its own is set to 0."""
    # One that its user gave is the likelier cause, and `require_modelled` names that.
    for name, default in () if port.offer.unmodelled else _untried(port).items():
        for off in _with_a_share_at_zero(default):
            plain = _with_arguments(bare, port, {name: off})
            if plain and _follows_at_first(bare, plain):
                why = (
                    f"{name}={default!r} changes its steps, and its rule has no such setting. "
                    f"Pass --arg '{name}={off}' to judge the rest."
                )
                raise NotJudged(f"{bare.label} is not judged: {why}", why)


def require_modelled(bare: BareClass, port: Port) -> None:
    """Raise `NotJudged` if an argument that the rule does not model changes the steps."""
    given, constructor = port.offer.unmodelled, port.builder.constructor
    if not (given and constructor):
        return

    def matters(names: Sequence[str], mismatch: Mismatch) -> bool:
        with contextlib.suppress(TargetError):
            without = replace(port.implementation, build=constructor.without(names))
            return _depends_on(
                mismatch, Selection(hardware=port.hardware).port(without, bare.target)
            )
        return False

    lists = [*WEIGHT_LISTS.values(), [(), (2, 3, 2, 2, 3), (2, 2, 3, 2, 2, 2)]]
    plain = [(port, inputs_for(port).trial(x, 12), Setup(port.api.usual_mode)) for x in lists]
    for mismatch in _mismatches([*plain, *_late_runs(port), *_option_runs(port)]):
        if matters(list(given), mismatch):
            names = [name for name in given if matters([name], mismatch)] or list(given)
            # A function would show its address, which differs from process to process.
            shown = (f"{x}={'…' if callable(given[x]) else repr(given[x])[:40]}" for x in names)
            cause = (
                mismatch.recording.trial is plain[0][1]
                and variants_for(port).sketch(mismatch.recording).cause
            )
            why = (
                f"{' with '.join(shown)} changes its steps, and "
                f"{type(port.settings).__name__} has no such setting. "
                + (f"With it, {cause.text}." if cause else "Leave it out to judge the rest.")
            )
            raise NotJudged(f"{bare.label} is not judged: {why}", why)


def _with_a_share_at_zero(value: object) -> Iterator[object]:
    """Yield a default with each of its numbers between 0 and 1 set to 0 in turn."""
    if isinstance(value, float) and 0 < value < 1:
        yield 0.0
    elif isinstance(value, tuple):
        for i, each in enumerate(value):
            yield from ((*value[:i], off, *value[i + 1 :]) for off in _with_a_share_at_zero(each))


def _untried(port: Port) -> dict[str, Any]:
    return {name: port.builder.parameters[name].default for name in port.offer.untried}


def _with_arguments(bare: BareClass, port: Port, arguments: Mapping[str, Any]) -> Port | None:
    """Return the same reading of the class with more arguments, or None if it refuses them."""
    rule, constructor = port.implementation.rule, port.builder.constructor
    with contextlib.suppress(TargetError):
        return bare.port(rule, {**constructor.fixed, **arguments}) if rule and constructor else None
    return None


def _is_explained(port: Port, late: Mismatch | None) -> bool:
    """Whether a known mistake explains the steps. One that fits only the first steps does not."""
    variants = variants_for(port)
    if late:
        return bool(variants.causes_of(late))
    fit = variants.fit("dense")
    cause = fit.cause if fit else None
    runs = filter(None, (port.try_record(trial, setup) for _, trial, setup in _late_runs(port)))
    return cause is not None and not any(
        contradicts(x, cause.change(variants.rule_for(x.trial), x.trial), variants.precision)
        for x in runs
    )


def _is_mistaken_namesake(
    bare: BareClass, port: Port, named: Sequence[type[Rule]], fitting: Port
) -> bool:
    """Whether a port is of the rule that its class is named for, though another is `fitting`.

    One rule's mistake can be another rule: an AdamW with an L2 penalty is no correct Adam. But
    an Adam that has `amsgrad` on by default is a correct AMSGrad. And any proximal step is SGD's
    for as long as its penalties are left at 0.
    """
    rule, constructor = port.implementation.rule, port.builder.constructor
    if not (rule and constructor and rule in named):
        return False
    specs = hyperparameters_of(rule)
    needed = {n for n, held in constructor.match.items() if not specs[held.settings[0]].optional}
    if needed & set(fitting.offer.untried):
        return True
    return bare.tried_as(rule, foreign=True) is bare.tried_as(rule) and _is_explained(port, None)


def _rank(fit: Fit | None) -> tuple[bool, float]:
    """Sort fits with a known cause first, and then by their distance."""
    return (not fit.cause, fit.distance) if fit else (True, 2.0)


def _require_buildable(
    bare: BareClass,
    errors: Mapping[type[Rule], TargetError],
    named: Sequence[type[Rule]],
    is_built: bool,
) -> None:
    """Raise if the class cannot be built, which says more than that it fits no rule."""
    unmatched = [x for x in errors.values() if isinstance(x, UnmatchedArguments) and x.required]
    if len(unmatched) == len(errors) and not is_built:
        raise lacking(bare.label, min(unmatched, key=lambda error: len(error.required)))
    for rule, error in errors.items():
        if rule in named and isinstance(error, UnmatchedArguments) and not error.required:
            raise NoRule(str(error))
        if rule in named or not (is_built or isinstance(error, UnmatchedArguments)):
            raise error


def _nearest(
    bare: BareClass, departing: dict[Port, Mismatch | None], endings: Sequence[type[Rule]]
) -> tuple[str, str | None]:
    """Return a sentence on the nearest rule, and that rule's name."""
    for port in filter(departing.get, departing):
        rule = type(port.settings).__name__
        return f"It starts as {rule}, until a mechanism of its own sets in", port.rule_name
    # A fit takes long, so it is kept for the rules that leave the fewest arguments over.
    fewest = min((len(port.offer.untried) for port in departing), default=0)
    fits = {
        port: variants_for(port).sketch(recording)
        for port in departing
        if len(port.offer.untried) == fewest or port.implementation.rule in endings
        for recording in filter(None, [bare.sample(port)])
    }
    if not fits:
        return "", None
    # Far from every rule, the nearest is mere chance, and its own name says more.
    port, fit = min(fits.items(), key=lambda item: _rank(item[1]))
    if not fit.cause and fit.distance > 0.05:
        port, fit = next(
            (x for x in fits.items() if x[0].implementation.rule in endings), (port, fit)
        )
    gap = "less than 1%" if fit.distance < 0.01 else f"{fit.distance:.0%}"
    how = fit.cause.text if fit.cause else f"its steps differ by {gap}"
    return f"The nearest is {type(port.settings).__name__}, but {how}", port.rule_name
