"""Compare two recipes over the whole planned run: on a steady gradient, and on changing ones."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable, Iterator, Sequence, cast

import numpy as np

from ..adapters.trainer import STRETCH, Parts, named
from ..errors import TargetError
from ..numerics.sameness import TOO_LOOSE, weight_rounding
from .causes import Explanation
from .curves import SCHEDULE_ROUNDING, Curves
from .models import Model
from .results import Cause, RecipeComparison, Treatment, WeightSteps
from .runs import Moves, RecipeRun, changing_gradients
from .source import Source
from .traits import Traits

_UNPLANNED_STEPS = 1000
# How many figures stand for the whole run in a plot.
_POINTS = 400


def compared(
    a: Source, b: Source, planned: int | None, own_model: Any, progress: Callable[[float], None]
) -> RecipeComparison:
    steps = planned or _UNPLANNED_STEPS
    model = Model([a, b], own_model, steps)
    with contextlib.ExitStack() as scopes:
        parts, runs = model.small, model.runs(model.small, scopes)
        traits = [Traits(run, steps) for run in runs]
        # Large, so that epsilon does not count, and yet not clipped.
        size = min([1.0, *(x.clipping.largest_spared(parts) / 2 for x in traits if x.clipping)])
        for each in traits:
            each.measure(size)
        curves = _curves(runs, traits, size, steps, lambda done: progress(done / (4 * steps)))
        found = _Differences(runs, traits, curves, lambda done: progress(0.5 + done / (2 * steps)))
    if not found.has_moved.any() and not any(found.lost_at):
        raise TargetError(f"neither recipe has moved a weight by step {steps:,}")
    is_unsure = model.depend_on_size([x.held for x in traits], size, found.first > 0)
    explanation = Explanation(traits, size, curves, found, is_unsure)
    # Any other cause than a learning rate or a decay holds at every size.
    is_unsure &= [not any(x.kind in cause.weights for cause in explanation.causes) for x in parts]
    are_same = (found.first == 0) | (is_unsure & model.is_real_when_large)
    are_same &= found.has_moved.all(axis=0) & (not any(found.lost_at))
    at_size = list(model.differences_at_size(found.tolerance, are_same))
    # A warm-up is short, so the early steps are sampled more densely.
    sampled = np.unique(
        np.round([x(1, steps, _POINTS // 2) for x in (np.linspace, np.geomspace)]).astype(int)
    )
    weights = {
        kind: WeightSteps(
            kind,
            [kind if model.real else run.trainer.names[i] for run in runs],
            None if is_unsure[i] else int(found.first[i]) or None,
            int(found.count[i]),
            float(found.gaps[:, i].max()),
            float(found.tolerance[i]),
            float(found.length_tolerance[i]),
            bool(found.has_moved[:, i].any()),
            any(kind in cause.weights for cause in at_size),
            bool(is_unsure[i]),
            parts[i].kind,
            [
                Treatment(True, None, None, None)
                if is_unsure[i]
                else _treatment(model, kind, x, curves, side, i, found.has_moved[side, i])
                for side, x in enumerate(traits)
            ],
        )
        for i in range(len(parts))
        for kind in parts.kinds([i])
    }
    return RecipeComparison(
        str(a),
        str(b),
        [api.name for api in model.apis],
        found.steps,
        sorted([*explanation.causes, *at_size], key=lambda cause: cause.first_step),
        [fault for _, fault in sorted(found.resume_faults.items())],
        [stop for stop in found.stops if stop < found.steps],
        list(_doubts(found, runs, None if planned else curves, is_unsure)),
        explanation.notes,
        [weights[name] for name in model.real or weights],
        {
            "steps": sampled.tolist(),
            **{x: _by_kind(parts, rates[sampled - 1]) for x, rates in zip("ab", curves.rates)},
        },
        # Each point stands for the steps from this one on.
        {
            "steps": (1 - np.arange(len(found.gaps)) * -steps // len(found.gaps)).tolist(),
            "weights": _by_kind(parts, found.gaps),
        },
        bool(model.real),
        model.coverage(),
    )


def _treatment(
    model: Model, name: str, traits: Traits, curves: Curves, side: int, i: int, moves: bool
) -> Treatment:
    """Return one recipe's settings for one weight, as far as its steps show them."""
    peak, decay = (
        float(x[np.abs(x).argmax()]) for x in (curves.rates[side, :, i], curves.decays[side, :, i])
    )
    rate = float(f"{peak:.3g}") if moves and traits.has_rate[i] else None
    decays = traits.shrinks[i] or abs(decay) > curves.least_decay + SCHEDULE_ROUNDING * abs(peak)
    amount = traits.coupled_decays[i] if traits.is_coupled[i] else rate and decay / peak
    return Treatment(
        bool(moves),
        rate,
        (amount and float(f"{amount:.3g}")) if decays else 0.0,
        # Only a step that is as long as the learning rate, as Adam's is, can be told from that.
        model.share_lost(name, None if traits.is_linear[i] else rate),
    )


