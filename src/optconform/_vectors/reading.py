"""Read a vector file with a port's outputs, as recordings. Its expected values are not trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from optconform.conformance.analysis.trial import Gradient, Path, Recording, Trial, Weight
from optconform.conformance.ports.registry import RULES
from optconform.reference import Rule, SparseGradient
from optconform.reference.fields import hyperparameters_of
from optconform.reference.precision import FORMATS

from .cases import FORMAT, VERSION, VectorCase, cases_for
from .parsing import Node, load

_LONGEST_SIDE = 64


@dataclass(frozen=True)
class VectorFile:
    file: str
    rule: type[Rule]
    dtype: str
    seed: int
    # None for a case that the port declines.
    cases: dict[str, Recording | None]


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
    cases: dict[str, Recording | None] = {}
    for name, case in cases_for(dtype).items():
        if case.path is not Path.DENSE and not with_sparse:
            cases[name] = None
        elif name not in found:
            document["cases"].fail(f"the case {name!r} is missing")
        else:
            cases[name] = _recording(found[name], case, rule, dtype)
    return VectorFile(file, rule, dtype, document["seed"].integer(-(2**63), 2**63), cases)


def _recording(node: Node, case: VectorCase, rule: type[Rule], dtype: str) -> Recording:
    shape = tuple(side.integer(1, _LONGEST_SIDE) for side in node["shape"].items(2))

    def stored(values: Node, shape: tuple[int, ...], finite: bool = True) -> np.ndarray:
        # A port that prints a float32 in its shortest form means that float32.
        with np.errstate(all="ignore"):
            return FORMATS[dtype].round(values.array(shape, finite))

    def gradient(step: Node) -> Gradient:
        if case.path is Path.DENSE:
            return stored(step["gradient"], shape)
        rows = [row.integer(0, shape[0] - 1) for row in step["indices"].items(most=1024)]
        return SparseGradient(np.array(rows), stored(step["gradient"], (len(rows), *shape[1:])))

    steps = node["steps"].items(case.steps)
    zeroed = np.full(shape, node["reset"].flag())
    weight = Weight("weights", dtype, stored(node["start"], shape), zeroed)
    gradients = [[gradient(step)] for step in steps]
    if not any(np.any(getattr(g, "values", g)) for (g,) in gradients):
        node["steps"].fail("every gradient is zero, which would verify nothing")
    recording = Recording(Trial(_settings(node["hyperparameters"], rule), [weight], gradients))
    for step in steps:
        recording.before.append(recording.next_start())
        recording.after.append([stored(step["output"], shape, finite=False)])
    return recording


def _settings(node: Node, rule: type[Rule]) -> Rule:
    if node["learning_rate"].number() == 0:
        node.fail("a learning_rate of 0 would verify nothing")
    names = [name for name, spec in hyperparameters_of(rule).items() if spec.probes[0] is not None]
    numbers: dict[str, Any] = {name: node[name].number() for name in names}
    try:
        return rule(**numbers)
    except ValueError as error:
        node.fail(str(error))
