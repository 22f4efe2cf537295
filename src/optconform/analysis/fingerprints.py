"""A short key that two recordings share only if an oracle cannot tell them apart."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any, Iterable

import numpy as np

_PLAIN = (bool, int, float, str, type(None))


class Fingerprint:
    """Arrays, numbers, containers and dataclasses count by their content, all else by identity."""

    def __init__(self, *values: Any) -> None:
        # An object's id is its own only while it lives.
        self._kept: dict[int, Any] = {}
        outline: list[Any] = []
        numbers: list[bytes] = []
        self._take(values, outline, numbers)
        self._digest = hashlib.sha256(b"".join([repr(outline).encode(), *numbers])).digest()

    def _take(self, items: Iterable[Any], outline: list[Any], numbers: list[bytes]) -> None:
        for item in items:
            if isinstance(item, (np.ndarray, np.generic)):
                numbers.append(item.tobytes())
                outline.append((item.dtype.num, *item.shape))
            elif isinstance(item, _PLAIN):
                outline.append(item)
            elif isinstance(item, (list, tuple)):
                outline.append([len(item)])
                self._take(item, outline, numbers)
            elif isinstance(item, (set, frozenset)):
                self._take([list(item)], outline, numbers)
            elif isinstance(item, dict):
                outline.append(list(item))
                self._take(item.values(), outline, numbers)
            elif dataclasses.is_dataclass(item) and not isinstance(item, type):
                self._take([type(item), vars(item)], outline, numbers)
            else:
                self._kept[id(item)] = item
                outline.append({id(item)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)
