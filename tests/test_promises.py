"""What the docs of the last release show still works. stored/interface.json lists it."""

import functools
import importlib
import inspect
import json
import subprocess
import sys

import pytest

from optconform._cli import main
from optconform.port.loading import load_ports
from optconform.port.registry import find_rule, registered
from optconform.port.selection import Selection
from optconform.runner.plan import require_known_words
from tests.commands import ROOT, environment
from tests.ports.catalogue import CHECKS

RELEASED = json.loads((ROOT / "tests/stored/interface.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_public_name_keeps_its_arguments_and_gains_only_optional_ones(name):
    module, attribute = name.split(":")
    found = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    now = {
        str(p.replace(annotation=p.empty)).replace("<factory>", "{}"): p
        for p in inspect.signature(found).parameters.values()
    }
    released = RELEASED["signatures"][name]
    # A rule's fields go by keyword.
    order = sorted if hasattr(found, "slots") and hasattr(found, "step") else list
    assert order(argument for argument in now if argument in released) == order(released)
    assert all(p.default is not p.empty for text, p in now.items() if text not in released)


@pytest.mark.parametrize("command", RELEASED["options"])
def test_a_command_keeps_its_options(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(RELEASED["options"][command]) <= set(
        capsys.readouterr().out.replace("=", " ").split()
    )


def test_pytest_keeps_its_options(tmp_path):
    command = [sys.executable, "-m", "pytest", "--pyargs", "optconform.conformance", "--help"]
    shown = subprocess.check_output(command, cwd=tmp_path, env=environment(), text=True)
    options = {"--impl", *(f"--impl-{option[2:]}" for option in RELEASED["options"]["check"])}
    assert options <= set(shown.replace("=", " ").split())


def test_checks_targets_and_rules_keep_their_names():
    assert set(RELEASED["checks"]) <= set(CHECKS)
    assert set(RELEASED["targets"]) <= set(registered())
    assert all(find_rule(name).__name__.lower() == name for name in RELEASED["rules"])


def test_every_word_of_a_cases_id_is_still_taken():
    words = RELEASED["words"] + RELEASED["checks"]
    (port,) = load_ports(["v1"], Selection("adam", unsupported=words))
    require_known_words(port)
    assert set(port.implementation.unsupported) == set(words)
