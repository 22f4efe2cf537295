"""Read a vector file with a port's outputs, as recordings. Nothing else in it is trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from optconform.analysis.trial import Path, Recording, Trial
from optconform.ports.registry import RULES
from optconform.reference import Rule, SparseGradient
from optconform.reference.precision import FORMATS, Format

from . import digits
from .cases import FORMAT, VERSION, cases_for
from .inputs import numbers_of, trial_for
from .parsing import Node, load

_CHANGED = "this is not the input that `optconform vectors` wrote; add `output` and change nothing"


@dataclass(frozen=True)
class VectorFile:
    file: str
    rule: type[Rule]
    dtype: str
    seed: int
    # None for a case that the port declines.
    cases: dict[str, Recording | None]
    # Each case's outputs, before they were rounded to the dtype.
    printed: dict[str, np.ndarray]

    def probes(self, kind: str) -> list[Recording]:
        """The cases "dense" and "sparse" show the variants of those kinds."""
        recording = self.cases.get(kind)
        return [recording] if recording else []


def read(file: str, rule: type[Rule] | None, with_sparse: bool) -> VectorFile:
    document = load(file)
    if document["format"].value != FORMAT:
        document["format"].fail(f"expected {FORMAT!r}: this is no vector file")
    if document["version"].value != VERSION or document["version"].value is True:
        document["version"].fail(f"unknown version; this release reads version {VERSION}")
    name = document["rule"].text().lower()
    # A file never names code to import.
    rule = rule or RULES.get(name)
    if rule is None or rule.__name__.lower() != name:
        document["rule"].fail(f"the file is for {name!r:.40}; name that rule with --rule")
    dtype = document["dtype"].text()
    if dtype not in FORMATS:
        document["dtype"].fail(f"expected one of {', '.join(FORMATS)}")
    found = {}
    for node in document["cases"].items(most=100):
        if node["name"].text() in found or node["name"].text() not in cases_for(dtype):
            node["name"].fail(f"the case {node['name'].text()!r:.40} is unknown, or there twice")
        found[node["name"].text()] = Node(node.value, file, f"cases[{node['name'].text()!r}]")
    seed, printed = document["seed"].integer(-math.inf, math.inf), {}
    cases: dict[str, Recording | None] = {}
    for name, case in cases_for(dtype).items():
        if case.path is not Path.DENSE and not with_sparse:
            cases[name] = None
        elif name not in found:
            document["cases"].fail(f"the case {name!r} is missing")
        else:
            cases[name], printed[name] = _recording(found[name], trial_for(name, rule, dtype, seed))
    return VectorFile(file, rule, dtype, seed, cases, printed)


def _recording(node: Node, trial: Trial) -> tuple[Recording, np.ndarray]:
    """The port's outputs on `trial`, and those outputs as they were printed."""
    (weight,), format = trial.weights, FORMATS[trial.weights[0].dtype]
    for side, size in zip(node["shape"].items(2), weight.shape):
        side.integer(size, size)
    if node["reset"].flag() != weight.zeroed.all():
        node["reset"].fail(_CHANGED)
    settings = min(format, FORMATS["float32"], key=lambda narrow: narrow.digits)
    for name, value in numbers_of(trial.rule).items():
        given = node["hyperparameters"][name]
        _require_unchanged(
            given,
            np.array(float(given.flag()) if isinstance(value, bool) else given.number()),
            np.array(value),
            settings,
        )
    _require_unchanged(node["start"], node["start"].array(weight.shape), weight.start, format)
    recording, printed = Recording(trial), []
    for step, (gradient,) in zip(node["steps"].items(len(trial.steps)), trial.steps):
        if isinstance(gradient, SparseGradient):
            rows = [row.integer(0, weight.shape[0] - 1) for row in step["indices"].items(most=1024)]
            if rows != gradient.indices.tolist():
                step["indices"].fail(_CHANGED)
            gradient = gradient.values
        _require_unchanged(
            step["gradient"], step["gradient"].array(gradient.shape), gradient, format
        )
        printed.append(step["output"].array(weight.shape, finite=False))
        recording.before.append(recording.next_start())
        # A port that prints a float32 in its shortest form means that float32.
        with np.errstate(all="ignore"):
            recording.after.append([format.round(printed[-1])])
    return recording, np.ravel(printed)


def _require_unchanged(node: Node, found: np.ndarray, given: np.ndarray, format: Format) -> None:
    with np.errstate(all="ignore"):
        # NumPy's powers can differ in their last places from one machine to another.
        difference = np.abs(format.round(found) - format.round(given)) - 1e-14 * np.abs(given)
    if np.all(difference <= 0):
        return
    if np.all(
        np.abs(found - given) <= digits.printed_format(found).error(given)
    ) and digits.are_few(found, format):
        node.fail(digits.too_few(format))
    node.fail(_CHANGED)