def _stretches(steps: int, stops: Sequence[int] = ()) -> Iterator[tuple[int, int]]:
    """Yield the number of steps before each stretch, and its length. One begins at each stop."""
    for start, end in zip([0, *stops], [*stops, steps]):
        for first in range(start, end, STRETCH):
            yield first, min(STRETCH, end - first)


def _curves(
    runs: Sequence[RecipeRun],
    traits: Sequence[Traits],
    size: float,
    steps: int,
    tick: Callable[[int], None],
) -> Curves:
    """Measure each step's effective learning rate and decay, on a steady gradient."""
    holds, rounding, factor_rounding = not any(each.keeps_weights for each in traits), 0.0, 0.0
    rates, decays = np.zeros((2, 2, steps, len(runs[0].parts)))
    for side, run in enumerate(runs):
        for first, moves in zip(itertools.count(0, STRETCH), run.steadily(size, steps, holds)):
            own = slice(first, first + STRETCH)
            rates[side, own], decays[side, own] = np.nan_to_num(
                [moves.pace, moves.shrinkage], posinf=0, neginf=0
            )
            rounding = max(rounding, weight_rounding(moves.after) if moves.steps.any() else 0)
            factor_rounding = max(factor_rounding, moves.factor_rounding)
            tick(side * steps + first)
        rates[side] = traits[side].rates_behind(rates[side])
    return Curves(rates, decays, max(8 * rounding, factor_rounding), factor_rounding)


