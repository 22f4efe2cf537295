"""The plugin that every pytest run loads. It does nothing unless that run names the suite."""

from __future__ import annotations

import os

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    named = early_config.known_args_namespace.file_or_dir
    unless_named = [*early_config.getini("testpaths"), "."]
    # An option that pytest does not know yet leaves its value among the paths.
    if any(map(_is_the_suite, [*named, *unless_named] if _lacks_a_path(named) else named)):
        early_config.pluginmanager.import_plugin(f"{__package__}.hooks")


def _lacks_a_path(arguments: list[str]) -> bool:
    return not any(os.path.exists(argument.partition("::")[0]) for argument in arguments)


def _is_the_suite(argument: str) -> bool:
    name = argument.partition("::")[0]
    if name == "optconform" or name.startswith("optconform.conformance"):
        return True
    folders = name, os.path.dirname(name), os.path.join(name, "conformance")
    return any(
        os.path.isfile(os.path.join(folder, "report", "report.schema.json")) for folder in folders
    )
