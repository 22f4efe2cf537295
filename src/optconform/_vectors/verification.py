"""Judge recorded outputs with the suite's own identification, comparison and diagnosis."""

from __future__ import annotations

import os
import platform
import shlex
from dataclasses import replace
from typing import Any, Mapping, Sequence

import numpy as np

from optconform.analysis.comparison import Mismatch, contradicts, require_agreement
from optconform.analysis.errors import BlindCase, NotRun, SkipKind, TargetError
from optconform.analysis.results import CaseResult, PortSummary, Problem
from optconform.analysis.rules import is_elementwise
from optconform.analysis.variants import Variants
from optconform.analysis.verdicts import Extent, Verdicts
from optconform.reference.fields import variants_of
from optconform.reference.precision import FORMATS, Precision

from . import digits
from .cases import CASES
from .reading import VectorFile
from .writing import with_variants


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
        variant_names=list(variants_of(rule)),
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
            order=(position,),
            reproduce=reproduce,
        )
        results.append(result.ended(_ending(vectors, name, variants)).with_variants(variants))
    if any(result.problem for result in results):
        _require_enough_digits(vectors, pinned)
    return Verdicts.of(results, vectors.seed, strict=False, extent=Extent(len(results)))


def _ending(vectors: VectorFile, name: str, variants: Variants) -> Problem | NotRun | None:
    recording = vectors.cases[name]
    if recording is None:
        return NotRun(SkipKind.DECLINED, "sparse, on the command line")
    try:
        require_agreement(recording, variants.rule_for(recording.trial))
    except Mismatch as mismatch:
        return Problem.of(mismatch, CASES[name].headline, variants)
    except BlindCase as error:
        if vectors.dtype.endswith("16") and not is_elementwise(recording.trial.rule):
            return NotRun(SkipKind.SUITE, "see a wrong step in 16 bits over this whole tensor")
        raise TargetError(f"{vectors.file}, at cases[{name!r}]: {error}") from error
    return None


def _require_enough_digits(vectors: VectorFile, pinned: Mapping[str, Any]) -> None:
    """A port is not to blame if the rounding of its printed numbers accounts for every failure."""
    format, printed = FORMATS[vectors.dtype], np.concatenate(list(vectors.printed.values()))
    coarse = digits.printed_format(printed)
    coarse = replace(coarse, digits=min(coarse.digits, format.digits - 1))
    allowed = replace(Precision.conforming(vectors.dtype), weight=coarse, hides_weight=True)
    variants = Variants(vectors.rule(), vectors.probes, pinned, lambda _: allowed)
    recordings = [recording for recording in vectors.cases.values() if recording]
    if digits.are_few(printed, format) and not any(
        contradicts(recording, variants.rule_for(recording.trial), lambda _: allowed)
        for recording in recordings
    ):
        raise TargetError(f"{vectors.file}, at the outputs: {digits.too_few(format)}")
