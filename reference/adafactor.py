"""Adafactor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

import numpy as np

from . import rule, settings
from .bound import Value, scalar_like
from .fields import hyperparameter, option, variant


@dataclass(frozen=True)
class Adafactor(rule.Rule):
    """Like RMSprop, but for a matrix it keeps only the means of v's rows and columns.

        β = 1 − t^(−c)
        R = β·R + (1 − β)·(the mean of g² + ε1 along each row), and C likewise for columns
        v = R·C / mean(R), or for a vector v = β·v + (1 − β)·(g² + ε1)
        u = g / √v
        x = x − min(lr, 1/√t) · max(ε2, RMS(x)) · u / max(1, RMS(u)/d)

    Attributes:
        decay_rate: c. A constructor whose default is negative is given −c.
        epsilon1, epsilon2, clip_threshold: ε1, ε2 and d.
        min_dim_size_to_factor: A tensor with a shorter factored axis is treated as a vector.
        epsilon_use: Keras and optax have ε1 "added", as above. PyTorch makes it a "floor" under
            √v and under mean(R).
        rate: PyTorch has it "capped" at 1/√t. optax takes it "plain".
        relative_step: Cap the learning rate at 1/√t in any case. Keras and fairseq do by default.
        relative_rate: What is capped then: the "given" rate in Keras, and in fairseq the 0.01 of
            the "paper".
        axes: Of more than two axes, PyTorch and Keras factor the "last" two, optax the "largest",
            and timm the "first" if they are longer than `min_dim_size_to_factor`, or else the last.
        decay_style: `weight_decay` shrinks x by lr·λ in PyTorch ("scaled"), and in Keras before
            RMS(x) is taken ("first"). It is by λ in optax ("unscaled"), and in fairseq by λ times
            all that multiplies u ("relative").

    Shazeer and Stern, "Adafactor: Adaptive Learning Rates with Sublinear Memory Cost",
    https://arxiv.org/abs/1804.04235
    """

    slots = ("rows", "columns", "v")
    elementwise = False
    # Otherwise fairseq's class and its copies ignore the rate.
    switches: ClassVar[Mapping[str, Any]] = {"relative_step": False}

    learning_rate: Value = settings.learning_rate(0.01)
    decay_rate: Value = hyperparameter(0.8, probes=(0.75, 0.5), aliases=["beta2_decay"])
    epsilon1: Value = hyperparameter(
        1e-30, probes=(0.0625, 1.5, 2.0**-10), aliases=["eps1", "eps", "epsilon"]
    )
    epsilon2: Value = hyperparameter(
        0.001, probes=(0.125, 2.0), aliases=["eps2", "eps_scale"], optional=True
    )
    clip_threshold: Value = hyperparameter(
        1.0, probes=(1.0, 1.25, 4.0), aliases=["d", "clipping_threshold"], optional=True
    )
    min_dim_size_to_factor: int = hyperparameter(0, probes=(1, 5), optional=True)
    weight_decay: Value = option(0.0, on=0.25)
    relative_step: bool = option(False, on=True)
    relative_rate: str = variant("given", "paper", needs="relative_step", is_quiet=True)
    epsilon_use: str = variant("added", "floor")
    rate: str = variant("capped", "plain")
    axes: str = variant("last", "largest", "first")
    scale: str = variant(
        "relative", departures={"absolute": "the step is not scaled by the size of the weights"}
    )
    decay_style: str = variant("scaled", "first", "unscaled", "relative", needs="weight_decay")

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        # The first step gives each its shape.
        return (np.zeros(()),) * 3

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        slots = self._second_moments(g, t, *slots)
        u = self._clipped(g, np.sqrt(self._floored(slots[-1], self.epsilon1 * self.epsilon1)))
        decayed = x - self.learning_rate * self.weight_decay * x
        size = self._step_size(decayed if self.decay_style == "first" else x, t)
        if self.decay_style in ("unscaled", "relative"):
            decayed = x - (size if self.decay_style == "relative" else 1) * self.weight_decay * x
        return (decayed - size * u, *slots)

    def _second_moments(
        self, g: Value, t: int, rows: Value, columns: Value, v: Value
    ) -> tuple[Value, ...]:
        beta = 1 - t**-self.decay_rate
        squares = g * g + self.epsilon1 if self.epsilon_use == "added" else g * g
        axes = self._factored_axes(np.shape(g))
        if not axes:
            return rows, columns, beta * v + (1 - beta) * squares
        rows = beta * rows + (1 - beta) * np.mean(squares, axes[1], keepdims=True)
        columns = beta * columns + (1 - beta) * np.mean(squares, axes[0], keepdims=True)
        return rows, columns, rows / self._normaliser(rows, axes[0]) * columns

    def _normaliser(self, rows: Value, axis: int) -> Value:
        return self._floored(np.mean(rows, axis, keepdims=True), self.epsilon1)

    def _factored_axes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        order = np.argsort(shape).tolist() if self.axes == "largest" else range(len(shape))
        pairs, shortest = [order[-2:]], self.min_dim_size_to_factor
        if self.axes == "first":
            pairs, shortest = [order[:2], *pairs], shortest + 1
        for pair in pairs:
            if len(pair) == 2 and all(shape[i] >= shortest for i in pair):
                return tuple(pair)
        return ()

    def _floored(self, v: Value, floor: Value) -> Value:
        return np.maximum(v, floor) if self.epsilon_use == "floor" else v

    def _clipped(self, g: Value, root: Value) -> Value:
        return g / root / self._excess(g, root)

    def _excess(self, g: Value, root: Value) -> Value:
        return np.maximum(1, _root_mean_square(g / root) / self.clip_threshold)

    def _step_size(self, x: Value, t: int) -> Value:
        is_own = self.relative_step and self.relative_rate == "paper"
        rate = scalar_like(x, 0.01) if is_own else self.learning_rate
        if self.rate == "capped" or self.relative_step:
            rate = np.minimum(rate, 1 / np.sqrt(scalar_like(x, t)))
        if self.scale == "absolute":
            return rate
        return rate * np.maximum(self.epsilon2, _root_mean_square(x))


def _root_mean_square(x: Value) -> Value:
    return np.sqrt(np.mean(x * x))
