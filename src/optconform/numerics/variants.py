"""Work out which published variant of its rule an optimizer implements."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import Variant, variants_of
from optconform.reference.precision import Precision

from ..trial import Recording, Trial
from .diagnosis import Cause, departures, diagnose
from .expected import PrecisionOf, distance, steps_to_idle
from .sameness import Mismatch, agrees, are_identical, contradicts


@dataclass(frozen=True)
class Fit:
    """The variants that fit a recording, or else the nearest and how the optimizer departs."""

    variants: Mapping[str, Any]
    exact: bool = False
    cause: Cause | None = None
    distance: float = 0.0


def _kinds_of(spec: Variant) -> tuple[str, ...]:
    """Return the kinds of input that show a variant, such as "sparse" or "dense at ..."."""
    return (f"{spec.shown_by[0]} at {spec.shown_at}",) if spec.shown_at else spec.shown_by


def shown_at(rule: Rule, kind: str) -> dict[str, Any] | None:
    """Return the settings at which to probe for this kind, or None if it cannot matter."""
    specs = [spec for spec in variants_of(rule).values() if kind in _kinds_of(spec)]
    if not any(spec.shown_at for spec in specs):
        return {}
    return next((dict(spec.shown_at) for spec in specs if spec.matters_in(rule)), None)


def kinds_in(rule: Rule, shows: Sequence[str]) -> list[str]:
    """Return the kinds of variant that such inputs depend on, in the order of identification."""
    own = [_kinds_of(spec)[0] for spec in variants_of(rule).values() if spec.shown_at]
    kinds = [kind for shown in shows for kind in (shown, *own) if kind.split()[0] == shown]
    return list(dict.fromkeys(kinds))


def candidates(rule: Rule, kind: str, pinned: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return every choice of the variants of one kind."""
    choices = {
        name: [pinned[name]] if name in pinned else spec.choices
        for name, spec in variants_of(rule).items()
        if kind in _kinds_of(spec) and (spec.shown_at or spec.matters_in(rule))
    }
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


