"""Each job runs from each kind of install. tox's `installs` environment runs this."""

import os
import re
import sys

import pytest

from tests import manual
from tests.commands import ONE_CASE, ROOT, run
from tests.test_packaging import call, checkout, git_url, install, wheel  # noqa: F401

pytestmark = pytest.mark.skipif(
    os.environ.get("TOX_ENV_NAME") != "installs", reason="it takes minutes: tox -e installs"
)

SQUASH, RECIPES = "examples/laws/squash.py", "examples/recipes"
# Each with its exit code, and a part of what it prints.
JOBS = [
    (f"check {SQUASH}:Slow --rule none -k checkpoint_resume", 0, "Verdict: consistent"),
    (f"check {SQUASH}:Fast --against {SQUASH}:Slow -k dense_updates", 1, "never moves vectors"),
    ("check torch.optim:R* -k checkpoint_resume --html library.html", 0, "Rprop +consistent"),
    ("check v1 --rule adam --device cpu:1 -k stays_on_the_device", 0, "conforms .* on CPU:1"),
    ("check torch.optim:Adamax --ranks 2 -k sharded_steps", 0, "conforms .* on 2 ranks"),
    ("check torchao.optim:AdamW8bit -k packed_formula", 0, "packs its state"),
    (
        f"compare {RECIPES}/in_torch.py:recipe {RECIPES}/in_keras.py:first_try --steps 300",
        1,
        "biases and norm scales decay in B and not in A",
    ),
]


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_each_job_runs_outside_the_checkout(source, install, request, tmp_path):  # noqa: F811
    python = install(str(request.getfixturevalue(source)))
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "examples").symlink_to(ROOT / "examples")
    main_job = ["pytest", "--pyargs", "optconform.conformance", "--impl=fused", *ONE_CASE]
    assert "12 passed" in run(main_job, elsewhere, python=python).text
    for words, code, expected in JOBS:
        result = run(["optconform", *words.split()], elsewhere, python=python)
        assert result.returncode == code, result.text
        assert re.search(expected, result.text), result.text


def the_command(words):
    (command,) = [line for line in manual.commands_for("installs") if words in line]
    return command


def test_the_readmes_first_command(checkout):  # noqa: F811
    printed = manual.output_of(["bash", "-c", the_command("--impl=fused")], checkout)
    assert "Verdict: conforms" in printed


def test_the_light_install(checkout):  # noqa: F811
    call(sys.executable, "-m", "venv", ".venv", cwd=checkout)
    job = "optconform check tests/ports/arrays.py:Adam && ! pip show tensorflow"
    script = f". .venv/bin/activate && {the_command('--no-deps')} && {job}"
    assert "Verdict: conforms" in manual.output_of(["bash", "-c", script], checkout)


def test_the_other_commands_are_those_of_ci_or_name_toxs_environments():
    known = call(sys.executable, "-m", "tox", "list", "--no-desc", cwd=ROOT).split()
    for command in manual.commands_for("installs"):
        assert command.startswith("tox") or re.search("--impl=fused|--no-deps|test", command)
        assert set(re.findall(r"^tox -e (\S+)", command)) <= set(known)
