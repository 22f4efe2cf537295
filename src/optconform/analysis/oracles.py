"""Say whether a recording is right, without knowing how it was made: by a rule, or by a twin."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference import Rule
from optconform.reference.precision import Precision

from . import comparison
from .claim import Claim
from .comparison import Mismatch, PrecisionOf, require_agreement
from .errors import BlindCase
from .noise import Play, noise_in, scalar_rounding_in, strides_for
from .sameness import kind_of, require_close, require_equal, typical_moves
from .trial import Recording, Trial
from .variants import candidates

# Steps that differ by less are the same. Rounding a beta to float32 changes one by a tenth of it.
SAME = 1e-4
# Rounding decides a sign or a threshold about once in so many steps of single elements.
_ONE_IN = 500_000


class ByRule:
    """Holds each step to the claimed formula, within its derived bound."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim

    def require(self, recording: Recording, **variants: Any) -> Mismatch | None:
        """`variants` override the claim's. Returns the error if it is only float32's rounding."""
        rule = replace(self.rule_for(recording.trial), **variants)
        try:
            require_agreement(recording, rule, self._precision(Precision.conforming))
        except Mismatch as mismatch:
            if mismatch.at.dtype != "float64":
                raise
            # That rounding would hide a fault's cause.
            with contextlib.suppress(BlindCase):
                require_agreement(recording, rule, self._precision(Precision.narrowed))
            fits = filter(None, map(self.claim.variants.fit, recording.trial.shows))
            if not all(fit.exact for fit in fits):
                raise
            return mismatch
        return None

    def require_careful(self, recording: Recording, as_dtype: str | None = None) -> None:
        """Within the tighter bound of a port without hazards, in its dtype or another."""
        careful = self._precision(lambda dtype: Precision.careful(as_dtype or dtype))
        require_agreement(recording, self.rule_for(recording.trial), careful)

    def require_roughly(self, recording: Recording, dtype: str, **variants: Any) -> None:
        """Within the looser bound of a narrower dtype."""
        narrow = Precision.conforming(dtype)
        loose = replace(narrow, hides_weight=True, gradients=narrow.weight)
        with contextlib.suppress(BlindCase):
            rule = replace(self.rule_for(recording.trial), **variants)
            require_agreement(recording, rule, lambda _: loose)

    def require_direction(self, recording: Recording) -> None:
        comparison.require_direction(recording, self.rule_for(recording.trial))

    def agrees(self, recording: Recording, is_careful: bool = False) -> bool:
        allowed = Precision.careful if is_careful else Precision.conforming
        return comparison.agrees(
            recording, self.rule_for(recording.trial), self._precision(allowed)
        )

    @property
    def open_variants(self) -> list[dict[str, Any]]:
        """Each choice of the variants that no plain step tells apart."""
        return candidates(self.claim.rule, "changes", self.claim.pinned)

    @property
    def possible_variants(self) -> list[dict[str, Any]]:
        """The fitted ones, and then every choice if those are only the nearest."""
        self.claim.variants.fit("dense")
        is_open = self.claim.variants.are_only_nearest
        return [{}, *(candidates(self.claim.rule, "dense", self.claim.pinned) if is_open else ())]

    def exact_moves(self, trial: Trial) -> np.ndarray:
        """Each step of the first weight, as the rule alone takes them from its start."""
        rule, path = self.rule_for(trial), [trial.weights[0].start]
        state = rule.init(path[0])
        for gradients in trial.steps:
            start = np.where(trial.weights[0].zeroed, 0, path[-1])
            end, state = rule.in_step(gradients, []).step(start, gradients[0], state)
            path.append(path[-1] + (end - start))
        return np.diff(path, axis=0)

    def rule_for(self, trial: Trial) -> Rule:
        return self.claim.variants.rule_for(trial)

    def _precision(self, allowed: PrecisionOf) -> PrecisionOf:
        return functools.lru_cache(None)(functools.partial(self.claim.precision, allowed=allowed))


class ByTwin:
    """Holds the steps to those of a twin: the same port run in another way, or another port.

    `twin` plays a trial. If it `is_exact`, both do the same arithmetic. Otherwise they may differ
    by the twin's rounding noise, and by that of `itself`, where that runs other code. On
    shards or on another device, it also `reorders` its sums. `usual_noise` gives the share of
    a step that either side is known to lose to rounding, by the kind of weight.
    """

    def __init__(
        self,
        twin: Play,
        is_exact: bool = False,
        itself: Play | None = None,
        reorders: bool = False,
        usual_noise: Callable[[], Mapping[str, float]] = dict,
    ) -> None:
        self._usual_noise = usual_noise
        self._twin, self._is_exact, self._itself, self._reorders = twin, is_exact, itself, reorders

    def require(self, recording: Recording, variables: Sequence[int] | None = None) -> None:
        trial = recording.trial
        variables = range(len(trial.weights)) if variables is None else variables
        twin = self._twin(trial)
        if self._is_exact:
            return require_equal(recording, twin, variables)

        def noises() -> Iterator[list[np.ndarray]]:
            middles = {self._twin: twin}
            strides = strides_for(trial, self._reorders)
            measures: list[Any] = [functools.partial(noise_in, stride=x) for x in strides]
            if self._itself:
                # The same code would round its constants alike.
                measures.append(scalar_rounding_in)
            for measure in measures:
                for play in filter(None, [self._twin, self._itself]):
                    # A side that cannot take the changed inputs adds no allowance.
                    with contextlib.suppress(BlindCase):
                        middles[play] = middles.get(play) or play(trial)
                        yield measure(play, trial, middles[play])
            shares, weights = self._usual_noise(), enumerate(trial.weights)
            yield [shares.get(kind_of(x.shape), 0) * typical_moves(twin, i) for i, x in weights]

        require_close(recording, twin, variables, noises)

    def differences(self, recording: Recording) -> list[float]:
        """For each weight, the length of the difference over that of the longer steps."""
        twin = self._twin(recording.trial)
        return [_difference(recording, twin, i) for i in range(len(recording.trial.weights))]


def _steps(recording: Recording, weight: int) -> tuple[np.ndarray, np.ndarray]:
    """Each move of one weight, and how much of it may be the rounding of the weight itself."""
    before, after = (
        np.array([x[weight] for x in xs]) for xs in (recording.before, recording.after)
    )
    # A port may take float64 weights, and still round them to float32.
    with np.errstate(all="ignore"):
        dtype = np.float32 if np.array_equal(after, after.astype(np.float32)) else np.float64
        return after - before, np.finfo(dtype).eps * np.abs(after)


def _difference(first: Recording, second: Recording, weight: int) -> float:
    """Undefined steps count as 100%."""
    (a, a_rounding), (b, b_rounding) = _steps(first, weight), _steps(second, weight)
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return 1.0
    apart = np.maximum(np.abs(a - b) - a_rounding - b_rounding, 0).ravel()
    kept = apart.size - apart.size // _ONE_IN
    longer = max(np.linalg.norm(a), np.linalg.norm(b))
    return float(np.linalg.norm(np.partition(apart, kept - 1)[:kept]) / (longer or 1))
