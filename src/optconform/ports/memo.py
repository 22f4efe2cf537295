"""Let the processes of one run share what the first of them finds out."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import tempfile
from pathlib import Path
from typing import Callable, TypeVar

from ..analysis.errors import TargetError

T = TypeVar("T")


def once(folder: str | None, key: object, find: Callable[[], T]) -> T:
    """All get the first answer, or `TargetError`. None waits, for a search readies it for cases."""
    # Another machine has no such folder.
    if not (folder and os.path.isdir(folder)):
        return find()
    path = Path(folder, hashlib.sha256(repr(key).encode()).hexdigest())
    answer: T | TargetError
    if not path.exists():
        try:
            answer = find()
        except TargetError as error:
            answer = error
        with tempfile.NamedTemporaryFile(dir=folder) as file, contextlib.suppress(FileExistsError):
            pickle.dump(answer, file)
            file.flush()
            os.link(file.name, path)
    first: T | TargetError = pickle.loads(path.read_bytes())
    if isinstance(first, TargetError):
        raise first
    return first
