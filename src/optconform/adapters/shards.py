"""What a framework's ranks need before an adapter can run on them."""

from __future__ import annotations

import abc

from .base import Adapter


class Team(abc.ABC):
    """Nothing here is ever an instance: a process belongs to one team at most."""

    # What drives an optimizer on each rank. It reads and writes whole weights.
    adapter: type[Adapter]

    @staticmethod
    @abc.abstractmethod
    def processes(ranks: int) -> int: ...

    @staticmethod
    @abc.abstractmethod
    def require_devices(device: str | None, ranks: int) -> None:
        """Raises `NotRun` unless each rank can have a device of its own."""

    @staticmethod
    @abc.abstractmethod
    def environment(device: str | None, ranks: int) -> dict[str, str]:
        """The variables of each process, which may also serve one rank more than these."""

    @staticmethod
    def can_fork(device: str | None) -> bool:
        """Whether a copy of this process would still work."""
        return False

    @staticmethod  # noqa: B027
    def join(device: str | None, rank: int, size: int, meeting: str) -> None:
        """Leave any earlier group, and meet the others at this path."""
