"""Write a file whole or not at all, and find out early if that cannot be done."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Sequence

from ..analysis.errors import TargetError


def require_writable(name: str, keep: Sequence[str] = ()) -> None:
    """`keep` are the user's inputs, which a report must not replace."""
    path = Path(name)
    try:
        if path.exists() and any(
            os.path.isfile(source) and path.samefile(source) for source in keep
        ):
            raise TargetError(f"cannot write {name}: it is also an input")
        if path.is_dir():
            raise TargetError(f"cannot write {name}: it is a directory")
        if path.exists() and not os.access(path, os.W_OK):
            raise TargetError(f"cannot write {name}: it is read-only")
        if not _is_stream(path):
            _draft(path).touch()
            _draft(path).unlink()
    except OSError as error:
        raise TargetError(f"cannot write {name}: {error.strerror}") from error


def write_whole(name: str, text: str) -> None:
    path, content = Path(name), text.encode("utf-8", "backslashreplace")
    draft = path if _is_stream(path) else _draft(path)
    try:
        draft.write_bytes(content)
        if draft != path:
            draft.replace(path.resolve())
    except OSError as error:
        raise TargetError(f"cannot write {name}: {error.strerror}") from error
    finally:
        if draft != path and draft.exists():
            draft.unlink()


def write_json(name: str, document: Any) -> None:
    write_whole(name, json.dumps(document, indent=1, allow_nan=False) + "\n")


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


def _draft(path: Path) -> Path:
    return path.resolve().with_name(f".optconform-{os.getpid()}.part")
