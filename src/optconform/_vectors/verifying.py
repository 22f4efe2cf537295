"""Read a vector file with a port's outputs, and judge those as the suite does.

Nothing else is trusted.
"""

from __future__ import annotations

import math
import os
import platform
import shlex
from dataclasses import dataclass, replace
from typing import Any, Mapping, Sequence

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.fields import defaults_of_variants
from optconform.reference.precision import FORMATS, Format, Precision

from ..adapters.calls import quietly
from ..errors import DECLINED, Inconclusive, NotOffered, TargetError
from ..numerics.sameness import Mismatch, assert_within_bound, contradicts
from ..numerics.variants import Variants
from ..port.registry import RULES
from ..results import CaseResult, PortSummary, Problem
from ..trial import Path, Recording, Trial, is_16_bit
from ..verdicts import ESSENTIAL, Extent, Verdicts
from . import CASES, FORMAT, VERSION, cases_for, numbers_of, trial_for, with_variants
from .parsing import Node, has_few_digits, load, printed_format, too_few_digits

_CHANGED = "this is not the input that `optconform vectors` wrote; add `output` and change nothing"


@dataclass(frozen=True)
class VectorFile:
    """The outputs that a port has recorded, as recordings of the suite's own inputs."""

    file: str
    rule: type[Rule]
    dtype: str
    seed: int
    # None for a case that the port declines.
    cases: dict[str, Recording | None]
    # Each case's outputs, before they were rounded to the dtype.
    printed: dict[str, np.ndarray]

    def probes(self, kind: str) -> list[Recording]:
        """Return the case that shows the variants of this kind, "dense" or "sparse"."""
        recording = self.cases.get(kind)
        return [recording] if recording else []


@quietly()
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
    """Read the port's outputs on `trial`, both rounded to the dtype and as they were printed."""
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
        recording.before.append(trial.zeroed(recording.latest))
        # A port that prints a float32 in its shortest form means that float32.
        recording.after.append([format.round(printed[-1])])
    return recording, np.ravel(printed)


def _require_unchanged(node: Node, found: np.ndarray, given: np.ndarray, format: Format) -> None:
    # NumPy's powers can differ in their last places from one machine to another.
    difference = np.abs(format.round(found) - format.round(given)) - 1e-14 * np.abs(given)
    if np.all(difference <= 0):
        return
    if np.all(np.abs(found - given) <= printed_format(found).error(given)) and has_few_digits(
        found, format
    ):
        node.fail(too_few_digits(format))
    node.fail(_CHANGED)


@quietly()
def verify(vectors: VectorFile, pinned: Mapping[str, Any], command: Sequence[str]) -> Verdicts:
    rule = with_variants(vectors.rule(), pinned)
    variants = Variants(rule, vectors.probes, pinned)
    rule_name, dtype = vectors.rule.__name__.lower(), vectors.dtype
    port = PortSummary(
        name=f"{os.path.basename(vectors.file)}/{rule_name}",
        target=vectors.file,
        rule=rule_name,
        api="vectors",
        arguments=None,
        variant_defaults=defaults_of_variants(rule),
        versions={"python": platform.python_version(), "numpy": np.__version__},
    )
    reproduce, results = " ".join(map(shlex.quote, command)), []
    for position, name in enumerate(vectors.cases):
        path = CASES[name].path
        result = CaseResult(
            port,
            name,
            dtype,
            [path.value, dtype],
            path,
            dtype,
            is_basic=name in ("dense", "sparse"),
            evidence_for=[ESSENTIAL] if name == "dense" and not is_16_bit(dtype) else [],
            order=position,
            reproduce=reproduce,
        )
        results.append(_judged(result, vectors, variants).with_variants(variants))
    if any(result.problem for result in results):
        _require_enough_digits(vectors, pinned)
    return Verdicts.of(results, vectors.seed, strict=False, extent=Extent(len(results)))


def _require_enough_digits(vectors: VectorFile, pinned: Mapping[str, Any]) -> None:
    """Raise `TargetError` if printing too few digits accounts for every failure."""
    format, printed = FORMATS[vectors.dtype], np.concatenate(list(vectors.printed.values()))
    coarse = printed_format(printed)
    coarse = replace(coarse, digits=min(coarse.digits, format.digits - 1))
    allowed = replace(Precision.conforming(vectors.dtype), weight=coarse, hides_weight=True)
    variants = Variants(vectors.rule(), vectors.probes, pinned, lambda _: allowed)
    recordings = [recording for recording in vectors.cases.values() if recording]
    if has_few_digits(printed, format) and not any(
        contradicts(recording, variants.rule_for(recording.trial), lambda _: allowed)
        for recording in recordings
    ):
        raise TargetError(f"{vectors.file}, at the outputs: {too_few_digits(format)}")


def _judged(result: CaseResult, vectors: VectorFile, variants: Variants) -> CaseResult:
    recording = vectors.cases[result.check]
    if recording is None:
        return result.ended(NotOffered("sparse, on the command line", DECLINED))
    try:
        assert_within_bound(recording, variants.rule_for(recording.trial))
    except Mismatch as mismatch:
        # A wrong plain update is wrong in every case.
        headline = CASES["dense" if variants.are_only_nearest else result.check].headline
        return result.ended(mismatch, Problem.of(mismatch, headline, variants.causes_of))
    except Inconclusive as doubt:
        return result.ended(doubt)
    return result.ended(None)
