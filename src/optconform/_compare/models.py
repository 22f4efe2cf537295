"""Choose the weights that recipes are run on: small ones for the whole run, and some large ones.

A user's model may be huge. Its recipes are built on its real names, types and shapes, and then
train one small stand-in for each set of weights that they treat alike.
"""

from __future__ import annotations

import collections
import contextlib
import re
from typing import Any, Iterator, Sequence

import numpy as np

from optconform.reference.precision import FORMATS

from ..adapters.api import Api
from ..adapters.trainer import Parts, RealWeight, built_in, named
from ..errors import TargetError
from ..numerics.noise import allowed_share
from ..trial import is_16_bit
from .results import Cause
from .source import Source, stand_ins
from .traits import RecipeRun, changing_gradients, steady_gradients

# Optimizers factor a matrix from this side on, and quantize from a quarter of its elements.
_LARGE_SIDE = 128
_SURVEY_STEPS, _LARGE_STEPS = 48, 16
# A smaller difference that shows only on large weights may be a schedule's rounding.
_LEAST_ON_LARGE = 0.005


class Model:
    """The built-in model or the user's, and how two recipes are run on it."""

    def __init__(self, sources: Sequence[Source], model: Any, steps: int) -> None:
        self._sources, self._steps = sources, min(steps, _LARGE_STEPS)
        self.apis: list[Api] = [source.find_api(model) for source in sources]
        self.real: dict[str, RealWeight] = {}
        self.small, self._large = built_in(), built_in(_LARGE_SIDE, _LARGE_SIDE)
        if model is not None:
            self._adopt(model, min(steps, _SURVEY_STEPS))

    def runs(self, parts: Parts, scopes: contextlib.ExitStack) -> list[RecipeRun]:
        return [RecipeRun(*each, parts, scopes) for each in zip("AB", self._sources, self.apis)]

    def _adopt(self, model: Any, steps: int) -> None:
        for source, api in zip(self._sources, self.apis):
            self.real = {x.name: x for x in api.trainer_class.weights_in(model)}
            if not self.real:
                raise TargetError(
                    f"{source.name} is a recipe for {api.name}, and the model, a "
                    f"{type(model).__name__}, has no weights of that. --model is for two "
                    "recipes of "
                    "one framework, and takes a torch.nn.Module, a built model of Keras 3, or a "
                    "tree of JAX arrays"
                )
        weights = list(self.real.values())
        every, alike = stand_ins(weights, model), collections.defaultdict(list)
        with contextlib.ExitStack() as scopes:
            sides = [
                (run.trainer.groups, _treatments(run, steps)) for run in self.runs(every, scopes)
            ]
        for i, weight in enumerate(weights):
            # Layers that differ only in their number are taken to stay alike later in the run.
            kind = re.sub(r"\d+", "", weight.name), weight.shape, weight.dtype
            alike[(kind, *((groups.get(weight.name), x[i]) for groups, x in sides))].append(weight)
        firsts = [members[0] for members in alike.values()]
        names = ([x.name for x in members] for members in alike.values())
        parts = (x._replace(stands_for=y) for x, y in zip(stand_ins(firsts, model), names))
        self.small, self._large = Parts(parts, model), stand_ins(firsts, model, _LARGE_SIDE)

    def differences_at_size(self, tolerance: np.ndarray, are_same: np.ndarray) -> Iterator[Cause]:
        """Yield a difference that large weights show, among those that `are_same` when small."""
        parts, is_larger = self._large, self._large.sizes > self.small.sizes
        if not (are_same & is_larger).any():
            return
        # Each element is as large as before, so that epsilon counts for no more.
        given = changing_gradients(parts, 0, self._steps) * np.sqrt(parts.size / self.small.size)
        with contextlib.ExitStack() as scopes:
            runs = self.runs(parts, scopes)
            a, b = (run.probe(given).bare for run in runs)
            gaps = np.nan_to_num(parts.apart(a, b), nan=1)
            differs = are_same & (np.median(gaps, axis=0) > np.maximum(tolerance, _LEAST_ON_LARGE))
            if differs.any():
                # Quantizing is noisy, and only a noise that both have is no difference.
                noises = [
                    allowed_share([x.bare for x in run.nudged(given)], parts.lengths)
                    for run in runs
                ]
                differs &= np.median(gaps, axis=0) > np.min(noises, axis=0)
        if differs.any():
            kinds, first = self.small.kinds(np.flatnonzero(differs)), differs.argmax()
            yield Cause(
                f"the steps for {named(kinds)} differ at a size of "
                f"{_spelled(parts[first].shape)}, and "
                "not when small, as they do if only one recipe factors or quantizes large "
                "weights' state",
                int((gaps[:, first] > _LEAST_ON_LARGE).argmax()) + 1,
                kinds,
            )

    def coverage(self) -> list[str]:
        """Say what was run at which size."""
        small, large = (
            _spelled(max((x.shape for x in parts), key=np.prod))
            for parts in (self.small, self._large)
        )
        sizes = f"of up to {small}, and the first {self._steps} steps also weights of up to {large}"
        if not self.real:
            return [
                f"The whole run had the built-in model's weights, {sizes}.",
                "Only that model's names and types were tried. To try yours, pass --model.",
            ]
        count = sum(int(np.prod(x.shape)) for x in self.real.values())
        return [
            f"Both were built on your model's {len(self.real):,} weights, with their real names, "
            f"types and shapes ({count:,} numbers).",
            f"Those fall into {len(self.small)} sets that both treat alike. The whole run had one "
            f"stand-in for each, {sizes}.",
        ]

    def share_lost(self, name: str, rate: float | None) -> float | None:
        """Return the share of a 16-bit weight's numbers that a step of this length leaves as they
        are.
        """
        weight = self.real.get(name)
        if not (rate and weight and is_16_bit(weight.dtype) and weight.sample.size):
            return None
        moved = (FORMATS[weight.dtype].round(weight.sample + x) for x in (rate, -rate))
        return float(np.mean([x == weight.sample for x in moved]))


def _treatments(run: RecipeRun, steps: int) -> list[bytes]:
    """Return for each weight a key that two share if their rates and decays are equal."""
    moves = run.probe(steady_gradients(run.parts, 1e-3, steps))
    figures = np.nan_to_num(
        [moves.pace, np.where(np.abs(moves.shrinkage) > 1e-14, moves.shrinkage, 0)]
    )
    mantissas, exponents = np.frexp(figures.astype(np.float32))
    return [
        x.tobytes() for x in np.moveaxis(np.ldexp(np.round(mantissas, 4) + 0, exponents), -1, 0)
    ]


def _spelled(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
