"""An implementation, with what the suite has found out about it."""

from __future__ import annotations

import contextlib
import itertools
import platform
from dataclasses import replace
from typing import Any, Iterator

from optconform import Implementation
from optconform.reference.fields import hyperparameters_of, variants_of, with_values

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.inputs import Inputs, probe_rule
from ..analysis.results import PortSummary
from ..analysis.trial import Path, Recording, Trial
from ..analysis.variants import Variants, probe_trial
from .builder import Builder
from .conditions import Conditions
from .registry import version_of
from .training import Training


class Port:
    """`built_as` says how the suite matched a bare class's arguments."""

    def __init__(
        self,
        implementation: Implementation,
        name: str,
        target: str = "",
        built_as: str | None = None,
    ) -> None:
        self.implementation, self.target, self.built_as = implementation, target, built_as
        self.rule_name = implementation.rule.__name__.lower()
        self.name = f"{name}/{self.rule_name}"
        rule = replace(probe_rule(implementation.rule), **implementation.variants)
        self.builder = Builder(implementation, rule, self.name)
        self.api = self.builder.api
        offered = set(self.builder.reads)
        if Capability.GROUPS in self.api.has:
            offered.add("lr_multiplier")
        optional = [name for name, spec in hyperparameters_of(rule).items() if spec.optional]
        self.not_offered = [name for name in optional if name not in offered]
        defaults = implementation.rule()
        self.rule = replace(rule, **{name: getattr(defaults, name) for name in self.not_offered})
        self.variants = Variants(self._probe, implementation.variants)
        versions = {package: version_of(package) for package in ("numpy", *self.api.packages)}
        self._versions = {
            "python": platform.python_version(),
            **{package: version for package, version in versions.items() if version},
        }

    @property
    def summary(self) -> PortSummary:
        return PortSummary(
            self.name,
            self.target,
            self.rule_name,
            self.api.name,
            self.built_as,
            list(variants_of(self.rule)),
            self._versions,
        )

    def obstacle(self, conditions: Conditions) -> NotRun | None:
        """Why no case can run under these conditions, if that is known without trying."""
        for need in conditions.needs:
            if need in self.api.cannot:
                return NotRun(SkipKind.FRAMEWORK, self.api.cannot[need], self.api.framework.name)
        multipliers = ["lr_multiplier"] * (Capability.MULTIPLIERS in conditions.needs)
        for name in (*multipliers, *conditions.hyperparameters):
            if name in self.not_offered:
                return NotRun(SkipKind.NOT_OFFERED, name)
        declined = conditions.reason_in(self.implementation.unsupported)
        if declined:
            return NotRun(SkipKind.DECLINED, declined)
        for name, on in conditions.mode.arguments.items():
            if on and name not in self.builder.parameters:
                return NotRun(SkipKind.NOT_OFFERED, name)
        return None

    def arguments_for(self, setup: Setup) -> dict[str, Any]:
        """What the constructor gets, beyond what `build` passes."""
        offered = self.builder.parameters
        return {name: value for name, value in setup.mode.arguments.items() if name in offered}

    @contextlib.contextmanager
    def start(self, recording: Recording, setup: Setup) -> Iterator[Training]:
        def build(*parameters: Any, **native: Any) -> Any:
            h = with_values(recording.trial.rule, **native)
            return self.builder.build(h, self.arguments_for(setup), *parameters)

        with contextlib.closing(self.api.adapter_class(build, recording.trial, setup)) as adapter:
            yield Training(adapter, setup, recording)

    def record(self, trial: Trial, setup: Setup) -> Recording:
        with self.start(Recording(trial), setup) as training:
            return training.finish()

    def _probe(self, kind: str) -> Recording | None:
        paths = [Path.SPARSE] if kind == "sparse" else [Path.DENSE, Path.SPARSE]
        needs = (Capability.MISSING_GRADIENTS,) * (kind == "gaps")
        modes = self.api.modes_for([Role.ORDINARY])
        for dtype, path, mode in itertools.product(("float32", "float64"), paths, modes):
            conditions = Conditions(path, dtype, mode, needs)
            if self.api.knows(mode, conditions.needs) and not self.obstacle(conditions):
                # The checks report whatever goes wrong; here another dtype or mode may still work.
                with contextlib.suppress(PortError, NotRun, Violation):
                    trial = probe_trial(Inputs(self.rule, dtype, path, "probe"), kind)
                    return self.record(trial, Setup(mode))
        return None
