"""A refusal is known by when it happens. Anything else that a port raises is its fault."""

import pytest
import tensorflow as tf
import torch

from optconform import Implementation, reference
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from tests.ports.catalogue import new_port
from tests.ports.formulas import Adam, PowerSign
from tests.ports.frames import V1, Keras3
from tests.ports.torch_frame import Torch
from tests.verdicts import judged, outcomes, port_of


class OwnError(Exception):
    pass


def refusing(refuse, before=lambda self, p: None):
    class Refusing(Torch):
        def with_gradients(self, group):
            for p in group["params"]:
                if p.grad is not None and p.grad.is_sparse:
                    before(self, p)
                    refuse()
            return super().with_gradients(group)

    return port_of(Refusing)


def own_error():
    raise OwnError("no embeddings, sorry")


@pytest.mark.parametrize("refuse", [own_error, lambda: pytest.skip("no embeddings, sorry")])
def test_any_refusal_at_once_is_shown_in_the_ports_own_words(refuse):
    report = judged(
        refusing(refuse), "sparse_updates", "dense_and_sparse_together", "float16_range"
    )
    assert not [case for case in report.cases if case.path.value != "dense" and not case.skip]
    assert any("no embeddings, sorry" in reason for reason in report.skipped)


def test_raising_after_a_weight_has_moved_is_one_hazard():
    port = refusing(own_error, before=lambda self, p: p.mul_(0.5))
    report = judged(port, "dense_updates", "sparse_updates", "checkpoint_resume")
    (finding,) = report.findings
    assert report.verdict.value == "conforms"
    assert finding.problem.headline == "a refused step has already changed a weight"


def test_raising_on_complex_weights_after_their_decay_is_a_hazard():
    class DecaysFirst(Torch):
        def with_gradients(self, group):
            for p in group["params"]:
                p.mul_(1 - group["lr"] * group["weight_decay"])
            return super().with_gradients(group)

        def settings(self, group):
            return {**group, "weight_decay": 0.0}

    assert outcomes(port_of(DecaysFirst, reference.AdamW), "complex_weights") == {"hazard"}


def test_raising_after_a_slot_has_changed_is_a_hazard():
    port = refusing(own_error, before=lambda self, p: self.state[p].update(m=p.grad.to_dense()))
    assert outcomes(port, "sparse_updates") == {"hazard"}


@pytest.mark.parametrize("end", [lambda: pytest.importorskip("nonesuch"), pytest.xfail, own_error])
def test_no_exception_makes_a_promised_case_vanish(end):
    class Ending(Torch):
        def update(self, p, g, state, settings):
            if state:
                end()
            super().update(p, g, state, settings)

    assert outcomes(port_of(Ending), "dense_updates") == {"failed"}


def test_a_constructor_may_refuse_a_value_but_a_step_may_not():
    class Picky(Torch):
        def __init__(self, params, lr, betas, eps):
            assert lr > 0, "a rate must be positive"
            super().__init__(params, lr, betas, eps)

        def settings(self, group):
            return {**group, "memory": 1 / group["betas"][0]}

    cases = judged(port_of(Picky), "each_hyperparameter").cases
    endings = {
        c.axes[0]: c.reason or c.outcome.value
        for c in cases
        if c.axes[1:] == ["dense", "float32", "loop"]
    }
    assert "a rate must be positive" in endings["learning_rate_0"]
    assert (endings["beta1_0"], endings["beta1_0.5"]) == ("failed", "passed")


def test_a_constructor_may_refuse_the_rules_defaults():
    class NeedsMomentum(torch.optim.SGD):
        def __init__(self, params, lr, momentum):
            assert momentum, "it needs a momentum"
            super().__init__(params, lr, momentum)

    report = judged(port_of(NeedsMomentum, reference.SGD), "large_weights", "default_settings")
    assert report.verdict.value == "conforms"
    assert any("it needs a momentum" in reason for reason in report.skipped)


class PlainAdagrad(torch.optim.Adagrad):
    def __init__(self, params, lr, initial_accumulator_value=0, eps=1e-10):
        assert not initial_accumulator_value
        super().__init__(params, lr, eps=eps)


class PlainerAdagrad(PlainAdagrad):
    def __init__(self, params, lr, initial_accumulator_value=0, eps=1e-10):
        assert eps == 1e-10
        super().__init__(params, lr, initial_accumulator_value)


@pytest.mark.parametrize("rule", [None, "adagrad"])
@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (PlainAdagrad, "eps=h.epsilon, initial_accumulator_value=0"),
        (PlainerAdagrad, "initial_accumulator_value=0, eps=1e-10"),
    ],
)
def test_a_class_keeps_its_own_value_where_it_takes_no_other(cls, arguments, rule):
    (port,) = load_ports([cls], Selection(rule))
    assert port.built_as == f"{cls.__name__}(params, lr=h.learning_rate, {arguments})"
    assert outcomes(port, "large_weights", "each_hyperparameter") == {"passed"}


@pytest.mark.parametrize(("good_steps", "outcome"), [(0, "skipped"), (3, "failed")])
def test_a_callable_rate_may_be_refused_only_at_once(good_steps, outcome):
    class Tiring(Adam, V1):
        def rate(self):
            if (
                callable(self.learning_rate)
                and tf.executing_eagerly()
                and self.count() >= good_steps
            ):
                raise OwnError
            return super().rate()

    cases = judged(new_port(Tiring.implementation(), "port"), "changing_rate").cases
    assert next(case for case in cases if "callable" in case.axes).outcome.value == outcome


def test_an_error_in_from_config_is_a_fault_with_a_schedule_too():
    class Forgetful(PowerSign, Keras3):
        @classmethod
        def from_config(cls, config):
            return cls(**config) if config["sign_decay"] is None else cls(config["decay"])

    (finding,) = judged(new_port(Forgetful.implementation(), "port"), "config_round_trip").findings
    assert finding.problem.headline == "`from_config(get_config())` raised KeyError"


def test_a_rate_that_is_kept_in_a_tensor_stays_one():
    class TensorRate(Torch):
        def add_param_group(self, group):
            super().add_param_group(group)
            group["lr"] = torch.as_tensor(group["lr"])

        def settings(self, group):
            return {**group, "lr": group["lr"].item()}

    assert outcomes(port_of(TensorRate), "changing_rate") == {"passed"}


class PathChosenOnce(Torch):
    def __init__(self, params, lr, betas, eps, foreach=False):
        super().__init__(params, lr * (2 if foreach else 1), betas, eps)


@pytest.mark.parametrize(
    "build",
    [
        Implementation.from_class(PathChosenOnce, reference.Adam).build,
        lambda h: (
            lambda params: PathChosenOnce(params, h.learning_rate, (h.beta1, h.beta2), h.epsilon)
        ),
    ],
)
def test_a_path_is_chosen_in_the_constructor(build):
    report = judged(new_port(Implementation(reference.Adam, build), "port"), "dense_updates")
    endings = {(case.mode, case.outcome.value) for case in report.cases}
    assert endings == {("loop", "passed"), ("foreach", "failed"), ("fused", "skipped")}


def test_a_path_that_the_user_chose_is_the_only_one():
    port = port_of(PathChosenOnce, arguments={"foreach": True})
    assert [mode.name for mode in port.api.modes] == ["foreach"]
    assert outcomes(port, "large_weights") == {"failed"}
