"""Search for the settings at which B takes A's steps. Only a run can accept one."""

from __future__ import annotations

import math
from typing import Any, Iterator, Mapping, Sequence

from optconform.analysis.errors import TargetError
from optconform.analysis.oracles import SAME, ByTwin
from optconform.analysis.trial import Recording

from .results import Figures, worst
from .runs import SIZES, trial_of
from .side import MovingEpsilon, Side, Values


class Goal:
    """A's steps on these kinds of weight, under gradients of each size."""

    def __init__(self, a: Side, settings: Values, kinds: Sequence[str]) -> None:
        self._kinds = kinds
        self._runs = {name: a.record(settings, trial_of(kinds, x)) for name, x in SIZES.items()}
        if not any(run.has_moved for run in self._runs.values()):
            raise TargetError(f"{a.call(settings)} never moves a weight")
        self._known: dict[Any, Figures] = {}

    def missed_by(self, side: Side, settings: Values, epsilon: MovingEpsilon = None) -> Figures:
        def figures(run: Recording) -> dict[str, float]:
            differences = ByTwin(lambda _: run).differences(
                side.record(settings, run.trial, epsilon)
            )
            return dict(zip(self._kinds, differences))

        key = side, side.call(settings), epsilon
        if key not in self._known:
            self._known[key] = {name: figures(run) for name, run in self._runs.items()}
        return self._known[key]


def nearest_settings(goal: Goal, b: Side, settings: Values) -> tuple[Values, float]:
    """Make the change that helps most, for as long as one does. The number is what is left."""

    def missed(tried: Values) -> float:
        try:
            return max(worst(goal.missed_by(b, tried)).values())
        except TargetError:
            return math.inf

    left = missed(settings)
    while left >= SAME:
        trials = [{**settings, **change} for change in _changes(b, {**b.defaults, **settings})]
        best, tried = min(((missed(each), i) for i, each in enumerate(trials)), default=(left, 0))
        if best > 0.9 * left:
            break
        settings, left = trials[tried], best
    return settings, left


def _changes(b: Side, now: Mapping[str, Any]) -> Iterator[Values]:
    """Each way in which a convention is known to be exchanged for another."""
    rate, decay, epsilon = (now.get(name) for name in ("learning_rate", "weight_decay", "epsilon"))
    changes: list[Values] = [
        {name: not value} for name, value in now.items() if isinstance(value, bool)
    ]
    if rate and decay:
        changes += [{"weight_decay": _tidy(decay * rate)}, {"weight_decay": _tidy(decay / rate)}]
    if epsilon:
        changes += [{"epsilon": _tidy(epsilon**2)}, {"epsilon": _tidy(math.sqrt(epsilon))}]
        changes += [{"eps_root": epsilon}, {"eps_root": 0.0}, {"eps_root": epsilon, "epsilon": 0.0}]
    # The arguments by which frameworks let their users choose a variant.
    changes += [{"initialscale": 1.0}, {"momentum_decay": 1.0}, {"min_dim_size_to_factor": 0}]
    changes += [{"adjustlrfn": "match_rms_adamw"}, {"consistentrms": 0.2}, {"rmsrate": None}]
    return (change for change in changes if all(map(b.argument_for, change)))


def _tidy(number: float) -> float:
    return float(f"{number:.12g}")
