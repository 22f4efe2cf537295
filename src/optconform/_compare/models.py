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
from .runs import Moves, RecipeRun, changing_gradients, steady_gradients
from .source import Source, stand_ins

# Optimizers factor a matrix from this side on, and quantize from a quarter of its elements.
_LARGE_SIDE = 128
_LARGE_STEPS = 16
# The most numbers in the large stand-ins, unless even the least side gives more.
_MOST_NUMBERS = 600_000
# All of a model's weights take so many steps between them, and at least so many each.
_SURVEY_STEPS, _LEAST_SURVEY = 200_000, 48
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
            self._adopt(model, steps)

    def runs(self, parts: Parts, scopes: contextlib.ExitStack) -> list[RecipeRun]:
        return [RecipeRun(*each, parts, scopes) for each in zip("AB", self._sources, self.apis)]

    def _adopt(self, model: Any, steps: int) -> None:
        for source, api in zip(self._sources, self.apis):
            self.real = {x.name: x for x in api.trainer_class.weights_in(model)}
            if not self.real:
                raise TargetError(
                    f"{source.name} is a recipe for {api.name}, and the model, a "
                    f"{type(model).__name__}, has no weights of that. --model is for two "
                    "recipes of one framework, and takes a torch.nn.Module, a built model of "
                    "Keras 3, or a tree of JAX arrays"
                )
        weights = list(self.real.values())
        self._surveyed = steps = min(steps, max(_SURVEY_STEPS // len(weights), _LEAST_SURVEY))
        every, alike = stand_ins(weights, model), collections.defaultdict(list)
        with contextlib.ExitStack() as scopes:
            seen = [
                (run.trainer.groups, _treatments(run, steps)) for run in self.runs(every, scopes)
            ]
        for i, weight in enumerate(weights):
            # Only layers that differ in no more than their number are taken to stay alike.
            kind = re.sub(r"\d+", "", weight.name), weight.shape, weight.dtype
            alike[(kind, *((groups.get(weight.name), x[i]) for groups, x in seen))].append(weight)
        firsts = [members[0] for members in alike.values()]
        names = ([x.name for x in members] for members in alike.values())
        parts = (x._replace(stands_for=y) for x, y in zip(stand_ins(firsts, model), names))
        sides = (
            side
            for side in (4096, 1024, 512, 256)
            if sum(np.minimum(x.shape[:2], side).prod() for x in firsts) < _MOST_NUMBERS
        )
        self.small, self._large = (
            Parts(parts, model),
            stand_ins(firsts, model, next(sides, _LARGE_SIDE)),
        )

    def depend_on_size(
        self, small: Sequence[Moves], size: float, differs: np.ndarray
    ) -> np.ndarray:
        """Return which of the weights that differ have other ratios of rates or decays when large.

        `small` has each side's steps on a steady gradient of this `size`. Muon's rate depends on a
        weight's shape, and so can a mask, so for these the stand-in says nothing.
        """
        differs = differs & (self._large.sizes > self.small.sizes) & bool(self.real)
        if not differs.any():
            return np.asarray(differs)
        given = steady_gradients(
            self._large, size * np.sqrt(self.small.size / self._large.size), self._steps
        )
        with contextlib.ExitStack() as scopes:
            large = [run.probe(given) for run in self.runs(self._large, scopes)]
        sums = np.abs(
            [
                [[y[: self._steps].sum(0) for y in (x.pace, x.shrinkage)] for x in runs]
                for runs in (small, large)
            ]
        )
        sums = np.where(sums > 1e-13, sums, 0)
        shares = np.nan_to_num(sums[:, 0] / sums.sum(axis=1), nan=0.5)
        return np.asarray(differs & (np.abs(shares[0] - shares[1]) > 0.02).any(axis=0))

    @property
    def is_real_when_large(self) -> np.ndarray:
        return np.array(
            [x.kind in self.real and x.shape == self.real[x.kind].shape for x in self._large]
        )

    def differences_at_size(self, tolerance: np.ndarray, are_same: np.ndarray) -> Iterator[Cause]:
        """Yield a difference that large weights show, among those that `are_same` when small."""
        parts, is_larger = self._large, self._large.sizes > self.small.sizes
        if not (are_same & is_larger).any():
            return
        # Each element is as large as before, so that epsilon counts for no more.
        given = changing_gradients(parts, 0, self._steps) * np.sqrt(parts.size / self.small.size)
        with contextlib.ExitStack() as scopes:
            runs = self.runs(parts, scopes)
            a, b = (run.probe(given).steps for run in runs)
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
                f"{_spelled(parts[first].shape)}, for a "
                "reason that small weights do not show: factored or 8-bit state, or a learning "
                "rate by shape",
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
            f"A stand-in for each took {self._surveyed:,} steps, and those that both "
            "recipes treated "
            f"alike then shared one. The whole run had {len(self.small)} such weights, {sizes}.",
        ]

    def share_lost(self, name: str, rate: float | None) -> float | None:
        """Return the share of a 16-bit weight's numbers that such a step cannot change."""
        weight = self.real.get(name)
        if not (rate and weight and is_16_bit(weight.dtype) and weight.sample.size):
            return None
        moved = (FORMATS[weight.dtype].round(weight.sample + x) for x in (rate, -rate))
        return float(np.mean([x == weight.sample for x in moved]))


def _treatments(run: RecipeRun, steps: int) -> list[tuple[int, ...]]:
    """Return for each weight a key that two share if their rates and decays are equal."""
    stretches = []
    for moves in run.steadily(1e-3, steps, holds=True):
        decays = np.where(np.abs(moves.shrinkage) > 1e-14, moves.shrinkage, 0)
        mantissas, exponents = np.frexp(np.nan_to_num([moves.pace, decays]).astype(np.float32))
        rounded = np.ldexp(np.round(mantissas, 4) + 0, exponents)
        stretches.append([hash(x.tobytes()) for x in np.moveaxis(rounded, -1, 0)])
    return list(zip(*stretches))


def _spelled(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
