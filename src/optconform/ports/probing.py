"""Find out, by short runs, what a port takes and what it can claim."""

from __future__ import annotations

import contextlib
import functools
import itertools
from dataclasses import replace
from typing import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar

from optconform.contract.implementation import Implementation
from optconform.reference import Rule

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.claim import Claim
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.inputs import TWO_SHAPES, Inputs
from ..analysis.rules import is_elementwise, require_judgeable
from ..analysis.storage import Storage, storage_from, twin_trials
from ..analysis.trial import Path, Recording
from ..analysis.variants import probe_trial, shown_at
from .blame import one_line
from .conditions import Conditions
from .habits import learn_habits
from .hardware import ONE_CPU, Hardware
from .port import Port

T = TypeVar("T")
_CHANGING_RATES = (
    Capability.RATE_ASSIGNED,
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_SCHEDULE,
)


def new_port(
    implementation: Implementation,
    label: str,
    target: str = "",
    is_bare: bool = False,
    hardware: Hardware = ONE_CPU,
) -> Port:
    """A port whose own clipping is known, or else, without a rule, its habits."""
    if implementation.rule:
        require_judgeable(implementation.rule)
    port = Port(implementation, label, target, is_bare, hardware)
    if not implementation.rule:
        learn_habits(port)

    def record(arguments: Any) -> Recording:
        inputs = Inputs(port.settings, "float32", Path.DENSE, "probe")
        setup = Setup(port.api.usual_mode, arguments=arguments)
        return port.record(inputs.trial(TWO_SHAPES, zeroed_share=0), setup)

    if implementation.rule and port.builder.constructor:
        port.offer.find_clipping(record)
    return port


def claim_of(port: Port) -> Claim:
    if not isinstance(port.settings, Rule):
        raise NotRun(SkipKind.SUITE, "judge this without a rule")
    if Claim not in port.known:
        singles = [(option,) for option in port.options if len(port.options) > 1]
        fewer = [(), *singles] if port.options else []
        port.known[Claim] = Claim(
            port.settings,
            {**port.api.framework.conventions, **port.implementation.variants},
            functools.partial(probes, port),
            functools.partial(storage_of, port),
            [claim_of(port.having(options)) for options in fewer],
            port.hardware.products,
        )
    claim: Claim = port.known[Claim]
    return claim


def inputs_for(port: Port, dtype: str, path: Path, seed: str, **changes: Any) -> Inputs:
    settings = replace(port.settings, **changes)
    return Inputs(settings, dtype, path, seed, lambda x: storage_of(port, x).remembers_weights)


def probes(port: Port, kind: str) -> Iterator[Recording]:
    """Recordings that show this kind of variant, or "repeats"."""
    shown_by, at = kind.split()[0], shown_at(claim_of(port).rule, kind)
    forms = [form for form in _CHANGING_RATES if form in port.api.has]
    is_changing = callable((at or {}).get("learning_rate"))
    if at is None or set(at) & set(port.not_offered) or (is_changing and not forms):
        return
    paths = [Path(shown_by)] if shown_by in ("sparse", "repeats") else [Path.DENSE, Path.SPARSE]
    form = forms[0] if is_changing else None

    def record(conditions: Conditions) -> Recording:
        inputs = inputs_for(port, conditions.dtype, conditions.path, "probe", **at)
        setup = Setup(conditions.mode, rate=form)
        if not is_elementwise(port.settings):
            # A port that raises on a third axis still has its other variants.
            with contextlib.suppress(PortError):
                return port.record(probe_trial(inputs, shown_by), setup)
        return port.record(probe_trial(inputs, shown_by, most_axes=2), setup)

    needs = (Capability.MISSING_GRADIENTS,) * (kind == "gaps") + ((form,) if form else ())
    yield from _in_each_mode(port, ["float32", "float64"], paths, needs, record)


def storage_of(port: Port, dtype: str) -> Storage:
    return _probed(port, dtype).storage


def runs_in(port: Port, dtype: str) -> bool:
    """On the kind of gradient that it takes in float32, and not only on another."""
    path = _probed(port, dtype).path
    return path is not None and _probed(port, "float32").path in (path, None)


def error_in(port: Port, dtype: str) -> str | None:
    """What the port first raised when it was probed in this dtype, in one line."""
    return _probed(port, dtype).error


def takes_only_sparse(port: Port) -> bool:
    return _probed(port, "float32").path is Path.SPARSE


class _Probed(NamedTuple):
    # The first kind of gradient that the port takes in a dtype, if it takes any.
    path: Path | None
    storage: Storage
    error: str | None


def _probed(port: Port, dtype: str) -> _Probed:
    plain, key = port.having(()), (Storage, dtype)
    if key not in plain.known:
        probe = _probe_storage if port.rule_name else _probe_first_step
        errors: list[str] = []
        found = _in_each_mode(plain, [dtype], [Path.DENSE, Path.SPARSE], (), probe, errors.append)
        path, storage = next(found, (None, Storage()))
        plain.known[key] = _Probed(path, storage, next(iter(errors), None))
    probed: _Probed = plain.known[key]
    return probed


def _probe_first_step(conditions: Conditions) -> tuple[Path, Storage]:
    """Take one step. With no formula to tell by, the optimizer may keep a copy of the weights."""
    inputs = Inputs(conditions.port.settings, conditions.dtype, conditions.path, "storage")
    conditions.port.record(inputs.trial(steps=1), Setup(conditions.mode))
    return conditions.path, Storage(remembers_weights=True)


def _probe_storage(conditions: Conditions) -> tuple[Path, Storage]:
    """Find out whether the optimizer keeps a copy of the weights, and which slots are narrow."""
    port, ends, states = conditions.port, [], []
    twins = twin_trials(port.settings, conditions.dtype, conditions.path)
    for trial in twins:
        with port.start(trial, Setup(conditions.mode)) as training:
            adapter = training.advance(len(trial.steps) - 1).adapter
            adapter.write([0 * weight.start for weight in trial.weights])
            adapter.step(trial.steps[-1])
            ends += adapter.read()
            states.append(list(zip(adapter.state(), adapter.state_dtypes())))
    return conditions.path, storage_from(twins, ends, states[0])


def _in_each_mode(
    port: Port,
    dtypes: Sequence[str],
    paths: Sequence[Path],
    needs: tuple[Capability, ...],
    probe: Callable[[Conditions], T],
    on_error: Callable[[str], object] = lambda error: None,
) -> Iterator[T]:
    """Probe each mode that works, in the first dtype and path in which any does."""
    for dtype, path in itertools.product(dtypes, paths):
        worked = False
        for mode in port.api.modes_for([Role.ORDINARY]):
            conditions = Conditions(port, path, dtype, mode, needs)
            if conditions.are_known and not conditions.obstacle:
                try:
                    found = probe(conditions)
                except (PortError, NotRun, Violation) as error:
                    # Whether that is a fault is for the checks to say.
                    on_error(one_line(error.error) if isinstance(error, PortError) else str(error))
                    continue
                worked = True
                yield found
        if worked:
            return