class Variants:
    """A rule, and the variants of it that an optimizer has.

    Each kind of variant is fitted when first needed, so that a path that crashes spoils only its
    own cases. For "dense", "sparse" or "gaps", `probes` gives a recording from each mode that
    can make one. The `pinned` variants are enforced. The `parents` are the same optimizer with
    fewer options, whose variants hold here too.
    """

    def __init__(
        self,
        rule: Rule,
        probes: Callable[[str], Iterable[Recording]],
        pinned: Mapping[str, Any],
        precision: PrecisionOf = Precision.conforming,
        parents: Sequence[Variants] = (),
    ) -> None:
        self._parents, self._probes, self.precision = parents, probes, precision
        self.pinned = {name: x for name, x in pinned.items() if name in variants_of(rule)}
        self.rule = replace(rule, **self.pinned)
        self._fits: dict[str, Fit | None] = {}

    def fit(self, kind: str) -> Fit | None:
        """Return the best fit of one kind of variant, or None if no probe ran."""
        if kind not in self._fits:
            self._fits[kind] = self._best_fit(kind)
        return self._fits[kind]

    def fits_exactly(self, recording: Recording, kind: str) -> Fit | None:
        """Return the first choice of variants that the recording agrees with, if any."""
        rules = self._candidates(recording, kind)
        return next(
            (Fit(x, True) for x, rule in rules if agrees(recording, rule, self.precision)), None
        )

    def _best_fit(self, kind: str) -> Fit | None:
        """Fit one kind. An optimizer that is wrong in one mode may show its variant in another."""
        inherited = [parent.fit(kind) for parent in self._parents]
        settled = candidates(self.rule, kind, self._settled(kind))
        if inherited and len(settled) == 1 and (len(inherited) > 1 or kind != "dense"):
            return Fit(settled[0], exact=all(fit is None or fit.exact for fit in inherited))
        wrong: list[Recording] = []
        for recording in self._probes(kind):
            exact = self.fits_exactly(recording, kind)
            if exact:
                return exact
            if not any(are_identical(recording, other) for other in wrong):
                wrong.append(recording)
        fits = [self._explained(recording, kind) for recording in wrong]
        return min(
            fits, key=lambda f: (not (f.cause and f.cause.is_declarable), f.distance), default=None
        )

    def _explained(self, recording: Recording, kind: str) -> Fit:
        """Fit a recording that no variant agrees with: by a known mistake, or else the nearest."""
        rules = list(self._candidates(recording, kind))
        # A wrong formula is wrong on every path, and would hide that path's own variant.
        plain = None if kind == "dense" else self.fit("dense")
        if plain and plain.cause:
            for choice, rule in rules:
                if agrees(recording, plain.cause.change(rule, recording.trial), self.precision):
                    return Fit(choice, cause=plain.cause)
        for choice, rule in rules:
            causes = diagnose(recording, rule, self.precision, list(self.pinned))
            if rule.narrowest_dtype():
                # So loose a bound lets wrong causes fit too, so the nearest one comes first.
                causes = iter(
                    sorted(
                        causes, key=lambda x: distance(recording, x.change(rule, recording.trial))
                    )
                )
            for cause in causes:
                return Fit(choice, cause=cause)
        return _nearest(recording, rules)

    def sketch(self, recording: Recording) -> Fit:
        """Fit a wrong plain update quickly, looking only for known departures."""
        rules = list(self._candidates(recording, "dense"))
        first = replace(recording, before=recording.before[:1], after=recording.after[:1])
        for choice, rule in rules:
            for cause in itertools.chain(departures(rule, 1), departures(rule, 2)):
                departing = cause.change(rule, recording.trial)
                # A first step that is 5% off needs no bound to be ruled out.
                is_near = rule.narrowest_dtype() or distance(first, departing) < 0.05
                if is_near and agrees(recording, departing, self.precision):
                    return Fit(choice, cause=cause)
        return _nearest(recording, rules)

    def is_near(self, recording: Recording) -> bool:
        """Whether the first plain steps are roughly those of some variant. This needs no bound."""
        first = replace(recording, before=recording.before[:3], after=recording.after[:3])
        rules = (rule for _, rule in self._candidates(recording, "dense"))
        return any(rule.narrowest_dtype() or distance(first, rule) < 0.1 for rule in rules)

    def _candidates(self, recording: Recording, kind: str) -> Iterator[tuple[dict[str, Any], Rule]]:
        kinds = kinds_in(recording.trial.rule, recording.trial.shows)
        rule = self._apply(recording.trial.rule, list(itertools.takewhile(kind.__ne__, kinds)))
        for choice in candidates(rule, kind, self._settled(kind)):
            yield choice, replace(rule, **choice)

    def _settled(self, kind: str) -> dict[str, Any]:
        fits = filter(None, (parent.fit(kind) for parent in self._parents))
        return {**{name: v for fit in fits for name, v in fit.variants.items()}, **self.pinned}

    @property
    def are_only_nearest(self) -> bool:
        """Whether the plain update was found to be wrong, in a way that nothing explains."""
        if self._parents:
            return self._parents[0].are_only_nearest
        plain = self._fits.get("dense")
        return bool(plain and not plain.exact and not plain.cause)

    def rule_for(self, trial: Trial) -> Rule:
        """Return the rule, with the optimizer's variants, that a trial must match."""
        return self._apply(trial.rule, kinds_in(trial.rule, trial.shows))

    def _apply(self, rule: Rule, kinds: list[str]) -> Rule:
        found = {name: v for fit in map(self.fit, kinds) if fit for name, v in fit.variants.items()}
        return replace(rule, **{**found, **self.pinned})

    def causes_of(self, mismatch: Mismatch) -> list[str]:
        """Return the known mistakes that explain a mismatch, likeliest first.

        One that the probes have found counts wherever the recording does not contradict it.
        """
        recording, rule, precision = mismatch.recording, mismatch.rule, mismatch.precision
        known = [fit.cause for fit in map(self.fit, recording.trial.shows) if fit and fit.cause]
        causes = [
            cause
            for cause in known
            if not contradicts(recording, cause.change(rule, recording.trial), precision)
        ]
        # Each cause that is tried would have to take all of the idle steps again.
        if not causes and steps_to_idle(recording.trial, rule) <= 100:
            causes = list(diagnose(recording, rule, precision))
        return list(dict.fromkeys(cause.text for cause in causes))

    def describe(self) -> dict[str, Any]:
        """Return the variants that were fitted so far. Rare ones show only where it has them."""
        specs = variants_of(self.rule)
        return {
            name: value
            for found in filter(None, self._fits.values())
            for name, value in found.variants.items()
            if value != specs[name].choices[0] or not specs[name].is_quiet
        }


def _nearest(recording: Recording, rules: Sequence[tuple[dict[str, Any], Rule]]) -> Fit:
    fits = (Fit(choice, distance=distance(recording, rule)) for choice, rule in rules)
    return min(fits, key=lambda fit: fit.distance)
