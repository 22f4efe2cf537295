"""Stock optimizers, on the checks where they differ. tox runs the whole suite on them."""

import runpy

import pytest

import optconform
from optconform.events import STEP, Action, Event
from optconform.harness import Case
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.runner.plan import plans_of
from optconform.runner.scenarios import assert_survives, newborn
from tests.commands import ROOT
from tests.ports import catalogue
from tests.verdicts import assert_earned, outcomes


@pytest.mark.slow
def test_keras_fails_on_repeated_indices_for_as_long_as_its_bug_stands(run, capsys):
    runpy.run_path(ROOT / "examples/reproducers/keras__repeated_rows.py")
    has_bug = capsys.readouterr().out.startswith("reproduced")
    cases = "(dense_updates or repeated_indices or xla) and float32 and not session"
    result = run("optconform", "check", "keras.optimizers:Adam", "--rule=adam", "-n0", "-k", cases)
    assert result.returncode == has_bug, result.text
    assert result.text.count("sum of squares") == has_bug
    assert result.text.count("Adam/adam: repeated indices are not summed") == has_bug


@pytest.mark.parametrize(
    "port", load_ports(["v1", "tf-keras"], Selection("adam")), ids=lambda p: p.name
)
def test_stock_adam_conforms_with_low_precision_hazards(port):
    assert outcomes(port, "dense_updates", "repeated_indices", "changing_rate") == {"passed"}
    assert outcomes(port, "float16_range", "bfloat16_settings", "float64_accuracy") == {"hazard"}


def test_the_fused_radam_conforms_strictly():
    """It uses all that the fused optimizers share. CI runs the whole main job."""
    report = optconform.check("fused", "radam", strict=True, select="eager")
    assert (len(report.ports), report.verdict) == (2, "conforms"), report
    for own in report.ports.values():
        assert_earned(own)


def test_adamw_agrees_with_keras():
    (port,) = load_ports(["keras"], Selection("adamw"))
    assert outcomes(port, "free_running_weights", "each_hyperparameter") == {"passed"}


def test_a_rule_that_was_written_for_the_last_release_still_works():
    lion = f"{ROOT}/tests/stored/lion.py:Lion"
    (port,) = load_ports(["keras.optimizers:Lion"], Selection(lion))
    assert outcomes(port, "free_running_weights", "each_hyperparameter") == {"passed"}
    (impostor,) = load_ports(["keras.optimizers:AdamW"], Selection(lion))
    assert outcomes(impostor, "large_weights") == {"failed"}


def test_a_rules_clock_stands_still_in_a_skipped_step_and_runs_for_a_late_variable():
    _, legacy = load_ports(["tf-keras"], Selection("nadam"))
    assert outcomes(legacy, "loss_scaling") == {"passed"}
    events = (Event(Action.SET, "beta1"), STEP, Event(Action.ADD_VARIABLE), STEP)
    with Case(next(plans_of(catalogue.CHECKS["checkpoint_resume"], legacy))) as case:
        assert_survives(case.plan, newborn(case, events), events)


@pytest.mark.parametrize(
    ("rule", "check"), [("lion", "cancelling_gradients"), ("adamax", "resume_in_other_dtypes")]
)
def test_an_inexact_average_and_a_missing_bfloat16_kernel_are_no_faults(rule, check):
    port = load_ports(["tf-keras"], Selection(rule))[-1]
    assert outcomes(port, check) == {"passed"}
