"""A comparison as one self-contained HTML page. Needs the `html` extra."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from optconform.report.page import data_url, filled

from ..adapters.trainer import named
from .results import Comparison, RecipeComparison

_COLOURS = {"a": "#1f5fbf", "b": "#d9480f"}
_LEAST_GAP, _MOST_PLOTS = 1e-8, 8


def render(found: Comparison | RecipeComparison) -> str:
    if isinstance(found, Comparison):
        text, _, verdict = str(found).rpartition("\nVerdict: ")
        return filled(__file__, title=verdict, text=text, found=None)
    plots = {"rates": data_url(_rates(found)), "gaps": data_url(_gaps(found))}
    return filled(__file__, title=found.verdict, found=found, **plots)


def _rates(found: RecipeComparison) -> Figure:
    """Plot the learning rates, with one row for each set of weights that share theirs."""
    rates = found.rates
    alike: dict[int, list[int]] = collections.defaultdict(list)
    curves = [np.array([rates[side][x.stand_in] for side in _COLOURS]) for x in found.weights]
    for i, pair in enumerate(curves):
        same = (k for k in alike if np.allclose(curves[k], pair, 0, 1e-3 * abs(pair).max()))
        alike[next(same, i)].append(i)
    alike = dict(list(alike.items())[:_MOST_PLOTS])
    figure = Figure(figsize=(10, 2.6 * len(alike)), tight_layout=True)
    for weights, row in zip(alike.values(), figure.subplots(len(alike), 2, squeeze=False)):
        for axes, scale in zip(row, ("linear", "log")):
            for (side, colour), curve, line in zip(_COLOURS.items(), curves[weights[0]], "-:"):
                axes.plot(rates["steps"], curve, line, color=colour, lw=2, label=side.upper())
            axes.set(xscale=scale, xlabel="step", ylabel="effective learning rate")
        row[0].set_title(
            "every weight" if len(alike) == 1 else named([found.weights[i].kind for i in weights]),
            fontsize=9,
            loc="left",
        )
        row[0].legend(fontsize=8)
    return figure


def _gaps(found: RecipeComparison) -> Figure:
    figure = Figure(figsize=(10, 4.4), tight_layout=True)
    grid: Any = figure.subplots(2, _MOST_PLOTS // 2, sharex=True, sharey=True)
    run = [x for x in found.weights if x.kind == x.stand_in]
    shown = run if len(run) <= _MOST_PLOTS else sorted(run, key=lambda x: not x.first_step)
    for weight, axes in zip(shown, grid.flat):
        gaps = np.maximum(found.gaps["weights"][weight.kind], _LEAST_GAP)
        axes.axhspan(_LEAST_GAP, weight.tolerance, color="#cfe8d5")
        axes.plot(found.gaps["steps"], gaps, color="#b42318" if weight.first_step else "#4c9a62")
        axes.set_yscale("log")
        axes.set_title(weight.kind, fontsize=9)
        axes.locator_params("x", nbins=3)
    for axes in grid[-1]:
        axes.set_xlabel("step")
    for axes in grid[:, 0]:
        axes.set_ylabel("difference")
    return figure
