"""Import a target from its own folder, and never from another target's or from a stale copy."""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
import sysconfig
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ..adapters import APIS

_LIBRARIES = {"numpy", "optconform", *(package for api in APIS for package in api.packages)}


class Folder:
    """An import finder whose modules come before all but the standard library and the frameworks.

    Two folders can each have a `core.py`, so one takes its modules along when it is left.
    """

    # The one whose modules are loaded.
    _last: ClassVar[Folder | None] = None

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._names: set[str] = set()
        self._set_aside: dict[str, ModuleType] = {}

    def use(self) -> None:
        if self in sys.meta_path:
            return
        leave_folders()
        if Folder._last not in (None, self):
            Folder._last._set_modules_aside()
            sys.modules.update(self._set_aside)
        Folder._last = self
        sys.meta_path.insert(0, self)

    def _set_modules_aside(self) -> None:
        own = [name for name in sys.modules if name.partition(".")[0] in self._names]
        self._set_aside = {name: sys.modules.pop(name) for name in own}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [self._path]) if path is None else None
        if spec is None or (name not in self._names and _is_library(name)):
            return None
        # A plain folder is a package only if nothing else has its name.
        others = [
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        ]
        if not spec.has_location and any(finder.find_spec(name, None) for finder in others):
            return None
        self._names.add(name)
        return spec

    def import_module(self, name: str) -> Any:
        """Import as `python -m` does, where the folder's module wins even over a framework's."""
        self.use()
        top = name.partition(".")[0]
        spec = PathFinder.find_spec(top, [self._path])
        if spec and spec.has_location and top not in sys.modules:
            self._names.add(top)
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            # Some packages have namespaces that exist only as attributes.
            parent, _, child = name.rpartition(".")
            is_missing = parent and f"{name}.".startswith(f"{error.name}.")
            if is_missing and hasattr(self.import_module(parent), child):
                return getattr(self.import_module(parent), child)
            raise

    def import_file(self, path: Path) -> ModuleType:
        self.use()
        name = re.sub(r"\W", "_", path.stem)
        while name in sys.modules or _is_library(name):
            if getattr(sys.modules.get(name), "__file__", None) == str(path):
                return sys.modules[name]
            name += "_"
        spec: Any = importlib.util.spec_from_file_location(name, path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        self._names.add(name)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module


def leave_folders() -> None:
    """Let imports go their usual way again. Modules that are loaded stay, as after any import."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, Folder)]


def folder_of(target: str) -> Folder | None:
    """Return a file's own folder, the working directory for a module, or None for a name."""
    source = target.rpartition(":")[0]
    if not source:
        return None
    return _folder(Path(source).resolve().parent if source.endswith(".py") else Path.cwd())


_folder = functools.lru_cache(maxsize=None)(Folder)


def _is_library(name: str) -> bool:
    standard = sysconfig.get_paths()["stdlib"]
    spec = PathFinder.find_spec(name, [standard, f"{standard}/lib-dynload"])
    return bool(name in _LIBRARIES or spec or BuiltinImporter.find_spec(name))
