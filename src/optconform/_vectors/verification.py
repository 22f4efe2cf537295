"""Judge recorded outputs with the suite's own identification, comparison and diagnosis."""

from __future__ import annotations

import os
import platform
import shlex
from typing import Any, Mapping, Sequence

import numpy as np

from optconform.conformance.analysis.comparison import Mismatch, require_agreement
from optconform.conformance.analysis.errors import BlindCase, NotRun, SkipKind, TargetError
from optconform.conformance.analysis.results import CaseResult, PortSummary, Problem
from optconform.conformance.analysis.variants import Variants
from optconform.conformance.analysis.verdicts import Report
from optconform.reference.fields import variants_of

from .cases import CASES
from .reading import VectorFile
from .writing import with_variants


def verify(vectors: VectorFile, pinned: Mapping[str, Any], command: Sequence[str]) -> Report:
    rule = with_variants(vectors.rule(), pinned)
    # The cases "dense" and "sparse" serve as the probes of those kinds.
    variants = Variants(vectors.cases.get, pinned)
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
            order=(position,),
            reproduce=reproduce,
        )
        results.append(result.ended(_ending(vectors, name, variants)).with_variants(variants, rule))
    return Report.of(results, vectors.seed, strict=False, complete=True)


def _ending(vectors: VectorFile, name: str, variants: Variants) -> Problem | NotRun | None:
    recording = vectors.cases[name]
    if recording is None:
        return NotRun(SkipKind.DECLINED, "sparse, on the command line")
    try:
        require_agreement(recording, variants.rule_for(recording.trial))
    except Mismatch as mismatch:
        return Problem.of(mismatch, CASES[name].headline)
    except BlindCase as error:
        raise TargetError(f"{vectors.file}, at cases[{name!r}]: {error}") from error
    return None
