"""Work out, once, which published variant of its rule a port implements."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Mapping

from optconform.reference import Rule
from optconform.reference.fields import variants_of

from .comparison import agrees, distance
from .diagnosis import diagnose
from .inputs import Inputs
from .trial import Recording, Trial


@dataclass(frozen=True)
class Fit:
    """The variants that fit a recording, or else the nearest and how the port departs."""

    variants: Mapping[str, Any]
    exact: bool = False
    cause: str | None = None
    distance: float = 0.0


def candidates(rule: Rule, kind: str, pinned: Mapping[str, Any]) -> list[dict[str, Any]]:
    choices = {
        name: [pinned[name]] if name in pinned else spec.choices
        for name, spec in variants_of(rule).items()
        if kind in spec.shown_by
    }
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def fit(recording: Recording, rule: Rule, kind: str, pinned: Mapping[str, Any]) -> Fit:
    """Try each variant that inputs of this `kind` show: as it is, then with each common fault."""
    rules = [(choice, replace(rule, **choice)) for choice in candidates(rule, kind, pinned)]
    for choice, candidate in rules:
        if agrees(recording, candidate):
            return Fit(choice, exact=True)
    for choice, candidate in rules:
        for cause in diagnose(recording, candidate, other_variants=list(pinned)):
            return Fit(choice, cause=cause)
    nearest = (Fit(choice, distance=distance(recording, candidate)) for choice, candidate in rules)
    return min(nearest, key=lambda found: found.distance)


class Variants:
    """Fits each kind of variant when first asked, so that a broken path spoils only its own cases.

    `probe` gives a recording for "dense", "sparse" or "gaps", or None if there can be none.
    """

    def __init__(self, probe: Callable[[str], Recording | None], pinned: Mapping[str, Any]) -> None:
        self.probe = functools.lru_cache(maxsize=None)(probe)
        self._pinned = pinned
        self.fits: dict[str, Fit | None] = {}

    def fit(self, kind: str) -> Fit | None:
        if kind not in self.fits:
            recording, found = self.probe(kind), None
            if recording:
                earlier = [shown for shown in recording.trial.shows if shown != kind]
                rule = self._apply(recording.trial.rule, [] if kind == "dense" else earlier)
                found = fit(recording, rule, kind, self._pinned)
            self.fits[kind] = found
        return self.fits[kind]

    @property
    def are_only_nearest(self) -> bool:
        """Whether the plain update was found to be wrong under every variant."""
        plain = self.fits.get("dense")
        return bool(plain and not plain.exact)

    def rule_for(self, trial: Trial) -> Rule:
        """The rule that a trial is held to."""
        return self._apply(trial.rule, trial.shows)

    def _apply(self, rule: Rule, kinds: list[str]) -> Rule:
        for found in filter(None, map(self.fit, kinds)):
            rule = replace(rule, **found.variants)
        return replace(rule, **self._pinned)

    def describe(self, rule: Rule) -> dict[str, Any]:
        """What has been found so far. Conventions for gaps are named only if unusual."""
        specs = variants_of(rule)
        return {
            name: value
            for found in filter(None, self.fits.values())
            for name, value in found.variants.items()
            if "gaps" not in specs[name].shown_by or value != specs[name].choices[0]
        }


def probe_trial(inputs: Inputs, kind: str) -> Trial:
    if kind == "sparse":
        return inputs.trial([(8, 2)], 12, row_patterns=["some", "most"])
    if kind == "dense":
        return inputs.trial([(8, 2)], 12, row_patterns=["all"])
    trial = inputs.trial([(4, 2), (4, 2)], 9, row_patterns=["all"])
    return trial.with_gradients(lambda t, i, g: None if i == 1 and t in (2, 3) else g)
