"""Let the processes of one run share what the first of them finds out."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
from typing import Callable, TypeVar

from ..analysis.errors import TargetError

T = TypeVar("T")


def once(folder: str | None, key: object, find: Callable[[], T]) -> T:
    """The others wait for the answer, or for the `TargetError`. Another machine has no folder."""
    if not (folder and os.path.isdir(folder)):
        return find()
    with open(os.path.join(folder, hashlib.sha256(repr(key).encode()).hexdigest()), "a+b") as file:
        with contextlib.suppress(ImportError):
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        answer: T | TargetError
        try:
            answer = pickle.load(file)
        except EOFError:
            try:
                answer = find()
            except TargetError as error:
                answer = error
            file.write(pickle.dumps(answer))
    if isinstance(answer, TargetError):
        raise answer
    return answer
