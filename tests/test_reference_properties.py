"""Properties that hold for any gradients, above all that the bound is a bound."""

import copy
import dataclasses

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from optconform import reference
from optconform.reference.bound import Bounded
from optconform.reference.fields import hyperparameters_of, variants_of, with_values
from optconform.reference.precision import FORMATS, Precision

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
RULES = ["Adam", "AdamW", "AMSGrad", "RAdam", "PowerSign", "Adamirror"]
RULES += [
    "SGD",
    "RMSprop",
    "Adagrad",
    "Adadelta",
    "Adamax",
    "NAdam",
    "Lion",
    "AdaBelief",
    "AddSign",
]
RULES += ["LAMB", "Adafactor", "FTRL", "ProximalGradientDescent", "ProximalAdagrad", "AdagradDA"]
RULES += ["ASGD", "Rprop", "LARS", "NovoGrad", "Adan", "AdEMAMix", "ADOPT", "Yogi"]
RULES += ["MADGRAD", "ScheduleFreeAdamW"]
gradient_runs = arrays(np.float64, (10, 4), elements=st.floats(-100, 100, width=16))


@st.composite
def rules(draw):
    rule = getattr(reference, draw(st.sampled_from(RULES)))
    choices = {name: spec.choices for name, spec in variants_of(rule).items()}
    for name, spec in hyperparameters_of(rule).items():
        choices[name] = [probe for probe in spec.probes if not callable(probe)]
    return rule(**{name: draw(st.sampled_from(values)) for name, values in choices.items()})


def final(rule, x, gradients):
    state = rule.init(x)
    for gradient in gradients:
        x, state = rule.step(x, gradient, state)
    return x, state


@seeded
@given(rules(), gradient_runs, st.sampled_from(["float16", "float32"]))
def test_the_formula_in_a_narrow_type_stays_inside_its_bound(rule, gradients, dtype):
    # The port below calls `update` alone, and these two variants act in `step`.
    rule = with_values(rule, unscaled_decay="constant", epsilon_without_momentum="same")
    narrow = np.dtype(dtype).type
    numbers = {name: narrow(v) for name, v in vars(rule).items() if isinstance(v, float)}
    port, x = with_values(rule, **numbers), np.array([0, 0, 1, -3], dtype)
    slots = [np.asarray(slot, dtype) for slot in rule.init(x).slots.values()]
    expected = Bounded.exact(x, Precision.conforming(dtype))
    state = rule.init(expected)
    for t, g in enumerate(gradients, 1):
        with np.errstate(all="ignore"):
            x, *slots = (np.asarray(a, dtype) for a in port.update(x, g.astype(dtype), t, *slots))
        expected, state = rule.step(expected, g, state)
        assert np.all((np.abs(x - expected.value) <= expected.bound) | np.isinf(expected.bound))


@seeded
@given(rules(), gradient_runs)
def test_bounds_do_not_change_values(rule, gradients):
    bounded, _ = final(rule, Bounded.exact(np.ones(4), Precision.conforming("float16")), gradients)
    np.testing.assert_array_equal(bounded.value, final(rule, np.ones(4), gradients)[0])


@seeded
@given(rules(), gradient_runs)
def test_mirrored_gradients_mirror_the_weights(rule, gradients):
    # Such an m starts above zero, whichever way the gradients point.
    assume(getattr(rule, "first_mean", None) != "like_v")
    x = np.arange(4.0)
    np.testing.assert_array_equal(final(rule, -x, -gradients)[0], -final(rule, x, gradients)[0])


@seeded
@given(rules(), gradient_runs)
def test_a_step_leaves_its_arguments_alone(rule, gradients):
    x, state = final(rule, np.ones(4), gradients)
    before = copy.deepcopy((x, gradients, state.slots))
    rule.step(x, gradients[0], state)
    np.testing.assert_equal((x, gradients, state.slots), before)


@seeded
@given(rules(), gradient_runs, st.permutations(range(8)))
def test_rows_split_in_halves_and_shuffled_act_as_the_dense_gradient(rule, gradients, order):
    rows = np.array(order) % 4
    split = [reference.SparseGradient(rows, g[rows] / 2) for g in gradients]
    x = np.ones(4)
    np.testing.assert_array_equal(final(rule, x, split)[0], final(rule, x, gradients)[0])


@seeded
@given(st.floats(-6e4, 6e4), st.sampled_from(["float16", "float32", "float64"]))
def test_formats_round_as_numpy_does(number, dtype):
    assert FORMATS[dtype].round(number) == np.dtype(dtype).type(number)


def test_a_threshold_within_rounding_accepts_either_side():
    """At β2 = 0.999, ρ is 4.996 on step 5, and float32 cannot tell that from 5."""
    start = Bounded.exact(0.0, Precision.conforming("float32"))
    rule = reference.RAdam(learning_rate=1.0)
    warming_up, _ = final(rule, start, [1.0] * 5)
    rectified, _ = final(dataclasses.replace(rule, threshold=4), 0.0, [1.0] * 5)
    assert 0.9 < abs(rectified - warming_up.value) < warming_up.bound


@pytest.mark.parametrize("formula", [np.cumsum, np.arcsinh, lambda x: bool(x / 3 > 1 / 3)])
def test_a_formula_without_a_bound_is_refused(formula):
    with pytest.raises(TypeError, match=r"np\."):
        formula(Bounded.exact(1.0, Precision.conforming("float32")))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_schedule_keeps_the_bound_narrow(dtype):
    start = Bounded.exact(0.0, Precision.conforming(dtype))
    falling, constant = (
        final(reference.Adam(learning_rate=rate, beta2=0.875), start, [1.0] * 4)[0]
        for rate in (reference.InverseTimeDecay(0.5, 0.25), 0.5)
    )
    assert falling.bound < constant.bound < np.inf


def test_the_logarithm_of_a_base_may_be_a_float32_scalar():
    start = Bounded.exact(0.0, Precision.conforming("float64"))
    x, _ = final(reference.PowerSign(learning_rate=1.0, base=2.0), start, [1.0])
    assert 0 < abs(-np.exp(float(np.log(np.float32(2)))) - x.value) < x.bound < 1e-5


@seeded
@given(gradient_runs)
def test_a_sum_in_any_order_stays_inside_its_bound(terms):
    terms = terms[:6]
    expected = np.sum(Bounded.exact(terms, Precision.conforming("float16")))
    for ordered in (np.sort(terms, axis=None), terms.ravel()):
        total = np.cumsum(ordered.astype(np.float16))[-1]
        assert abs(float(total) - expected.value) <= expected.bound


def test_an_operation_on_scalars_does_not_depend_on_earlier_ones():
    single, double = Precision.conforming("float32"), Precision.careful("float64")
    with np.errstate(divide="ignore", invalid="ignore"):
        quotients = [1 / Bounded.scalar(zero, single) for zero in (0.0, -0.0)]
    assert [quotient.value for quotient in quotients] == [np.inf, -np.inf]
    narrow, wide = (Bounded.scalar(1.0, precision) / 3 for precision in (single, double))
    assert (narrow.error, wide.error) == pytest.approx((2**-24 / 3, 2**-52 / 3), rel=1e-6, abs=0)
