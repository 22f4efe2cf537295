"""Other people's optimizers on shards, and the Triton example. tox's `libraries` runs this."""

import pytest

import optconform
from tests import commands, manual

timm = pytest.importorskip("timm")


def test_timms_lamb_takes_the_same_steps_on_shards():
    report = optconform.check("timm.optim:Lamb", "lamb", ranks=2, select="sharded_ loop")
    assert (report.verdict, report.skipped) == ("conforms", {})


def test_the_triton_example_conforms_in_the_interpreter(tmp_path):
    pytest.importorskip("triton")
    target = f"{commands.ROOT}/examples/triton_adam.py:TritonAdam"
    command = ["optconform", "check", target, "-k", "float32 and (updates or sizes or layout)"]
    result = commands.run(command, tmp_path, TRITON_INTERPRET="1")
    assert result.returncode == 0, result.text


@pytest.mark.parametrize("page", manual.pages_for("libraries"), ids=lambda page: page.name)
def test_the_manuals_commands_for_these_libraries(page, tmp_path):
    pytest.importorskip("triton")
    manual.run_page(page, tmp_path, "libraries")
