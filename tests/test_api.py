"""`check`, `identify` and `parametrize_with_checks`, and ports on plain arrays."""

import logging
import random
import sys
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import optconform
from optconform import Implementation, reference
from tests.commands import ARRAYS, ROOT
from tests.ports import arrays, torch_rules


def test_a_right_port_conforms_and_prints_as_the_terminal_does():
    report = optconform.check(arrays.Adam)
    assert report.conforms
    assert (report.variants, report.findings) == ({"epsilon_style": "paper"}, [])
    assert "Verdict: conforms: " in str(report) == repr(report)
    assert "NumPy cannot: hold bfloat16" in report.skipped


def test_a_finding_is_typed_and_says_how_to_see_it_again():
    report = optconform.check(arrays.ForgetfulAdam, rule="Adam", select="checkpoint")
    (finding,) = report.findings
    assert (bool(report), report.verdict, finding.level) == (False, "does not conform", "fault")
    again = optconform.check(arrays.ForgetfulAdam, rule=reference.Adam, select=finding.cases[0])
    assert f"select={finding.cases[0]!r}" in str(report)
    assert again.to_dict()["ports"][0]["counts"]["failed"] == 1


@pytest.mark.parametrize(
    "optimizer",
    [
        arrays.descent,
        f"{ARRAYS}:HatAdam",
        Implementation(reference.SGD, lambda h: arrays.descent(h.learning_rate)),
        [arrays.Adam, arrays.HatAdam],
    ],
)
def test_a_factory_a_target_an_implementation_and_a_list_are_taken(optimizer):
    assert optconform.check(optimizer, select="dense_updates").conforms


def test_a_plain_port_need_not_save_or_take_every_dtype():
    report = optconform.check(arrays.SinglePrecisionAdam, select="dtypes")
    assert report.conforms
    assert "not offered: float16 (TypeError: the kernel takes only floats)" in report.skipped
    (reason,) = optconform.check(arrays.descent, select="checkpoint_resume").skipped
    assert "the methods save and load" in reason


def test_what_cannot_be_judged_says_why():
    found = optconform.identify(arrays.Cubic)
    assert (found.rule, found.exact, "fits no rule" in str(found)) == (None, False, True)
    report = optconform.check(arrays.Cubic, select="downhill")
    assert (report.verdict, "fits no rule" in repr(report)) == ("not judged", True)
    with pytest.raises(optconform.TargetError, match="name the class"):
        optconform.check(arrays.Adam())


def test_a_class_that_is_defined_on_the_spot_leaves_the_process_as_it_was():
    class Noisy(torch.optim.Adam):
        def step(self, closure=None):
            torch.rand(1), np.random.rand(), random.random()
            return super().step(closure)

    def process():
        seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        hooks = list(sys.meta_path), list(sys.path), list(warnings.filters), dict(vars(Noisy))
        return seeds, hooks, logging.root.manager.disable, torch.is_grad_enabled()

    Noisy([torch.zeros(1)])
    with torch.no_grad():
        before = process()
        report = optconform.check([Noisy, f"{ARRAYS}:Adam"], select="closure loop")
        pickling = optconform.check(Noisy, select="event_pairs pickle loop")
        assert process() == before
    assert report.conforms
    assert "inside a function" in str(pickling)


