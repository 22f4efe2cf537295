"""Checks of a user's own, and `optconform.cases` under other test runners."""

import shlex
import unittest

import keras
import optax
import pytest
import tensorflow as tf
import tf_keras
import torch

import optconform
from optconform import Implementation, reference
from tests.commands import ROOT, run
from tests.verdicts import cases_in

EXAMPLE = ROOT / "examples/my_port"


def torch_adam(names):
    class Adam(torch.optim.Adam):
        def reset(self):
            for state in self.state.values():
                for name in names:
                    state[name].zero_()

    return Adam


def keras_adam(names):
    class Adam(keras.optimizers.Adam):
        def reset(self):
            for slot in self._momentums + self._velocities * ("exp_avg_sq" in names):
                slot.assign(0 * slot)

    return Adam


def v1_adam(names):
    class Adam(tf.compat.v1.train.AdamOptimizer):
        def reset(self):
            slots = [x for name in "mv"[: len(names)] for x in self._slots[name].values()]
            return [slot.assign(tf.zeros_like(slot)) for slot in slots]

    return Adam


def resets(judge, **how):
    def reset(start):
        run = start()
        run.step(4)
        run.call(run.optimizer.reset)
        run.expect_reset(**how)
        run.step(4)
        getattr(run, f"assert_matches_{judge}")()

    return reset


def checked(optimizer, check, *rule, select="", **options):
    return optconform.check(
        optimizer, *rule, checks=[check], select=f"own_checks {select}", **options
    )


def outcomes(report):
    return {x["outcome"] for x in cases_in(report)} - {"skipped"}


@pytest.mark.parametrize(
    ("make", "judge", "options"),
    [
        (torch_adam, "reference", {"rule": "adam"}),
        (torch_adam, "reference", {"against": torch.optim.Adam}),
        (torch_adam, "plain_run", {"rule": "none"}),
        (keras_adam, "reference", {"rule": "adam", "select": "dense-float32"}),
        (v1_adam, "reference", {"rule": "adam", "select": "dense-float32"}),
    ],
)
def test_a_reset_is_judged_in_every_mode(make, judge, options):
    check = resets(judge, keeps_step_count=True)
    correct, wrong = (
        checked(make(x), check, **options) for x in (["exp_avg", "exp_avg_sq"], ["exp_avg"])
    )
    assert (outcomes(correct), outcomes(wrong)) == ({"passed"}, {"failed"})
    assert sum(x["outcome"] == "passed" for x in cases_in(correct)) >= 3
    assert [x.headline for x in wrong.findings] == ["the check reset fails"]


def test_the_step_count_is_a_part_of_a_reset():
    moments = ["exp_avg", "exp_avg_sq"]
    assert checked(torch_adam([*moments, "step"]), resets("reference"), "adam")
    assert not checked(torch_adam(moments), resets("reference"), "adam")


@pytest.mark.parametrize("judge", ["reference", "plain_run"])
@pytest.mark.parametrize(("rate", "conforms"), [(0.25, True), (0.26, False)])
def test_a_method_may_change_a_setting(judge, rate, conforms):
    def sets(start):
        run = start([(5, 3)], learning_rate=0.5)
        run.step(30)
        run.call(run.optimizer.param_groups[0].update, lr=rate)
        run.expect_settings(learning_rate=0.25)
        run.step(2)
        getattr(run, f"assert_matches_{judge}")()

    assert checked(torch.optim.Adamax, sets, select="dense-float32").conforms == conforms


@pytest.mark.parametrize(("is_reset", "conforms"), [(True, True), (False, False)])
def test_optax_has_its_state_replaced(is_reset, conforms):
    def restarts(start):
        run = start()
        run.step(3)
        run.state = run.call(run.optimizer.init, run.variables) if is_reset else run.state
        run.expect_reset()
        run.step(3)
        run.assert_matches_reference()

    assert checked(optax.adam, restarts, "adam", select="float32").conforms == conforms


def typo(start):
    start().optimizer.rest()


def idle(start):
    pass


def hasty(start):
    run = start()
    run.step()
    run.expect_reset()
    run.assert_matches_reference()


def forgetful(start):
    run = start()
    run.expect_reset()
    run.step()


def calls_too_soon(start):
    run = start()
    run.call(run.optimizer.zero_grad())


