"""The lines between the parts. import-linter holds their order; the rest is read off the source."""

import ast
import re

import pytest

from optconform.adapters import APIS
from tests.commands import ROOT

TOPS = {name: f"optconform.{name}" for name in ("reference", "conformance", "implementations")}
TOPS["src/optconform"] = "optconform"
SOURCES = {
    path: ".".join([package, *path.parent.relative_to(ROOT / top).parts])
    for top, package in TOPS.items()
    for path in sorted((ROOT / top).rglob("*.py"))
    if path == path.resolve()
}


def nodes(path, kinds):
    return [
        node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, kinds)
    ]


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_each_folder_says_its_job():
    folders = [path for path in SOURCES if path.name == "__init__.py"]
    assert all(ast.get_docstring(ast.parse(path.read_text("utf-8"))) for path in folders)


def test_conformance_holds_the_checks_alone():
    names = {path.name for path, package in SOURCES.items() if "conformance" in package}
    assert all(name.startswith("test_") for name in names - {"__init__.py"})


def test_the_checks_import_from_the_harness_alone():
    imported = {
        "." * node.level + node.module
        for path in (ROOT / "conformance").glob("test_*.py")
        for node in nodes(path, ast.ImportFrom)
    }
    ours = {module for module in imported if module.startswith(("..", "optconform"))}
    assert ours == {"optconform.harness"}


def test_the_suite_uses_no_private_name_of_another_package():
    defined = {}
    for path, package in SOURCES.items():
        names = [node.name for node in nodes(path, (ast.FunctionDef, ast.ClassDef))]
        names += [n.attr for n in nodes(path, ast.Attribute) if isinstance(n.ctx, ast.Store)]
        for name in filter(is_private, names):
            defined.setdefault(name, set()).add(package)
    trespasses = []
    for path, package in SOURCES.items():
        for node in nodes(path, ast.Attribute):
            is_suite = not re.search("reference|implementations", package)
            if is_suite and package not in defined.get(node.attr, {package}):
                trespasses.append((path.name, node.attr))
        for node in nodes(path, ast.ImportFrom):
            parts = [*(node.module or "").split("."), *(alias.name for alias in node.names)]
            outside = node.level > 1 or parts[0] == "optconform"
            if outside and "._" not in package and any(map(is_private, parts)):
                trespasses.append((path.name, node.module))
    assert not trespasses


@pytest.mark.parametrize(
    "folder", ["numerics", "report", "port", "runner", "explain", "plugin", "conformance"]
)
def test_only_the_adapters_choose_a_mode_by_its_name(folder):
    # "fused" is also this project's own port, and "function" an attribute of pytest's items.
    modes = {mode.name for api in APIS for mode in api.modes} - {"fused", "function"}
    for path in (ROOT / "src/optconform" / folder).glob("*.py"):
        assert not modes & {node.value for node in nodes(path, ast.Constant)}, path
