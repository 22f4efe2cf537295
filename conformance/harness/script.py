"""A short stand-alone script that shows one failure, for a bug report."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from optconform.reference import Rule, SparseGradient

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..analysis.comparison import Mismatch, require_agreement
from ..analysis.errors import BlindCase, Violation
from ..analysis.trial import Gradient, Recording, Trial, is_missing
from ..ports.port import Port
from .case import Case

_MOST_NUMBERS = 400


def reproducing_script(case: Case, error: BaseException) -> str | None:
    """None where the failure takes more than a few plain steps on a few numbers."""
    if not case.started or (isinstance(error, Violation) and not isinstance(error, Mismatch)):
        return None
    trial, setup = case.started[-1]
    plain = setup == Setup(setup.mode, setup.index) and not trial.idle_steps
    if not plain or case.dtype == "bfloat16" or any(map(callable, vars(trial.rule).values())):
        return None
    for smaller in _shrunk(trial, error):
        if len(smaller.steps) * sum(w.start.size for w in smaller.weights) > _MOST_NUMBERS:
            break
        recording = Recording(smaller)
        try:
            with case.port.start(recording, setup) as training:
                training.finish()
            require_agreement(recording, case.port.variants.rule_for(smaller))
        except BlindCase:
            continue
        except (Violation, PortError) as again:
            if type(again) is type(error):
                return _render(case, setup, recording, again)
    return None


def _shrunk(trial: Trial, error: BaseException) -> Iterator[Trial]:
    """Smaller trials that may fail in the same way, smallest first."""
    mismatch = error if isinstance(error, Mismatch) else None
    if mismatch and mismatch.recording.trial is not trial:
        return
    variable, element = (mismatch.variable, mismatch.element) if mismatch else (0, [0])
    trial = replace(trial, steps=trial.steps[: mismatch.at.step + 1 if mismatch else 8])
    if trial.weights[variable].start.size and trial.weights[variable].shape:
        one_element = _narrowed(trial, variable, element, one_row=True)
        yield replace(one_element, steps=one_element.steps[-1:])
        yield one_element
        yield _narrowed(trial, variable, element, one_row=False)
    yield trial
    yield replace(trial, steps=trial.steps[:2])


def _narrowed(trial: Trial, variable: int, element: list[int], one_row: bool) -> Trial:
    row, column = element[0], tuple(slice(i, i + 1) for i in element[1:])
    part = (slice(row, row + 1) if one_row else slice(None), *column)

    def narrow(gradient: Gradient) -> Gradient:
        if not isinstance(gradient, SparseGradient):
            return gradient if is_missing(gradient) else gradient[part]
        kept = (gradient.indices == row) | (not one_row)
        return SparseGradient(
            gradient.indices[kept] - row * one_row, gradient.values[(kept, *column)]
        )

    weight = trial.weights[variable]
    weight = replace(weight, start=weight.start[part], zeroed=weight.zeroed[part])
    return replace(trial, weights=[weight], steps=[[narrow(s[variable])] for s in trial.steps])


def _render(case: Case, setup: Setup, recording: Recording, error: Exception) -> str | None:
    trial = recording.trial
    factory, call = _constructor_call(case.port, trial.rule, setup)
    if call is None or "<" in factory.__qualname__:
        return None
    dtypes = [weight.dtype for weight in trial.weights]
    steps = error.at.step + 1 if isinstance(error, Mismatch) else len(recording.before) + 1
    weights = [*recording.before, recording.next_start()][:steps]
    lines = [
        f"# {case.port.name}: {case.check.headline if isinstance(error, Mismatch) else 'raises'}",
        *_imports(case.port, factory),
        "",
        f"start = {_sources(weights[0], dtypes)}",
        "",
        case.port.api.adapter_class.script(call, trial, setup),
        "",
        "# Each call sets the weights, then applies one gradient to each.",
        *(
            f"after = step({_sources(x, dtypes)}, {_sources(gradients, dtypes)})"
            for x, gradients in zip(weights, trial.steps)
        ),
    ]
    if isinstance(error, Mismatch):
        index = error.element if trial.weights[error.variable].shape else ""
        expected = float(error.at.expected[error.position])
        lines += [
            f"got, expected = float(after[{error.variable}]{index}), {expected!r}",
            f"assert abs(got - expected) <= {error.bound:.3g}, (got, expected)",
        ]
    return "\n".join(lines) + "\n"


def _imports(port: Port, factory: Any) -> list[str]:
    source, name = port.target.rpartition(":")[0], factory.__qualname__.split(".")[0]
    lines = ["import numpy as np", f"from {factory.__module__} import {name}"]
    if source.endswith(".py"):
        return ["import sys", f"sys.path.append({os.path.dirname(source) or '.'!r})", *lines]
    return lines


def _constructor_call(port: Port, rule: Rule, setup: Setup) -> tuple[Any, str | None]:
    """The class and the call that `build` makes, if its arguments are all literals."""
    call = port.builder.call(rule)
    if call is None:
        return None, None
    spelled = ["params" if isinstance(x, list) else repr(x) for x in call.positional]
    keywords = {**call.keywords, **port.arguments_for(setup)}
    arguments = ", ".join(spelled + [f"{name}={value!r}" for name, value in keywords.items()])
    return call.factory, None if "<" in arguments else f"{call.factory.__qualname__}({arguments})"


def _sources(values: Any, dtypes: list[str]) -> str:
    return f"[{', '.join(map(_source, values, dtypes))}]"


def _source(value: Gradient, dtype: str) -> str:
    if isinstance(value, SparseGradient):
        return f"({value.indices.tolist()}, {_source(value.values, dtype)})"
    if is_missing(value):
        return "None"
    if not value.size:
        return f"np.zeros({value.shape}, {dtype!r})"
    numbers = np.array2string(value.astype(dtype), 10**6, separator=", ", floatmode="unique")
    return f"np.array({' '.join(numbers.split())}, {dtype!r})"
