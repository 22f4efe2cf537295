"""The circumstances of a case, by which an API, an optimizer or a user can rule it out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Mapping

from optconform.reference.options import options_in

from ..adapters.capabilities import Capability, Mode, Role
from ..errors import DECLINED, NotOffered
from ..trial import Path
from .port import Port


@dataclass(frozen=True)
class Conditions:
    """One case's gradients, dtype and mode, and all else that it asks of an optimizer."""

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
        """The capabilities that the optimizer and its API must have."""
        gradients = Capability.DENSE if self.path is Path.DENSE else Capability.SPARSE
        needs = [*self.capabilities, gradients, *self.mode.needs]
        # Some APIs can hand over a dense gradient that a port could write to, but no sparse one.
        if Capability.MUTABLE_GRADIENTS in needs and gradients is Capability.SPARSE:
            needs.append(Capability.MUTABLE_ROWS)
        return needs

    @property
    def axes(self) -> list[str]:
        sparse = [Path.SPARSE.value] if self.path is Path.REPEATS else []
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
        """Return the reason under the first key whose words it all has."""
        return next((why for key, why in reasons.items() if self.words >= set(key.split())), None)

    @property
    def are_known(self) -> bool:
        """Whether they mean anything in the port's API."""
        return self.port.api.knows(self.mode, self.needs)

    @property
    def obstacle(self) -> NotOffered | None:
        """Why no case can run under them, if that is known without trying."""
        return next(self._obstacles(), None)

    def _obstacles(self) -> Iterator[NotOffered]:
        port, api, needs = self.port, self.port.api, self.needs
        for why in filter(None, [*map(api.cannot.get, needs), api.lacks_dtypes.get(self.dtype)]):
            yield NotOffered(why, f"{api.framework.name} cannot")
        for option in options_in(port.settings):
            if self.path is not Path.DENSE and not option.takes_sparse:
                yield NotOffered(f"{option} for sparse gradients", "not defined")
            if Capability.LOSS_SCALE in needs and not option.takes_loss_scaler:
                yield NotOffered(f"{option} in a loss scaler", "not defined")
        for name in self.mode.breaks & {
            *self.hyperparameters,
            *map(str, options_in(port.settings)),
        }:
            yield NotOffered(f"{name} in the mode {self.mode.name}", f"{api.framework.name} cannot")
        names = (
            *(["lr_multiplier"] if Capability.MULTIPLIERS in needs else []),
            *self.hyperparameters,
        )
        yield from map(NotOffered, filter(None, map(port.profile.refuses.get, needs)))
        yield from (NotOffered(name) for name in names if name in port.not_offered)
        for why in filter(None, [self.reason_in(port.implementation.unsupported)]):
            yield NotOffered(why, DECLINED)
        yield from map(NotOffered, filter(None, [port.lacks(self.mode)]))


def open_modes(port: Port, path: Path, dtype: str, *needs: Capability) -> list[Mode]:
    """Return the ordinary modes in which nothing is known to rule such a run out."""
    each = (
        Conditions(port, path, dtype, mode, needs) for mode in port.api.modes_for([Role.ORDINARY])
    )
    return [x.mode for x in each if x.are_known and not x.obstacle]
