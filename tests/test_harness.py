"""Declaring checks, running their cases, and rules that are unlike Adam."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf
import torch

from optconform import Implementation, reference
from optconform.adapters.tf.adapter import TensorFlowAdapter
from optconform.harness import Path
from tests.ports import catalogue, correct
from tests.ports.catalogue import new_port
from tests.ports.formulas import Adam, Formula
from tests.ports.frames import V1
from tests.verdicts import outcomes

STEP_CHECKS = ["dense_updates", "slots", "counters_advance_once_a_step", "late_steps"]


def test_a_result_knows_its_own_place():
    _, result = next(catalogue.results(correct.Textbook.entry.port(), ["repeated_indices"]))
    assert (result.path, result.dtype, result.mode) == (Path.REPEATS, "float32", "eager")


def test_an_adapters_own_error_is_not_the_ports(monkeypatch):
    port = correct.Textbook.entry.port()
    monkeypatch.setattr(TensorFlowAdapter, "read", lambda self: 1 / 0)
    assert outcomes(port, "many_variables", "float16_range") == {"error"}


def test_graph_selects_the_function_and_session_modes(run):
    selection = (
        "--impl-rule=adam",
        "-k",
        "dense_updates and float32 and graph",
        "--collect-only",
        "-q",
    )
    listed = run("pytest", "--pyargs", "optconform.conformance", "--impl=v1", *selection).stdout
    modes = [line.partition("float32-")[2] for line in listed.splitlines() if "::" in line]
    assert modes == ["function]", "session-ref]", "session-resource]"]


@pytest.mark.parametrize(
    ("reader", "complaint"),
    [
        (lambda o, v: dict(zip("mvw", o.state[o._get_variable_index(v)])), None),
        (lambda o, v: {"m": o.state[0][0]}, "a slot is shared"),
        (lambda o, v: {"m": v}, "slot m is not among the optimizer's variables"),
    ],
)
def test_slots_are_read_through_the_implementation(reader, complaint):
    port = new_port(replace(correct.Reciprocals.implementation(), slots=reader), "port")
    _, result = next(catalogue.results(port, ["slots"]))
    assert (result.problem and result.problem.detail) == complaint


@dataclass(frozen=True)
class AdamL2(reference.Adam):
    def update(self, x, g, t, m, v):
        return super().update(x, g + 0.25 * x, t, m, v)


class WithL2(Adam, V1):
    rule = AdamL2

    def update(self, variable, slots, g, t, rate):
        g = self.summed(g, variable.shape[0]) if hasattr(g, "indices") else g
        return super().update(variable, slots, g + 0.25 * variable, t, rate)


@dataclass(frozen=True)
class StartsAtOne(reference.Rule):
    slots = ("v",)
    rho: float = reference.hyperparameter(0.9, probes=(0.75, 0.5), below=1)

    def initial_slots(self, shape):
        return (np.ones(shape),)

    def update(self, x, g, t, v):
        v = self.rho * v + (1 - self.rho) * g * g
        return x - self.learning_rate * g / (np.sqrt(v) + 0.5), v


class FromOne(Formula, V1):
    rule, fields, slot_names = StartsAtOne, ("rho",), ("v",)

    def _zeros_slot(self, variable, name, op_name):
        self._get_or_make_slot(
            variable, tf.ones(variable.shape, variable.dtype.base_dtype), name, op_name
        )

    def direction(self, g, t, v):
        v = self.rho * v + (1 - self.rho) * g * g
        return g / (tf.sqrt(v) + 0.5), v


@pytest.mark.parametrize("cls", [WithL2, FromOne])
def test_a_zero_gradient_may_change_more_than_counters(cls):
    assert outcomes(new_port(cls.implementation(), "port"), *STEP_CHECKS) == {"passed"}


def test_a_slot_may_have_a_shape_of_its_own():
    @dataclass(frozen=True)
    class Harmonic(reference.Rule):
        slots, elementwise = ("count",), False

        def initial_slots(self, shape):
            return (1.0,)

        def update(self, x, g, t, count):
            return x - self.learning_rate * g / count, count + 1

    class Optimizer(torch.optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                count = self.state[p]["count"] = self.state[p].get("count", 0) + 1
                p -= self.param_groups[0]["lr"] * p.grad.to_dense() / count

    port = new_port(Implementation.from_class(Optimizer, Harmonic), "port")
    assert outcomes(port, *STEP_CHECKS[:3], "sizes_and_ranks") == {"passed"}


def test_a_parents_arguments_are_found_whatever_they_are_called():
    class Parent:
        def __init__(self, lr=1.0, rho=0.5, startsatone=False): ...

    class Child(Parent):
        def __init__(self, beta_of_mine=1, **kwargs): ...

    build = Implementation.from_class(Child, StartsAtOne).build
    assert build.called(build.spelled({})) == "Child(lr=h.learning_rate, rho=h.rho)"
