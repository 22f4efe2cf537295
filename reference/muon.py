"""Muon."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

import numpy as np

from . import rule, settings
from .bound import Value, scalar_like
from .decay import weight_decay
from .fields import hyperparameter, variant
from .sampling import sampled

# Ports add 1e-7 or 1e-8 to the norm, or make it a floor, with m on either scale. All pass.
_EPSILON = 1e-7


@dataclass(frozen=True)
class Muon(rule.Rule):
    """Step along the momentum with its singular values brought close to 1. It takes only matrices.

        m = μ·m + (1 − μ)·g
        X = μ·m + (1 − μ)·g, over its Frobenius norm
        X = a·X + (b·XXᵀ + c·(XXᵀ)²)·X, five times, with a, b, c = 3.4445, −4.775, 2.0315
        x = x − lr · (√max(1, outputs/inputs) · X + λ·x)

    The iteration has a sampled bound, which is an estimate and no proof.

    Attributes:
        momentum: μ.
        nesterov: Without it, X starts from m alone.
        ns_steps: How many Newton-Schulz iterations there are.
        weight_decay: λ.
        iterates_in: PyTorch and the author's code iterate in "bfloat16". Keras and optax do so in
            the dtype of the "weights".
        scaling: PyTorch and optax scale by the "ratio" above. Keras matches AdamW's "rms", with
            0.2·√max(rows, columns).
        output_axis: A layer's outputs are a matrix's rows (0) in PyTorch, and its columns (1) in
            Keras and JAX. The suite takes this from the port's framework.
        nesterov_style: optax debiases the two terms of X as its NAdam does ("ahead").
        momentum_form: Keras keeps a "sum" in m, without the factor 1 − μ. That shows only once μ
            has changed.

    Jordan and others, "Muon: An optimizer for hidden layers in neural networks",
    https://kellerjordan.github.io/posts/muon/
    """

    slots = ("m",)
    elementwise = False
    rank = 2
    shortest_side = 4
    _coefficients: ClassVar[tuple[float, float, float]] = (3.4445, -4.775, 2.0315)
    # Some classes offer several polynomials, and have a later one as their default.
    switches: ClassVar[Mapping[str, Any]] = {"ns_coefficients": _coefficients}

    learning_rate: Value = settings.learning_rate(0.02)
    momentum: Value = hyperparameter(0.95, probes=(0.75, 0.5, 0.9375), aliases=["beta"], below=1)
    nesterov: bool = hyperparameter(True, probes=(True, False), optional=True)
    # Fewer iterations have a sharper bound.
    ns_steps: int = hyperparameter(5, probes=(5, 1, 2), aliases=["backend_steps"], optional=True)
    weight_decay: Value = weight_decay(0.0)
    iterates_in: str = variant("weights", "bfloat16")
    scaling: str = variant(
        "ratio",
        "rms",
        departures={
            "none": "the step is not scaled by the matrix's shape",
            "spectral": "the step is scaled by √(outputs/inputs) even where that is below 1",
        },
    )
    output_axis: int = variant(0, 1, is_quiet=True)
    nesterov_style: str = variant("plain", "ahead", is_quiet=True)
    momentum_form: str = variant("mean", "sum", shown_by=["changes"], is_quiet=True)

    def update(self, x: Value, g: Value, t: int, m: Value) -> tuple[Value, ...]:
        g = g if self.momentum_form == "sum" else (1 - self.momentum) * g
        m = self.momentum * m + g
        epsilon = scalar_like(x, _EPSILON, within=0.999 * _EPSILON)
        u = sampled(
            self._orthogonalised, self._ahead(g, m, t), epsilon, dtype=self.narrowest_dtype()
        )
        step = scalar_like(x, self._scale(np.shape(x))) * u + self.weight_decay * x
        return x - self.learning_rate * step, m

    def _ahead(self, g: Value, m: Value, t: int) -> Value:
        mu = self.momentum
        if not self.nesterov:
            return m
        if self.nesterov_style == "ahead":
            return mu / (1 - mu ** (t + 1)) * m + g / (1 - mu**t)
        return mu * m + g

    def _orthogonalised(self, x: Value, epsilon: Value) -> Value:
        a, b, c = self._coefficients
        # The result is the same either way, but XXᵀ is then the smaller square.
        is_tall = x.shape[0] > x.shape[1]
        x = (x.T if is_tall else x) / (np.linalg.norm(x) + epsilon)
        for _ in range(self.ns_steps):
            gram = x @ x.T
            x = a * x + (b * gram + c * (gram @ gram)) @ x
        return x.T if is_tall else x

    def _scale(self, shape: tuple[int, ...]) -> float:
        ratio = shape[self.output_axis] / shape[1 - self.output_axis]
        squares = {"ratio": max(1, ratio), "rms": 0.04 * max(shape), "spectral": ratio, "none": 1}
        return math.sqrt(squares[self.scaling])

    def narrowest_dtype(self) -> str | None:
        return None if self.iterates_in == "weights" else self.iterates_in