def lacks_an_argument(start):
    run = start()
    run.call(run.optimizer.load_state_dict.__func__)


def asserts(start):
    assert start().weights[0].size == 0, "it is not empty"


def raises(start):
    run = start()
    run.call(run.optimizer.add_param_group, None)


@pytest.mark.parametrize(
    ("check", "level", "words"),
    [
        (typo, "error", "your check typo raised AttributeError"),
        (idle, "error", "never called start()"),
        (hasty, "error", "take some steps"),
        (forgetful, "error", "calls no assert_matches_ method"),
        (calls_too_soon, "error", "pass the method without calling it"),
        (lacks_an_argument, "error", "missing a required argument"),
        (asserts, "fault", "it is not empty"),
        (raises, "fault", "`add_param_group` raised TypeError"),
    ],
)
def test_who_is_to_blame(check, level, words, tmp_path):
    report = checked(
        torch.optim.Adamax, check, select="dense-float32-loop", script=tmp_path / "s.py"
    )
    assert ([x.level for x in report.findings], bool(report)) == ([level], False)
    assert words in str(report)
    assert "suite" not in str(report)
    assert "test_own.py" not in str(report)


@pytest.mark.parametrize("optimizer", [tf_keras.optimizers.legacy.Adam, keras.optimizers.Adam])
def test_a_call_returns_its_result_in_a_session(optimizer):
    def returns(start):
        run = start()
        assert run.call(lambda: {"a": 7}) == {"a": 7}
        run.step(2)
        if hasattr(run.optimizer, "get_weights"):
            run.call(run.optimizer.set_weights, run.call(run.optimizer.get_weights))
        run.step(2)
        run.assert_matches_reference()

    assert outcomes(checked(optimizer, returns, "adam", select="dense-float32-session")) == {
        "passed"
    }


@pytest.mark.parametrize(("decay", "conforms"), [(0.125, True), (0, False)])
def test_an_option_is_on_when_it_is_named(decay, conforms):
    def decays(start):
        run = start(weight_decay=0.125, amsgrad=True)
        assert run.optimizer.defaults["amsgrad"]
        run.optimizer.param_groups[0]["weight_decay"] = decay
        run.step(3)
        run.assert_matches_reference()

    assert checked(torch.optim.Adam, decays, select="dense-float32-loop").conforms == conforms


def test_checks_need_names():
    with pytest.raises(ValueError, match="each with a name of its own"):
        Implementation.from_class(torch.optim.Adam, reference.Adam, checks=[lambda start: None])


def test_cases_end_as_unittest_knows():
    wrong = optconform.cases(torch_adam(["exp_avg"]), "adam", checks=resets("reference"))
    named = {case.name: case for case in wrong}
    assert named["dense_updates-Adam/adam-dense-float32-loop"].run() is None
    with pytest.raises(unittest.SkipTest, match="not offered"):
        named["sparse_updates-Adam/adam-sparse-float32-loop"].run()
    with pytest.raises(AssertionError, match="the check reset fails"):
        named["own_checks-Adam/adam-reset-dense-float32-loop"].run()


@pytest.mark.parametrize(
    ("command", "passed"),
    [
        ("unittest my_port_test -k reset_moments_dense_float32", "OK (skipped=1)"),
        pytest.param(
            "pytest -p no:cacheprovider my_port_test.py -k reset_moments_dense_float32",
            "3 passed, 1 skipped",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_examples_own_check(command, passed):
    result = run(command.split(), EXAMPLE)
    assert (result.returncode, passed in result.text) == (0, True), result.text


def test_the_command_that_reproduces_a_failed_check(run, tmp_path):
    (tmp_path / "port.py").write_text(
        "from optconform import Implementation, reference\n"
        "from tests.ports.arrays import Adam\n"
        "def moves(start):\n"
        "    assert start().dtype != 'float16'\n"
        "PORT = Implementation.from_class(Adam, reference.Adam, checks=[moves])"
    )
    first = run("optconform", "check", "port.py:PORT", "-n0", "-k", "moves", PYTHONPATH=str(ROOT))
    command = shlex.split(first.text.partition("reproduce:")[2].splitlines()[0])
    again = run(*command, PYTHONPATH=str(ROOT))
    assert (first.returncode, again.returncode) == (1, 1)
    assert "the check moves fails (moves, dense, float16, arrays)" in again.text
