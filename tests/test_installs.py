"""Each job runs from each kind of install. tox's `installs` environment runs this."""

import os
import re
import shlex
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
    ("check torch.optim:R* -k checkpoint_resume --html library.html", 0, "Rprop +conforms"),
    ("check v1 --rule adam --device cpu:1 -k stays_on_the_device", 0, "conforms on CPU:1"),
    ("check torch.optim:Adamax --ranks 2 -k sharded_steps", 0, "conforms on 2 ranks"),
    ("check torchao.optim:AdamW8bit -k packed_formula", 0, "quantizes its state"),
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


def test_toxs_commands_and_the_record(checkout):  # noqa: F811
    """Those that name no environment get the quickest."""
    record = (checkout / "benchmarks/verdicts.json").read_text("utf-8")
    nested = "env -u TOX_WORK_DIR TOXENV=mlx TOX_OVERRIDE=testenv.pass_env+=PYTEST_ADDOPTS"
    for command in manual.commands_for("installs"):
        if command.startswith("tox"):
            options = " ".join(map(shlex.quote, ONE_CASE)) * ("--impl" in command)
            printed = manual.output_of(["bash", "-c", f"{nested} {command}"], checkout, 0, options)
            assert ("Verdict: conforms" if options else "is as recorded") in printed
    call(sys.executable, "-m", "benchmarks.scoreboard", cwd=checkout)
    assert (checkout / "benchmarks/verdicts.json").read_text("utf-8") == record


def test_the_benchmark_of_costs():
    printed = call(sys.executable, "-m", "benchmarks.cost", "identify tensorflow", cwd=ROOT)
    assert re.search(r"AdamOptimizer` \| \d+ s \| [\d.]+ s \| [\d.]+ \| 3 \|", printed)


def test_any_other_command_is_that_of_ci():
    for command in manual.commands_for("installs"):
        assert re.search("^tox|--impl=fused|--no-deps|test", command)
