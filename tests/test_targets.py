"""From a target on the command line to a port."""

import pytest

from optconform import Implementation, reference
from optconform.errors import NotOffered, TargetError
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.results import Outcome
from optconform.runner.plan import require_known_words
from tests.commands import BROKEN
from tests.ports import catalogue


def load(target, rule=None, **selection):
    ports = load_ports([target], Selection(rule, **selection))
    require_known_words(ports[0])
    return ports[0]


def first_result(port, check):
    return next(catalogue.results(port, [check]))[1]


def test_arguments_are_matched_by_their_usual_spellings():
    port = load(f"{BROKEN}:Terse", "ADAM", arguments=["scale=1"])
    match = "Terse(lr=h.learning_rate, betas=(h.beta1, h.beta2), eps=h.epsilon, scale=1)"
    assert port.built_as == match
    assert first_result(port, "dense_updates").outcome is Outcome.PASSED


def test_a_class_that_forwards_its_arguments_has_its_parents():
    assert "beta2=h.beta2" in load(f"{BROKEN}:Forwarding", "adam").built_as


def test_a_switch_that_the_rule_declares_is_turned_on():
    assert "amsgrad=True" in load("keras.optimizers:Adam", "amsgrad").built_as


@pytest.mark.parametrize("name", ["Adam", "AMSGrad", "RAdam", "PowerSign", "Adamirror"])
def test_the_rule_is_identified_when_not_given(name):
    assert load(f"optconform.implementations.fused.v1:{name}").rule_name == name.lower()


def test_a_feature_that_the_constructor_lacks_is_not_offered():
    result = first_result(load("tensorflow.compat.v1.train:AdamOptimizer", "adam"), "multipliers")
    assert (type(result.skip), result.reason) == (NotOffered, "not offered: lr_multiplier")


def test_a_capability_can_be_declined():
    port = load("v1", "adam", unsupported=["sparse=no embeddings here"])
    assert first_result(port, "repeated_indices").reason == "declined: no embeddings here"
    assert first_result(port, "dense_updates").outcome is Outcome.PASSED


def test_a_pinned_variant_is_enforced():
    result = first_result(load(f"{BROKEN}:PINNED_WRONGLY"), "dense_updates")
    assert result.outcome is Outcome.FAILED
    assert "follow epsilon_style=hat" in result.problem.causes[0]


def test_a_known_failure_that_passes_fails():
    result = first_result(load(f"{BROKEN}:STALE_EXCUSE"), "dense_updates")
    assert (result.outcome, result.problem.headline) == (Outcome.FAILED, "a known failure passes")


def test_an_ambiguous_match_prints_the_implementation_to_write():
    with pytest.raises(TargetError, match="could be lr or learning_rate") as refusal:
        load(f"{BROKEN}:TwoRates", "adam")
    assert "build=lambda h: TwoRates(beta1=h.beta1" in str(refusal.value)
    assert load(f"{BROKEN}:TwoRates", "adam", arguments=["lr=None"])


@pytest.mark.parametrize(
    ("target", "rule", "message"),
    [
        ("nonesuch", None, "unknown implementation 'nonesuch'; use .*fused"),
        ("nonesuch.py:Adam", None, "there is no file nonesuch.py"),
        ("nonesuch:Adam", None, "No module named 'nonesuch'"),
        (f"{BROKEN}:Absent", None, "has no attribute 'Absent'"),
        ("math:pi", None, "is no optimizer"),
        ("fractions:Fraction", "adam", "is no optimizer"),
        (f"{BROKEN}:NO_OPTIMIZER", None, "is no optimizer"),
        (f"{BROKEN}:Unbuildable", "adam", "cannot be constructed: RuntimeError: no licence key"),
        (f"{BROKEN}:MISSPELT", None, "'sprase' selects no case"),
        ("v1", "radam", "v1 has no radam; it has adam"),
        ("v1", "shampoo", "unknown rule 'shampoo'"),
        ("contrib", None, "pip install 'tensorflow<2'"),
    ],
)
def test_a_bad_target_gets_one_message_without_our_frames(target, rule, message):
    with pytest.raises(TargetError, match=message) as refusal:
        load(target, rule)
    assert "harness" not in str(refusal.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"rule": reference.Adam()},
        {"build": None},
        {"variants": {"threshold": 5}},
        {"variants": {"epsilon_style": "inside"}},
        {"unsupported": ["sparse"]},
        {"known_failures": {"sparse": ""}},
    ],
)
def test_a_malformed_implementation_is_refused(fields):
    with pytest.raises((TypeError, ValueError), match=r"must|no variant"):
        Implementation(**{"rule": reference.Adam, "build": print, **fields})


def test_a_member_keeps_its_registered_name_beside_one_that_has_its_own():
    names = [port.name for port in load_ports(["v1"], Selection("sgd"))]
    assert names == ["v1/sgd", "v1.GradientDescent/sgd"]
