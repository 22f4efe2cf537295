"""Compare two recipes."""

from __future__ import annotations

import contextlib
import tempfile
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from optconform.analysis.errors import TargetError
from optconform.analysis.model import PARTS, named

from .causes import Explanation
from .results import RecipeComparison, WeightSteps
from .resuming import Resuming
from .run import Run
from .source import Source
from .tape import RATE, Tape
from .traits import Traits
from .whole_run import POINTS, Differences, compare_steps, record_rates

_UNPLANNED_STEPS = 1000
# Noise that is this share of a step could hide any difference.
_BLUNT = 0.5
# Is told the share of the work that is done.
Progress = Callable[[float], None]


def compared(a: Source, b: Source, planned: int | None, progress: Progress) -> RecipeComparison:
    steps, done = planned or _UNPLANNED_STEPS, 0

    def tick(count: int) -> None:
        nonlocal done
        done += count
        progress(done / (2 * steps))

    with contextlib.ExitStack() as scopes, np.errstate(all="ignore"):
        tape = Tape(scopes.enter_context(tempfile.TemporaryFile()))
        runs = [Run("A", a, scopes), Run("B", b, scopes)]
        traits = [Traits(run, steps) for run in runs]
        # Large, so that epsilon does not count, and yet not clipped.
        size = min([1.0, *(x.clipping.largest_spared / 2 for x in traits if x.clipping)])
        for each in traits:
            each.measure(size)
        holds = not any(each.keeps_weights for each in traits)
        record_rates(list(zip(runs, traits)), size, holds, steps, tape, tick)
        resuming = [Resuming(runs[i], i, traits[i].tolerance, tape) for i in (0, 1)]
        found = compare_steps(resuming, traits, tape, tick)
        if not found.has_moved.any() and not any(found.lost_at):
            raise TargetError(f"neither recipe has moved a weight by step {steps:,}")
        explanation = Explanation(traits, size, tape, found)
        return RecipeComparison(
            str(a),
            str(b),
            [a.api.name, b.api.name],
            found.steps,
            sorted(explanation.causes, key=lambda cause: cause.first_step),
            [each.fault for each in resuming if each.fault],
            [stop for stop in resuming[0].stops if stop < found.steps],
            [*_doubts(found), *([] if planned else _unplanned(runs, tape))],
            explanation.notes,
            list(_weights(runs, found)),
            _rates(tape),
            {"steps": found.curve_steps.tolist(), "weights": _by_kind(found.curves)},
        )


def _doubts(found: Differences) -> Iterator[str]:
    if all(found.lost_at):
        yield f"at step {found.lost_at[0]:,} the weights of both are no longer finite"
    noisy = np.flatnonzero(found.tolerance >= _BLUNT)
    if noisy.size:
        yield f"the steps for {named(noisy.tolist())} are noisy enough to hide anything"


def _unplanned(runs: Sequence[Run], tape: Tape) -> Iterator[str]:
    halfway, last = tape.at([tape.steps // 2, tape.steps - 1], RATE)
    changes = [not np.allclose(x, y, 1e-3, 0) for x, y in zip(halfway, last)]
    letters = [run.letter for run, moves in zip(runs, changes) if moves or run.trainer.is_scheduled]
    if letters:
        yield (
            f"the rate of {' and '.join(letters)} can change as the run goes on; "
            "pass --steps with the length of the whole run"
        )


def _weights(runs: Sequence[Run], found: Differences) -> Iterator[WeightSteps]:
    for i, part in enumerate(PARTS):
        yield WeightSteps(
            part.kind,
            [run.trainer.names[i] for run in runs],
            int(found.first[i]) or None,
            int(found.count[i]),
            float(found.curves[:, i].max()),
            float(found.tolerance[i]),
            float(found.length_tolerance[i]),
            bool(found.has_moved[:, i].any()),
        )


def _rates(tape: Tape) -> dict[str, Any]:
    """A warm-up is short, so the early steps are sampled more densely."""
    spaced = [space(1, tape.steps, POINTS // 2) for space in (np.linspace, np.geomspace)]
    steps = np.unique(np.round(spaced).astype(int))
    a, b = np.stack([tape.at(step - 1, RATE) for step in steps], axis=1)
    return {"steps": steps.tolist(), "a": _by_kind(a), "b": _by_kind(b)}


def _by_kind(curves: np.ndarray) -> dict[str, list[float]]:
    return {part.kind: [float(f"{x:.6g}") for x in xs] for part, xs in zip(PARTS, curves.T)}
