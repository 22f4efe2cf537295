"""Real libraries on shards and with a baseline, and the Triton example. tox runs this."""

import inspect

import pytest

import optconform
from tests import commands, manual
from tests.verdicts import named

timm = pytest.importorskip("timm")


def test_timms_lamb_takes_the_same_steps_on_shards():
    """With `caution`, it clamps a mean in place, which DTensor refuses."""
    report = optconform.check("timm.optim:Lamb", "lamb", ranks=2, select="sharded_ loop")
    assert report.verdict == "conforms"
    assert named(report, "skipped") == ["sharded_steps[Lamb/lamb-cautious-rows-dense-float32-loop]"]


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


def test_a_faulty_library_goes_green_with_a_baseline_and_red_on_a_slip(tmp_path):
    """torch-optimizer's RAdam already fails each check of groups."""
    copy = tmp_path / "radam.py"
    source = inspect.getsource(pytest.importorskip("torch_optimizer.radam"))
    source = source.replace("from .types", "from torch_optimizer.types")

    def check(text, option):
        copy.write_text(text)
        command = ["optconform", "check", "radam.py:RAdam", option, "-k", "multipliers"]
        return commands.run(command, tmp_path, PYTHONDONTWRITEBYTECODE="1").returncode

    assert check(source, "--json=old.json") == 1
    assert check(f"# The lines have moved.\n{source}", "--baseline=old.json") == 0
    slipped = source.replace("-weight_decay * lr", "-weight_decay * lr * 1.1")
    assert check(slipped, "--baseline=old.json") == 1
