"""Where a port's cases run, and what to say of a port that wants to run elsewhere."""

from __future__ import annotations

import re
from dataclasses import dataclass
from numbers import Integral

from optconform.reference.precision import FORMATS, TENSOR_FLOAT, Format

from ..adapters.base import parts_of_device
from ..adapters.calls import PortError
from ..analysis.errors import TargetError
from .blame import ADVICE, is_deliberate, one_line

# Each rank holds a whole framework in memory.
_MOST_RANKS = 16
_NAMED_DEVICES = re.compile(r"(?<![a-z])(mps|xpu|tpu|hpu|npu)(?![a-z])", re.IGNORECASE)
_ANY_DEVICE = re.compile(r"cuda|gpu|nvidia|rocm|triton|accelerator|driver|cpu", re.IGNORECASE)


@dataclass(frozen=True)
class Hardware:
    # As its user named it. None is the CPU.
    device: str | None = None
    ranks: int | None = None
    # A rank that is silent for so many seconds has hung.
    timeout: float | None = None

    def __post_init__(self) -> None:
        ranks = self.ranks
        if ranks is not None and not (isinstance(ranks, Integral) and 2 <= ranks <= _MOST_RANKS):
            raise TargetError(f"ranks is a number from 2 to {_MOST_RANKS}, and not {ranks!r}")
        name = None if self.device is None else str(self.device).strip().lower()
        if name == "":
            raise TargetError("the device has no name; give one such as cuda, or leave it out")
        vars(self).update(device=None if name == "cpu" else name)

    @property
    def products(self) -> Format | None:
        """To what an accelerator may round the factors of a matrix product."""
        kind = parts_of_device(self.device or "cpu")[0]
        return {"cpu": None, "tpu": FORMATS["bfloat16"]}.get(kind, TENSOR_FLOAT)

    def wanted_by(self, raised: PortError) -> str | None:
        """The device to offer a port that raises this on its plainest step on a CPU."""
        text = str(raised.error)
        named = _NAMED_DEVICES.search(text)
        # A bare `assert` says nothing of what it wants.
        is_refusal = named or _ANY_DEVICE.search(text) or (not text and is_deliberate(raised))
        if self.device or not is_refusal:
            return None
        return named.group().lower() if named else "cuda"

    def advice(self, raised: PortError, otherwise: str = ADVICE) -> str:
        device = self.wanted_by(raised)
        return f"If it needs an accelerator, pass --device {device}" if device else otherwise

    def refusal(self, raised: PortError) -> str:
        return f"its first step raises {one_line(raised.error).rstrip('.')}. {self.advice(raised)}"


ONE_CPU = Hardware()