class _Differences:
    """Runs both recipes on changing gradients, and notes how the steps of each weight differ.

    At each of the `stops`, each recipe is also resumed from a checkpoint, and compared with itself.
    """

    def __init__(
        self,
        runs: Sequence[RecipeRun],
        traits: Sequence[Traits],
        curves: Curves,
        tick: Callable[[int], None],
    ) -> None:
        parts = runs[0].parts
        self._curves, planned, self.steps = curves, curves.rates.shape[1], 0
        self._least_peaks = np.array([np.abs(side).max(axis=0) for side in curves.rates]).min(
            axis=0
        )
        self.tolerance = np.maximum(*(each.tolerance for each in traits))
        self.length_tolerance = np.maximum(*(each.length_tolerance for each in traits))
        # The first step that differs, counted from 1 and 0 where there is none, and how many do.
        self.first, self.count = np.zeros((2, len(parts)), int)
        self.gaps = np.zeros((min(_POINTS, planned), len(parts)))
        self.has_moved = np.zeros((2, len(parts)), bool)
        # For each side, the first step that left a weight infinite or NaN.
        self.lost_at, self.resume_faults = [0, 0], cast("dict[int, Cause]", {})
        # Within any warm-up, within a usual one, halfway, and after the usual drops of the learning
        # rate.
        early = min(7, planned // 2)
        self.stops = (
            [
                early,
                *(x for x in (planned // 100, planned // 2, planned * 19 // 20) if x >= early + 20),
            ]
            if early
            else []
        )
        for run in runs:
            run.restart()
        for first, count in _stretches(planned, self.stops):
            given = changing_gradients(parts, first, count)
            moves = [
                self._advanced(run, side, traits[side].tolerance, given)
                for side, run in enumerate(runs)
            ]
            is_finite = np.array([np.isfinite(each.after).all(axis=1) for each in moves])
            finite = int(np.logical_and.accumulate(is_finite.all(axis=0)).sum())
            if finite:
                self._add(
                    [Moves(x.before[:finite], x.after[:finite], parts) for x in moves], planned
                )
            if finite < count:
                self.lost_at = [0 if side[finite] else first + finite + 1 for side in is_finite]
                break
            tick(first + count)

    def _add(self, moves: Sequence[Moves], planned: int) -> None:
        curves, steps = self._curves, self.steps + np.arange(len(moves[0].after))
        rates, decay = curves.rates[:, steps], np.abs(curves.decays[:, steps]).max(axis=0)
        # The learning rates may differ by what a schedule in float32 cannot do better.
        gaps = np.abs(rates[0] - rates[1])
        is_rounding = (gaps > 0) & (gaps <= SCHEDULE_ROUNDING * self._least_peaks)
        shares = _shares_apart(moves[0], moves[1], decay, curves.factor_rounding)
        shares = np.maximum(shares - np.where(is_rounding, gaps / np.abs(rates).max(axis=0), 0), 0)
        a, b = (each.parts.lengths(each.steps) for each in moves)
        differs = (shares > self.tolerance) | (
            np.minimum(shares, np.abs(a - b) / np.maximum(a, b)) > self.length_tolerance
        )
        is_new = (self.first == 0) & differs.any(axis=0)
        self.first[is_new] = steps[differs.argmax(axis=0)][is_new] + 1
        self.count += differs.sum(axis=0)
        np.maximum.at(self.gaps, steps * len(self.gaps) // planned, shares)
        self.has_moved |= [a.any(axis=0), b.any(axis=0)]
        self.steps += len(shares)

    def _advanced(
        self, run: RecipeRun, side: int, tolerance: np.ndarray, gradients: np.ndarray
    ) -> Moves:
        """Return the unbroken run's next steps. At a stop, compare a resumed run with them."""
        done = self.steps
        if done not in self.stops or side in self.resume_faults:
            return run.advance(gradients)
        try:
            resumed = run.resumed(gradients)
        except TargetError as error:
            self.resume_faults[side] = Cause(
                f"{run.letter} cannot be resumed: {error.reason}",
                done + 1,
                run.parts.kinds(range(len(run.parts))),
            )
            return run.advance(gradients)
        unbroken = run.advance(gradients)
        decay = np.abs(self._curves.decays[side, done : done + len(gradients)])
        differs = (_shares_apart(resumed, unbroken, decay) > tolerance) & np.isfinite(
            unbroken.after
        ).all(axis=1, keepdims=True)
        if differs.any():
            weights = np.flatnonzero(differs.any(axis=0))
            sentence = _after_a_resume(
                run.letter,
                done,
                resumed,
                unbroken,
                self._curves.rates[side, :, weights[0]],
                weights[0],
            )
            self.resume_faults[side] = Cause(
                sentence, done + 1 + int(differs.any(axis=1).argmax()), run.parts.kinds(weights)
            )
        return unbroken


def _after_a_resume(
    letter: str, done: int, resumed: Moves, unbroken: Moves, rates: np.ndarray, weight: int
) -> str:
    """Say how a resumed run departs, which is often that its schedule starts again."""
    ours, theirs = resumed.steps[:20], unbroken.steps[:20]
    due, first = rates[done : done + len(ours)], rates[: len(ours)]
    sums = resumed.parts.sums
    taken = due * (sums(ours * theirs) / sums(theirs * theirs))[:, weight]
    # The first step may still have the learning rate that was saved with the optimizer.
    starts_again = len(taken) > 2 and any(
        np.allclose(taken[1:], x, 0.01, 0) for x in (first[1:], first[:-1])
    )
    when = f"when it is resumed after step {done:,}"
    if not starts_again or np.allclose(taken, due, 1e-3, 0):
        return f"{letter} takes other steps than its unbroken run {when}"
    return f"{letter}'s {'warm-up' if first[-1] > first[0] else 'schedule'} starts again {when}"


def _shares_apart(a: Moves, b: Moves, decay: np.ndarray, slack: float = 0) -> np.ndarray:
    """Return the relative difference of two runs' steps, by step and weight.

    Their rounding does not count, nor does a share `slack` of each weight.
    """
    parts = a.parts
    rounding = sum((2 * weight_rounding(x.after) + slack / 2) * np.abs(x.after) for x in (a, b))
    gaps = np.abs(a.steps - b.steps) - rounding
    # Weights that an earlier step has set apart also decay apart, which is no new difference.
    gaps = np.maximum(gaps - 2 * parts.spread(decay) * np.abs(a.before - b.before), 0)
    # Now and then, rounding decides the sign of one element's step.
    worst = parts.spread(np.maximum.reduceat(gaps, parts.offsets, axis=1))
    is_worst = gaps == worst
    is_alone = parts.spread(np.add.reduceat(is_worst, parts.offsets, axis=1, dtype=int)) == 1
    gaps = np.where(is_worst & is_alone, 0, gaps)
    longer = np.maximum(parts.lengths(a.steps), parts.lengths(b.steps))
    return np.nan_to_num(np.where(longer == 0, 0, parts.lengths(gaps) / longer), nan=1, posinf=1)


def _doubts(
    found: _Differences, runs: Sequence[RecipeRun], unplanned: Curves | None, is_unsure: np.ndarray
) -> Iterator[str]:
    """Yield each reason why these runs cannot give an all-clear."""
    if all(found.lost_at):
        yield f"at step {found.lost_at[0]:,} the weights of both are no longer finite"
    if is_unsure.any():
        these = named(runs[0].parts.kinds(np.flatnonzero(is_unsure)))
        yield (
            f"the learning rates or decays for {these} depend on their size, so stand-ins cannot "
            "show them"
        )
    noisy = np.flatnonzero(found.tolerance >= TOO_LOOSE)
    if noisy.size:
        yield f"the steps for {named(runs[0].parts.kinds(noisy))} are noisy enough to hide anything"
    sides = zip(runs, unplanned.rates if unplanned else ())
    letters = [
        run.letter
        for run, x in sides
        if run.trainer.is_scheduled or not np.allclose(x[len(x) // 2], x[-1], 1e-3, 0)
    ]
    if letters:
        yield (
            f"the learning rate of {' and '.join(letters)} can change as the run goes on; "
            "pass --steps with the length of the whole run"
        )


def _by_kind(parts: Parts, curves: np.ndarray) -> dict[str, list[float]]:
    return {part.kind: [float(f"{x:.6g}") for x in xs] for part, xs in zip(parts, curves.T)}
