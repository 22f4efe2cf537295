"""The circumstances of a case, by which an API, a port or a user can rule it out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

from optconform.reference.options import options_in

from ..adapters.capabilities import Capability, Mode
from ..analysis.errors import NotRun, SkipKind
from ..analysis.trial import Path
from .port import Port


@dataclass(frozen=True)
class Conditions:
    port: Port
    path: Path
    dtype: str
    mode: Mode
    capabilities: tuple[Capability, ...] = ()
    # The hyperparameters that it sets to values of its own.
    hyperparameters: tuple[str, ...] = ()
    # More words that select it, such as its check's name.
    labels: tuple[str, ...] = ()

    @property
    def needs(self) -> list[Capability]:
        gradients = Capability.DENSE if self.path is Path.DENSE else Capability.SPARSE
        needs = [*self.capabilities, gradients, *self.mode.needs]
        # Some APIs can hand over a dense gradient that a port could write to, but no sparse one.
        if Capability.MUTABLE_GRADIENTS in needs and gradients is Capability.SPARSE:
            needs.append(Capability.MUTABLE_ROWS)
        return needs

    @property
    def axes(self) -> list[str]:
        sparse = [Path.SPARSE.value] * (self.path is Path.REPEATS)
        return [*sparse, self.path.value, self.dtype, *self.mode.axes]

    @property
    def words(self) -> set[str]:
        """What users can select it by, in `unsupported` and `known_failures`."""
        needs = [need.value for need in self.needs]
        return {
            *self.labels,
            *needs,
            *map(str, self.port.options),
            *self.hyperparameters,
            *self.axes,
            *self.mode.aliases,
        }

    def reason_in(self, reasons: Mapping[str, str]) -> str | None:
        """The reason under the first key whose words it all has."""
        return next((why for key, why in reasons.items() if self.words >= set(key.split())), None)

    @property
    def are_known(self) -> bool:
        """Whether they mean anything in the port's API."""
        return self.port.api.knows(self.mode, self.needs)

    @property
    def obstacle(self) -> NotRun | None:
        """Why no case can run under them, if that is known without trying."""
        port, api, needs = self.port, self.port.api, self.needs
        for need in needs:
            if need in api.cannot:
                return NotRun(SkipKind.FRAMEWORK, api.cannot[need], api.framework.name)
        if self.dtype in api.lacks_dtypes:
            return NotRun(SkipKind.FRAMEWORK, api.lacks_dtypes[self.dtype], api.framework.name)
        for option in options_in(port.settings):
            if self.path is not Path.DENSE and not option.takes_sparse:
                return NotRun(SkipKind.SUITE, f"say what {option} means for sparse gradients")
            if Capability.LOSS_SCALE in needs and not option.takes_loss_scaler:
                return NotRun(SkipKind.SUITE, f"say what {option} means in a loss scaler")
        for need in filter(port.refuses.get, needs):
            return NotRun(SkipKind.NOT_OFFERED, port.refuses[need])
        multipliers = ["lr_multiplier"] if Capability.MULTIPLIERS in needs else []
        for name in (*multipliers, *self.hyperparameters):
            if name in port.not_offered:
                return NotRun(SkipKind.NOT_OFFERED, name)
        declined = self.reason_in(port.implementation.unsupported)
        if declined:
            return NotRun(SkipKind.DECLINED, declined)
        lacking = port.lacks(self.mode)
        return NotRun(SkipKind.NOT_OFFERED, lacking) if lacking else None
