"""What a library's CI meets: several targets, GitHub Actions, and ports that misbehave."""

import html
import json
import re
import shlex

import pytest
import torch

import optconform
from tests.commands import ONE_CASE
from tests.ports import arrays
from tests.test_baseline import LIBRARY

HOSTILE = "x\n::error::forged ##[error]forged | <b>@someone</b> 100%0A"


def test_each_of_several_targets_gets_a_row(run, tmp_path):
    (tmp_path / "a.py").write_text(f"{LIBRARY}\nclass Broken(Descent):\n    __init__ = None")
    (tmp_path / "b.py").write_text(LIBRARY.replace("x - self.lr", "x - 3 * self.lr"))
    targets = "a.py:Descent", "a.py:MySGD", "a.py:Broken", "--rule=sgd", "b.py:Descent"
    selected = "Descent and dense_updates and float32"
    result = run("optconform", "check", *targets, "-n0", "--json=r.json", "-k", selected)
    report = json.loads((tmp_path / "r.json").read_text())
    rows = {
        x["name"]: x.get("verdict") or x["result"] for x in report["ports"] + report["left_out"]
    }
    assert rows == {
        "a.Descent/sgd": "conforms",
        "b.Descent/sgd": "does not conform",
        "MySGD/sgd": "not run",
        "Broken": "not judged",
    }
    assert all(
        re.search(f"^{name} +{row}", result.text, re.MULTILINE) for name, row in rows.items()
    )
    again = run(*shlex.split(report["ports"][1]["findings"][0]["reproduce"]), "-n0")
    assert (result.returncode, again.returncode) == (1, 1), again.text


def test_two_classes_of_one_name_in_a_list_are_told_apart_by_their_modules():
    report = optconform.check([torch.optim.Adam, arrays.Adam], select="dense_updates float64")
    assert list(report.ports) == ["torch.optim.adam.Adam/adam", "tests.ports.arrays.Adam/adam"]


def test_a_target_that_crashes_while_it_loads_leaves_the_others(run, tmp_path):
    crashing = "\nimport os\nclass Crash(Descent):\n    def step(self, w, g): os.abort()"
    (tmp_path / "a.py").write_text(LIBRARY + crashing)
    result = run("optconform", "check", "a.py:Crash", "a.py:Descent", *ONE_CASE)
    assert result.returncode == 1
    assert re.search(r"Descent/sgd +conforms.*\nCrash +fault +the port crashed", result.text)


def test_github_gets_an_annotation_and_a_table_in_which_text_stays_text(run, tmp_path):
    late = f"""
class Late(Descent):
    def step(self, weights, gradients):
        self.count = getattr(self, "count", 0) + (weights[0].dtype == "float16")
        if self.count > 1:
            raise type({HOSTILE!r}, (Exception,), {{}})({HOSTILE!r})
        return super().step(weights, gradients)
"""
    (tmp_path / "a,b.py").write_text(LIBRARY + late)
    variables = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    arguments = "a,b.py:Descent", "a,b.py:Late", "-n0", "-k", "dense_updates"
    lines = run("optconform", "check", *arguments, **variables).text.splitlines()
    (command,) = [x for x in lines if x.lstrip().startswith("::") or "##[" in x]
    line = (LIBRARY + late).splitlines().index("class Late(Descent):") + 1
    assert command.startswith(f"::error file=a%2Cb.py,line={line},title=optconform%3A Late/sgd::")
    assert "100%250A" in command
    *_, correct, wrong = (tmp_path / "summary.md").read_text().splitlines()
    assert "<code>Descent</code> | <code>conforms</code>" in correct
    assert (wrong.count("|"), "<b>" in wrong, "@" in wrong) == (5, False, False)
    assert "| <b>@someone</b>" in html.unescape(wrong)


def test_pytests_variables_are_not_for_check(run, tmp_path):
    (tmp_path / "a.py").write_text(LIBRARY)
    foreign = {
        "PYTEST_ADDOPTS": "--lf",
        "PYTEST_PLUGINS": "gone",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    result = run("optconform", "check", "a.py:Descent", *ONE_CASE, **foreign)
    assert result.returncode == 0, result.text


def test_endless_printing_fills_no_disk(run, tmp_path):
    loud = """
import os, time
class Loud(Descent):
    def step(self, weights, gradients):
        while weights[0].dtype == "float16":
            print("x" * 100_000)
            time.sleep(0.002)
            with open("sizes", "a") as sizes:
                print(os.fstat(1).st_size, file=sizes)
        return super().step(weights, gradients)
"""
    (tmp_path / "a.py").write_text(LIBRARY + loud)
    result = run("optconform", "check", "a.py:Loud", "--timeout=4", "-k", "dense_updates")
    sizes = list(map(int, (tmp_path / "sizes").read_text().split()))
    assert "the port hung" in result.text
    assert 0 < max(sizes) < len(sizes) * 100_000 / 2


def test_a_wrapper_without_state_is_judged():
    class Wrapper(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01, momentum=0.9):
            self.inner = torch.optim.SGD(params, lr, momentum)
            self.param_groups, self.step = self.inner.param_groups, self.inner.step

    class WithoutGroups(Wrapper):
        def __init__(self, params, lr=0.01):
            super().__init__(params, lr)
            del self.param_groups

    assert optconform.check(Wrapper, select="dense_updates float32").verdict == "conforms"
    with pytest.raises(optconform.TargetError, match=r"^WithoutGroups: .* 'param_groups'$"):
        optconform.check(WithoutGroups)


@pytest.mark.parametrize("arguments", [{"name": "Old"}, {"learning_rate": 0.1}])
def test_a_class_for_keras_2_is_told_of_tf_keras(arguments):
    import keras

    class Old(keras.optimizers.Optimizer):
        def __init__(self, learning_rate=0.01):
            super().__init__(**arguments)

        def _resource_apply_dense(self, gradient, variable):
            return variable.assign_sub(0.01 * gradient)

    with pytest.raises(optconform.TargetError, match="pip install tf_keras") as raised:
        optconform.check(Old)
    assert "--arg" not in str(raised.value)
