"""The report as one self-contained HTML page. Needs the `html` extra."""

from __future__ import annotations

import base64
import collections
import io
import re
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import FAULT, NOT_JUDGED
from ..results import CaseResult, Deviation, Outcome
from ..verdicts import Verdict, Verdicts
from . import (
    advice,
    basis,
    classes_in,
    closing_lines,
    exchanging,
    extent,
    left_aside,
    packing,
    phrase,
    printable,
    tally,
    totals,
    unreached_lists,
    unverified,
)

_MARKS = {
    Outcome.FAILED: "✗",
    Outcome.ERROR: "?",
    Outcome.KNOWN_FAILURE: "k",
    Outcome.HAZARD: "!",
    Outcome.PASSED: "✓",
    Outcome.SKIPPED: "–",
}
_SHADES = {
    FAULT: "failed",
    NOT_JUDGED: "hazard",
    Verdict.FAILS.value: "failed",
    Verdict.KNOWN.value: "hazard",
    Verdict.CONFORMS.value: "passed",
    Verdict.CONSISTENT.value: "consistent",
}
_DTYPES = ("float32", "float64", "float16", "bfloat16")


def render(report: Verdicts) -> str:
    return filled(
        __file__,
        title=report.verdict.value,
        report=report,
        anchors={port.port.name: f"port-{i}" for i, port in enumerate(report.ports, 1)},
        marks=_MARKS,
        shades=_SHADES,
        grid=_grid,
        plot=_plot,
        advice=advice,
        basis=basis,
        classes_in=classes_in,
        closing_lines=closing_lines,
        exchanging=exchanging,
        extent=extent,
        left_aside=left_aside,
        packing=packing,
        phrase=phrase,
        tally=tally,
        totals=totals,
        unverified=unverified,
        unreached_lists=unreached_lists,
    )


def filled(module: str, **values: Any) -> str:
    """Fill in the template that lies beside this module's file."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda x: "\n".join(map(printable, x.split("\n"))) if type(x) is str else x,
    )
    environment.filters["spans"] = _with_code_spans
    template = environment.from_string(Path(module).with_suffix(".html").read_text("utf-8"))
    return template.render(**values)


def _with_code_spans(text: str) -> Markup:
    """Escape a text, and show what stands between backticks as code."""
    escaped = str(Markup.escape("\n".join(map(printable, text.split("\n")))))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _grid(cases: list[CaseResult]) -> dict[str, Any]:
    """Lay the cases out: rows are checks with their paths, and columns dtypes with their modes."""
    cells: dict[tuple[str, str], dict[tuple[str, str], list[Any]]] = collections.defaultdict(dict)
    for case in cases:
        cells[case.check, case.path.value].setdefault((case.dtype, case.mode), []).append(case)
    seen = dict.fromkeys(column for row in cells.values() for column in row)
    columns = sorted(seen, key=lambda column: _DTYPES.index(column[0]))
    return {
        "dtypes": collections.Counter(dtype for dtype, _ in columns),
        "columns": columns,
        "rows": {name: [_cell(row.get(c, [])) for c in columns] for name, row in cells.items()},
    }


def _cell(cases: list[CaseResult]) -> dict[str, Any] | None:
    if not cases:
        return None
    notes = [" ".join(filter(None, [f"{c.name}:", c.outcome.value, c.reason])) for c in cases]
    worst = min((case.outcome for case in cases), key=list(Outcome).index)
    return {"outcome": worst, "notes": "\n".join(notes)}


def _plot(deviation: Deviation) -> str:
    errors, bounds = np.array([deviation.errors, deviation.bounds], dtype=float)
    steps = deviation.first_step + np.arange(len(errors))
    positive = [x for x in (*errors, *bounds) if x > 0] or [1.0]
    floor = min(positive) / 10
    figure = Figure(figsize=(5.2, 2.5), tight_layout=True)
    axes = figure.subplots()
    axes.fill_between(steps, floor, np.maximum(bounds, floor), color="#cfe8d5", label="bound")
    # A band one step wide would not show.
    axes.plot(steps, np.maximum(bounds, floor), "_", color="#4c9a62")
    axes.plot(steps, np.maximum(errors, floor), "o-", color="#b42318", markersize=3, label="error")
    lost = steps[np.isnan(errors)]
    if lost.size:
        axes.plot(
            lost, np.full(lost.shape, 10 * max(positive)), "x", color="#b42318", label="not finite"
        )
    axes.set(yscale="log", xlabel="step", ylabel="distance from the reference")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="best", fontsize=8)
    return data_url(figure)


def data_url(figure: Figure) -> str:
    """Return a figure as the URL of an image, in which nothing can touch the page."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "optconform"}):
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
