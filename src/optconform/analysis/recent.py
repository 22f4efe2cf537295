"""A cache for answers whose question cannot serve as the arguments of `functools.lru_cache`."""

from __future__ import annotations

import collections
from typing import Callable, Generic, Hashable, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the answers that were last asked for. An exception is not kept."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._answers: collections.OrderedDict[Hashable, T] = collections.OrderedDict()

    def get(self, key: Hashable, find: Callable[[], T]) -> T:
        answer = self._answers.pop(key) if key in self._answers else find()
        self._answers[key] = answer
        if len(self._answers) > self._most:
            self._answers.popitem(last=False)
        return answer
