"""Judge recorded outputs with the suite's own identification, comparison and diagnosis."""

from __future__ import annotations

import platform
import shlex
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from optconform._vectors.cases import CASES
from optconform._vectors.reading import Recorded
from optconform._vectors.writing import with_variants
from optconform.conformance.harness.comparison import Mismatch, require_agreement
from optconform.conformance.harness.identification import Variants
from optconform.conformance.harness.judge import Result, describe, findings_so_far
from optconform.conformance.harness.outcomes import BlindCase, TargetError
from optconform.conformance.report.model import Report, build_report
from optconform.reference.fields import variants_of


def verify(recorded: Recorded, pinned: Mapping[str, Any], command: Sequence[str]) -> Report:
    rule = with_variants(recorded.rule(), pinned)
    # The cases "dense" and "sparse" serve as the probes of those kinds.
    variants = Variants(recorded.cases.get, pinned)
    port = {
        "name": f"{Path(recorded.file).name}/{recorded.rule.__name__.lower()}",
        "order": 0,
        "target": recorded.file,
        "rule": recorded.rule.__name__.lower(),
        "api": "vectors",
        "arguments": None,
        "variant_names": list(variants_of(rule)),
        "versions": {"python": platform.python_version(), "numpy": np.__version__},
    }
    records = [
        {
            "port": port,
            "id": recorded.dtype,
            "check": name,
            "axes": [CASES[name].path, recorded.dtype],
            "order": order,
            "reproduce": " ".join(map(shlex.quote, command)),
            **_judge(recorded, name, variants),
            **findings_so_far(variants, rule),
        }
        for order, name in enumerate(recorded.cases)
    ]
    return build_report(records, recorded.seed, strict=False, complete=True)


def _judge(recorded: Recorded, name: str, variants: Variants) -> Result:
    recording = recorded.cases[name]
    if recording is None:
        return {"outcome": "skipped", "reason": "declined: sparse, on the command line"}
    try:
        require_agreement(recording, variants.rule_for(recording.trial))
    except Mismatch as mismatch:
        return {"outcome": "failed", "headline": CASES[name].headline, **describe(mismatch)}
    except BlindCase as error:
        raise TargetError(f"{recorded.file}, at cases[{name!r}]: {error}") from error
    return {"outcome": "passed"}
