"""Work out, once, which published variant of its rule a port implements."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import Variant, variants_of
from optconform.reference.precision import Precision

from .comparison import Mismatch, PrecisionOf, agrees, contradicts, distance, steps_to_idle
from .diagnosis import Cause, departures, diagnose
from .inputs import Inputs
from .rules import is_elementwise, shape_for
from .trial import Recording, Trial

# Each cause that is tried would have to idle so long again.
_MOST_STEPS_TO_IDLE = 100
# A first step that is off by this share needs no bound to be ruled out.
_FAR = 0.05


@dataclass(frozen=True)
class Fit:
    """The variants that fit a recording, or else the nearest and how the port departs."""

    variants: Mapping[str, Any]
    exact: bool = False
    cause: Cause | None = None
    distance: float = 0.0


def _kinds_of(spec: Variant) -> tuple[str, ...]:
    """A variant that shows only at some setting is a kind of its own, such as "dense at ..."."""
    return (f"{spec.shown_by[0]} at {spec.shown_at}",) if spec.shown_at else spec.shown_by


def shown_at(rule: Rule, kind: str) -> dict[str, Any] | None:
    """The settings at which to probe for this kind. None if there is no point in it."""
    specs = [spec for spec in variants_of(rule).values() if kind in _kinds_of(spec)]
    if not any(spec.shown_at for spec in specs):
        return {}
    return next((dict(spec.shown_at) for spec in specs if spec.matters_in(rule)), None)


def kinds_in(rule: Rule, shows: Sequence[str]) -> list[str]:
    """The kinds of variant that such inputs depend on. Each is identified after those before it."""
    own = [_kinds_of(spec)[0] for spec in variants_of(rule).values() if spec.shown_at]
    kinds = [kind for shown in shows for kind in (shown, *own) if kind.split()[0] == shown]
    return list(dict.fromkeys(kinds))


def candidates(rule: Rule, kind: str, pinned: Mapping[str, Any]) -> list[dict[str, Any]]:
    choices = {
        name: [pinned[name]] if name in pinned else spec.choices
        for name, spec in variants_of(rule).items()
        if kind in _kinds_of(spec) and (spec.shown_at or spec.matters_in(rule))
    }
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


class Variants:
    """Fits each kind of variant when first asked, so that a broken path spoils only its own cases.

    For "dense", "sparse" or "gaps", `probes` gives a recording from each mode that can make one.
    What the `parents` found holds here too: the port's variants do not change with its options.
    """

    def __init__(
        self,
        rule: Rule,
        probes: Callable[[str], Iterable[Recording]],
        pinned: Mapping[str, Any],
        precision: PrecisionOf = Precision.conforming,
        parents: Sequence[Variants] = (),
    ) -> None:
        self._parents, self._rule = parents, rule
        self._probes, self._pinned, self._precision = probes, pinned, precision
        self._fits: dict[str, Fit | None] = {}

    def fit(self, kind: str) -> Fit | None:
        if kind not in self._fits:
            self._fits[kind] = self._best_fit(kind)
        return self._fits[kind]

    def fits_exactly(self, recording: Recording, kind: str) -> Fit | None:
        for choice, rule in self._candidates(recording, kind):
            if agrees(recording, rule, self._precision):
                return Fit(choice, exact=True)
        return None

    def _best_fit(self, kind: str) -> Fit | None:
        """A port that is wrong in one mode still has a variant, which another mode can show."""
        inherited = [parent.fit(kind) for parent in self._parents]
        if inherited:
            settled = candidates(self._rule, kind, self._settled(kind))
            if len(settled) == 1 and (len(inherited) > 1 or kind != "dense"):
                return Fit(settled[0], exact=all(fit is None or fit.exact for fit in inherited))
        wrong: list[Recording] = []
        for recording in self._probes(kind):
            exact = self.fits_exactly(recording, kind)
            if exact:
                return exact
            if not any(map(recording.is_like, wrong)):
                wrong.append(recording)
        fits = [self._explained(recording, kind) for recording in wrong]
        return min(
            fits, key=lambda f: (not (f.cause and f.cause.is_declarable), f.distance), default=None
        )

    def _explained(self, recording: Recording, kind: str) -> Fit:
        rules = list(self._candidates(recording, kind))
        # A wrong formula is wrong on every path, and would hide that path's own variant.
        plain = None if kind == "dense" else self.fit("dense")
        if plain and plain.cause:
            for choice, rule in rules:
                if agrees(recording, plain.cause.change(rule, recording.trial), self._precision):
                    return Fit(choice, cause=plain.cause)
        for choice, rule in rules:
            causes = diagnose(recording, rule, self._precision, list(self._pinned))
            # So wide a bound lets wrong causes fit too.
            for cause in (
                _nearest_first(causes, recording, rule) if rule.narrowest_dtype() else causes
            ):
                return Fit(choice, cause=cause)
        return _nearest(recording, rules)

    def sketch(self, recording: Recording) -> Fit:
        """A quick fit of a plain update that is not exact. It looks only for known departures."""
        rules = list(self._candidates(recording, "dense"))
        first = replace(recording, before=recording.before[:1], after=recording.after[:1])
        for choice, rule in rules:
            for cause in itertools.chain(departures(rule, 1), departures(rule, 2)):
                departing = cause.change(rule, recording.trial)
                is_near = rule.narrowest_dtype() or distance(first, departing) < _FAR
                if is_near and agrees(recording, departing, self._precision):
                    return Fit(choice, cause=cause)
        return _nearest(recording, rules)

    def _candidates(self, recording: Recording, kind: str) -> Iterator[tuple[dict[str, Any], Rule]]:
        kinds = kinds_in(recording.trial.rule, recording.trial.shows)
        rule = self._apply(recording.trial.rule, list(itertools.takewhile(kind.__ne__, kinds)))
        for choice in candidates(rule, kind, self._settled(kind)):
            yield choice, replace(rule, **choice)

    def _settled(self, kind: str) -> dict[str, Any]:
        fits = filter(None, (parent.fit(kind) for parent in self._parents))
        return {**{name: v for fit in fits for name, v in fit.variants.items()}, **self._pinned}

    @property
    def are_only_nearest(self) -> bool:
        """Whether the plain update was found to be wrong, in a way that nothing explains."""
        if self._parents:
            return self._parents[0].are_only_nearest
        plain = self._fits.get("dense")
        return bool(plain and not plain.exact and not plain.cause)

    def rule_for(self, trial: Trial) -> Rule:
        """The rule that a trial is held to."""
        return self._apply(trial.rule, kinds_in(trial.rule, trial.shows))

    def _apply(self, rule: Rule, kinds: list[str]) -> Rule:
        found = {name: v for fit in map(self.fit, kinds) if fit for name, v in fit.variants.items()}
        return replace(rule, **{**found, **self._pinned})

    def causes_of(self, mismatch: Mismatch) -> list[str]:
        """What is known to be wrong with the port counts even where a case is too blunt to tell."""
        recording, rule, precision = mismatch.recording, mismatch.rule, mismatch.precision
        known = [fit.cause for fit in map(self.fit, recording.trial.shows) if fit and fit.cause]
        causes = [
            cause
            for cause in known
            if not contradicts(recording, cause.change(rule, recording.trial), precision)
        ]
        if not causes and steps_to_idle(recording.trial, rule) <= _MOST_STEPS_TO_IDLE:
            causes = list(diagnose(recording, rule, precision))
        return list(dict.fromkeys(cause.text for cause in causes))

    def describe(self) -> dict[str, Any]:
        """What has been found so far. Rare variants show only where the port has them."""
        specs = variants_of(self._rule)
        return {
            name: value
            for found in filter(None, self._fits.values())
            for name, value in found.variants.items()
            if value != specs[name].choices[0] or not specs[name].is_quiet
        }


def _nearest(recording: Recording, rules: Sequence[tuple[dict[str, Any], Rule]]) -> Fit:
    fits = (Fit(choice, distance=distance(recording, rule)) for choice, rule in rules)
    return min(fits, key=lambda fit: fit.distance)


def _nearest_first(causes: Iterable[Cause], recording: Recording, rule: Rule) -> Iterator[Cause]:
    return iter(sorted(causes, key=lambda x: distance(recording, x.change(rule, recording.trial))))


def probe_trial(inputs: Inputs, kind: str, most_axes: int = 3) -> Trial:
    if kind in ("sparse", "repeats"):
        return inputs.trial([(8, 2)], 12, row_patterns=["some", "most"])
    if kind == "dense":
        # Tall, wide, square, flat and deep, where the shape can matter.
        more = [] if is_elementwise(inputs.settings) else [(3, 5), (4, 4), (5,), (3, 2, 4)]
        shapes = [(8, 2), *(shape for shape in more if len(shape) <= most_axes)]
        # No two alike, or a port that mixes up such weights would have no variant at all.
        shapes = list(dict.fromkeys(shape_for(inputs.settings, shape) for shape in shapes))
        return inputs.trial(shapes, 12, row_patterns=["all"])
    trial = inputs.trial([(4, 2), (4, 2)], 9, row_patterns=["all"])
    return trial.with_gradients(lambda t, i, g: None if i == 1 and t in (2, 3) else g)
