"""Guard every file that a command writes, and write it whole or not at all."""

from __future__ import annotations

import importlib.machinery
import json
import os
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from ..errors import TargetError

# Every script from `--script` has a line that starts so.
SCRIPT_MARK = "Seen with "
BLANK_PAGE = "<!doctype html><title>optconform</title>Verdict: not judged\n"
_CODE = (*importlib.machinery.all_suffixes(), ".pyi", ".ipynb")


class Output(NamedTuple):
    """A file that a command will write, if it has a path."""

    path: str | None
    # What an older file there is to say until the run has something better.
    blank: str | None = None
    is_script: bool = False


def reserve(outputs: Iterable[Output], inputs: Iterable[str | None]) -> None:
    """Call this before any work. An input is a file, or a target or rule that names its module."""
    named = [(output.path, output) for output in outputs if output.path]
    if len({os.path.realpath(name) for name, _ in named}) < len(named):
        raise TargetError("each report needs a file of its own")
    sources = [file for name in filter(None, inputs) for file in _files_behind(name)]
    for name, output in named:
        try:
            obstacle = _obstacle(Path(name), sources, output.is_script)
        except OSError as error:
            obstacle = error.strerror
        if obstacle:
            raise TargetError(f"cannot write {name}: {obstacle}")
    for name, output in named:
        if output.blank and os.path.isfile(name):
            write_whole(name, output.blank)


def _files_behind(name: str) -> list[str]:
    source = name.rpartition(":")[0]
    names = name, source, f"{source.replace('.', os.sep)}.py"
    return [each for each in names if os.path.isfile(each)]


def _obstacle(path: Path, sources: Iterable[str], is_script: bool) -> str | None:
    if path.is_dir():
        return "it is a directory"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    if _is_stream(path):
        return None
    if path.exists() and any(map(path.samefile, sources)):
        return "it is also an input"
    # An optimizer can import any module at any time, so no code is safe to replace.
    is_code = path.exists() and path.resolve().name.endswith(_CODE)
    if is_code and not (is_script and _is_empty_or_our_script(path)):
        return "it is code, which the optimizer may need; delete it, or choose another name"
    _draft(path).touch()
    _draft(path).unlink()
    return None


def _is_empty_or_our_script(path: Path) -> bool:
    header = path.read_bytes().splitlines()[:4]
    return not header or any(line.startswith(f"# {SCRIPT_MARK}".encode()) for line in header)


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


def page_module(package: str) -> Any:
    """Import the module that renders a package's HTML page."""
    try:
        return importlib.import_module(f"optconform.{package}.page")
    except ImportError as error:
        raise TargetError("an HTML report needs: pip install jinja2 matplotlib") from error


def json_text(document: Any) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _is_stream(path: Path) -> bool:
    """Whether a path is one such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


def _draft(path: Path) -> Path:
    return path.resolve().with_name(f".optconform-{os.getpid()}.part")