@pytest.mark.parametrize(
    "scope", [torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")]
)
def test_the_callers_scopes_do_not_reach_the_port(scope):
    with scope():
        for cls, select in [(torch.optim.Adam, "closure"), (torch_rules.Muon, "dense_updates")]:
            assert optconform.check(cls, select=select).conforms


PRECISIONS = """\
import optconform, torch
backends = torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul

def settings():
    try:
        older = torch.get_float32_matmul_precision()
    except RuntimeError:
        older = "PyTorch refuses to say"
    return older, [backend.fp32_precision for backend in backends]

class Watched(torch.optim.SGD):
    def step(self):
        older, (_, *products) = settings()
        assert (older, products) == ("highest", ["ieee", "ieee"])
        super().step()

def assert_judged_and_left_alone():
    before = settings()
    assert optconform.check(Watched, "sgd", select="dense_updates float32 loop").conforms
    assert settings() == before

torch.backends.fp32_precision = "tf32"
assert_judged_and_left_alone()
torch.backends.fp32_precision = "none"
assert settings() == ("highest", ["none"] * 3), "the backends still inherit"
torch.backends.cuda.matmul.fp32_precision = "tf32"
assert_judged_and_left_alone()
torch.set_float32_matmul_precision("medium")
assert_judged_and_left_alone()
"""


def test_either_way_of_choosing_tf32_is_suspended_and_restored(tmp_path, run):
    (tmp_path / "script.py").write_text(PRECISIONS)
    result = run("script")
    assert result.returncode == 0, result.text


@pytest.mark.parametrize(("select", "is_complete"), [("", True), ("dense_updates", False)])
def test_the_report_on_one_of_several_is_complete_only_after_a_whole_run(select, is_complete):
    optimizers = [arrays.Adam, arrays.descent]
    ports = optconform.check(optimizers, select=select).ports
    for optimizer, report in zip(optimizers, ports.values()):
        alone = optconform.check(optimizer, select=select)
        assert report.to_dict()["complete"] is is_complete
        assert report.to_dict()["selection"] == alone.to_dict()["selection"]


def test_the_first_call_draws_no_random_number(tmp_path, run):
    (tmp_path / "script.py").write_text(
        "import random, optconform\n"
        "before = random.getstate()\n"
        f"print(optconform.check({ARRAYS + ':Adam'!r}, select='dense_updates'))\n"
        "assert random.getstate() == before"
    )
    result = run("script")
    assert result.returncode == 0, result.text


STRATEGY = """\
import keras, optconform, pytest, tensorflow as tf
two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
summed = lambda: strategy.run(lambda: tf.distribute.get_replica_context().all_reduce("SUM", 1.0))
tf.function(summed)()
assert optconform.check(keras.optimizers.SGD, "sgd", select="mirrored_strategy").conforms
assert tf.function(summed)().values[0] == 2
with strategy.scope(), pytest.raises(optconform.TargetError, match="within a strategy's scope"):
    optconform.check(keras.optimizers.SGD)
"""


@pytest.mark.slow
def test_the_callers_strategy_and_the_suites_leave_each_other_alone(tmp_path, run):
    (tmp_path / "script.py").write_text(STRATEGY)
    result = run("script")
    assert result.returncode == 0, result.text


def test_a_pattern_drops_no_class_from_a_users_tests():
    mark = optconform.parametrize_with_checks([f"{ARRAYS}:[AC]*", f"{ARRAYS}:[AU]*"])
    cases = {repr(case): case for case in mark.args[1]}
    with pytest.raises(pytest.fail.Exception, match="no licence key"):
        cases["not_judged-Unbuildable"].run()
    assert "not_judged-Cubic" not in cases
    cases["downhill-Cubic-dense-float32-arrays"].run()


def test_a_framework_that_has_started_is_named_as_the_reason_for_a_skip(tmp_path, run):
    (tmp_path / "script.py").write_text(
        "import optconform, tensorflow as tf\n"
        "tf.ones(1)\n"
        "print(optconform.check(tf.compat.v1.train.AdamOptimizer, select='second_cpu eager'))\n"
        "assert len(tf.config.list_logical_devices('CPU')) == 1"
    )
    result = run("script")
    assert (result.returncode, "once it has started" in result.stdout) == (0, True), result.text


OWN_TESTS = """\
import optconform
from tests.ports.arrays import Adam, Cubic, ForgetfulAdam

@optconform.parametrize_with_checks([Adam, ForgetfulAdam, Cubic])
def test_optimizers(case):
    case.run()

def test_something_else():
    assert True
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_three_lines_in_a_users_own_test_file(run, tmp_path, workers):
    (tmp_path / "test_own.py").write_text(OWN_TESTS)
    chosen = "(checkpoint_resume and Adam) or dense_updates or not_judged or something"
    result = run("pytest", workers, "-k", chosen, "--junitxml=junit.xml", PYTHONPATH=str(ROOT))
    assert "2 failed, 11 passed" in result.text, result.text
    assert result.text.count("FAULT: ForgetfulAdam/adam: after") == 1
    assert "Verdict: does not conform: 1 failed, 10 passed (11 of" in result.text
    assert "Cubic fits no rule" in result.text
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 2
