"""A short stand-alone script that shows one failure, fit to paste into a bug report."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from optconform.reference import SparseGradient

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, NotRun, Violation
from ..analysis.oracles import ByRule
from ..analysis.results import Problem
from ..analysis.trial import Gradient, Path, Recording, Trial, is_missing
from ..ports.port import Port
from ..ports.probing import claim_of
from ..report.files import SCRIPT_MARK
from ..report.text import printable
from .case import Case
from .shrinking import smaller_trials
from .spelling import constructor_call

_MOST_NUMBERS = 400


@dataclass(frozen=True)
class _Witness:
    """Another run of the same port that gets it right, so that no one has to trust our numbers."""

    claim: str
    trial: Trial | None = None
    # It is the same trial, without the arguments that choose the mode.
    in_usual_mode: bool = False


def reproducing_script(case: Case, error: BaseException, problem: Problem) -> str | None:
    """None where the failure takes more than a few plain steps on a few numbers."""
    if not case.started or not isinstance(error, (Mismatch, PortError)):
        return None
    (trial, setup), port = case.started[-1], case.port
    in_groups = trial.settings.lr_multiplier and Capability.GROUPS in port.api.has
    scheduled = any(map(callable, vars(trial.settings).values()))
    # A script can ask for XLA only in the framework's first way.
    if setup.mode in port.api.modes_for([Role.XLA])[1:]:
        return None
    if setup != Setup(setup.mode, setup.index) or trial.idle_steps or scheduled or in_groups:
        return None
    for smaller in smaller_trials(trial, error):
        numbers = len(smaller.steps) * sum(weight.start.size for weight in smaller.weights)
        if numbers > _MOST_NUMBERS or len({weight.dtype for weight in smaller.weights}) > 1:
            break
        recording = Recording(smaller)
        try:
            with port.start(smaller, setup) as training:
                recording = training.recording
                case.reference.require(training.finish())
        except (BlindCase, NotRun):
            continue
        except (Violation, PortError) as again:
            if type(again) is type(error):
                return _render(case, setup, recording, again, problem)
    return None


def _witness(case: Case, trial: Trial, setup: Setup) -> _Witness | None:
    port, usual = case.port, case.port.api.usual_mode
    if case.path is Path.REPEATS:
        summed = trial.summed()
        if _is_right(port, summed, setup):
            return _Witness("Rows that share an index must act as their sum.", summed)
    if port.is_chosen_by_arguments(setup.mode) and _is_right(
        port, trial, replace(setup, mode=usual)
    ):
        return _Witness("Both paths must take the same steps.", in_usual_mode=True)
    return None


def _is_right(port: Port, trial: Trial, setup: Setup) -> bool:
    try:
        return ByRule(claim_of(port)).agrees(port.record(trial, setup))
    except (PortError, NotRun, Violation):
        return False


def _render(
    case: Case, setup: Setup, recording: Recording, error: Exception, problem: Problem
) -> str | None:
    port, trial, dtype = case.port, recording.trial, recording.trial.weights[0].dtype
    witness = _witness(case, trial, setup) if isinstance(error, Mismatch) else None
    more = port.arguments(trial.settings, setup)
    of_mode = {name: more.pop(name) for name in setup.mode.arguments if name in more}
    by_options = bool(witness and witness.in_usual_mode)
    more.update({name: on for name, on in of_mode.items() if on and not by_options})
    call = constructor_call(port, trial.settings, more, by_options)
    if call is None:
        return None
    framework, train = port.api.adapter_class.script(call[1], dtype, setup)
    count = error.at.step + 1 if isinstance(error, Mismatch) else len(recording.before) + 1
    weights = [*recording.before, recording.next_start()][:count]
    body = ["# Each step sets the weights, then applies one gradient to each."]
    body += _steps("steps", weights, trial)
    if isinstance(error, Mismatch):
        body += _comparison(error, witness, weights, of_mode)
    else:
        body.append("train(steps)")
    imports = ["import numpy as np"] * ("np." in "".join(body)) + framework + call[0]
    body = on_device(port, body)
    return "\n".join(
        [*header(port, problem), *dict.fromkeys(imports), "", "", train, "", *body, ""]
    )


def on_device(port: Port, lines: list[str]) -> list[str]:
    """Put a script's lines into a block that runs on the port's device.

    A script is also run in the suite's own process, so it must not set the default device.
    """
    scope = port.hardware.device and port.api.adapter_class.device_scope(port.hardware.device)
    return [f"with {scope}:", *(textwrap.indent(x, "    ") for x in lines)] if scope else lines


def header(port: Port, problem: Problem) -> list[str]:
    versions = ", ".join(f"{name} {number}" for name, number in port.summary.versions.items())
    notes = [
        f"{port.name}: {problem.headline}",
        *(f"Likely cause: {c}" for c in problem.causes[:1]),
    ]
    notes += [problem.detail] * problem.raised + [f"{SCRIPT_MARK}{versions}."]
    return [f"# {printable(note)}" for note in notes]


def _comparison(
    error: Mismatch, witness: _Witness | None, weights: Sequence[Any], arguments: dict[str, Any]
) -> list[str]:
    trial = error.recording.trial
    element = f"[{error.variable}]{error.element if trial.weights[error.variable].shape else ''}"
    lines, got, slack = [], "train(steps)", error.bound
    expected = repr(float(error.at.expected[error.position]))
    if witness:
        # Both runs round, each in its own way.
        lines, slack = [f"# {witness.claim}"], 2 * slack
        if witness.trial:
            lines += _steps("summed", weights, witness.trial)
            expected = f"float(train(summed){element})"
        else:
            got, usual = (
                ", ".join(f"{name}={on and chosen}" for name, on in arguments.items())
                for chosen in (True, False)
            )
            got, expected = f"train(steps, {got})", f"float(train(steps, {usual}){element})"
    return [
        *lines,
        f"got, expected = float({got}{element}), {expected}",
        f"assert abs(got - expected) <= {slack:.3g}, (got, expected)",
    ]


def _steps(name: str, weights: Sequence[Any], trial: Trial) -> list[str]:
    def listed(values: Sequence[Gradient]) -> str:
        return f"[{', '.join(literal(value, trial.weights[0].dtype) for value in values)}]"

    rows = [f"    ({listed(x)}, {listed(g)})," for x, g in zip(weights, trial.steps)]
    return [f"{name} = [", *rows, "]"]


def literal(value: Gradient, dtype: str) -> str:
    if isinstance(value, SparseGradient):
        return f"({value.indices.tolist()}, {literal(value.values, dtype)})"
    if is_missing(value):
        return "None"
    if not value.size:
        return f"np.zeros({value.shape})"
    narrow = value.astype(np.float64 if dtype == "float64" else np.float32)
    text = np.array2string(narrow, 10**6, separator=", ", floatmode="unique")
    return " ".join(text.split()).replace("nan", "np.nan").replace("inf", "np.inf")
