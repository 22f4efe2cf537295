"""Correct optimizers that are easy to reject, each beside a wrong one that must still be."""

import jax
import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch
from keras import ops

import optconform
from optconform import reference
from tests.laws.in_arrays import RULES, OnArrays, on_arrays
from tests.ports.lawful import Squash
from tests.verdicts import named


def verdict_on(optimizer, *rule, select, **options):
    """No selected case may be an error, and at least one must have run."""
    report = optconform.check(optimizer, *rule, select=select, **options)
    assert named(report, "passed") + named(report, "failed") + named(report, "hazard"), report
    return report.verdict


def failing(optimizer, *rule, select, **options):
    report = optconform.check(optimizer, *rule, select=select, **options)
    return {finding.check for finding in report.findings if finding.level == "fault"}


def test_a_twin_keeps_each_groups_multiplier_as_the_learning_rate_changes():
    class OneRate(torch.optim.ASGD):
        def step(self):
            # A scheduler leaves this key.
            for group in (x for x in self.param_groups if "initial_lr" in x):
                group["lr"] = self.param_groups[-1]["lr"]
            super().step()

    options = {"against": torch.optim.ASGD, "select": "multipliers_on_a_schedule loop"}
    assert verdict_on(torch.optim.ASGD, **options) == "conforms"
    assert failing(OneRate, **options) == {"multipliers_on_a_schedule"}


@pytest.mark.parametrize(
    "module", ["keras.optimizers", "tf_keras.optimizers", "tf_keras.optimizers.legacy"]
)
def test_a_keras_optimizer_is_resumed_in_a_session(module):
    assert verdict_on(f"{module}:Adamax", "none", select="late_resume session") == "consistent"


def test_state_that_a_checkpoint_lacks_is_missed_in_a_session():
    class Untracked(keras.optimizers.Optimizer):
        def __init__(self, learning_rate=0.01):
            super().__init__(learning_rate)

        def build(self, variables):
            super().build(variables)
            sums = [keras.Variable(ops.zeros(x.shape)) for x in variables]
            self.sum_of = lambda variable: sums[self._get_variable_index(variable)]

        def update_step(self, gradient, variable, learning_rate):
            self.assign_add(self.sum_of(variable), ops.where(self.iterations > 50, gradient, 0.0))
            self.assign_sub(variable, learning_rate * ops.tanh(gradient + self.sum_of(variable)))

    assert failing(Untracked, "none", select="late_resume session") == {"late_resume"}


@pytest.mark.slow
def test_a_slot_that_build_assigns_to_starts_there_in_a_session_too():
    class StartsAtZeroInAGraph(keras.optimizers.ScheduleFreeAdamW):
        def build(self, variables):
            super().build(variables)
            for slot in [] if tf.executing_eagerly() else self.variables[2:]:
                slot.assign(ops.zeros(slot.shape, slot.dtype))

    stock, select = keras.optimizers.ScheduleFreeAdamW, "fast_paths session-resource"
    assert verdict_on(stock, "none", select=select) == "consistent"
    assert failing(StartsAtZeroInAGraph, "none", select=select) == {"dense_updates"}


def test_bfloat16_is_skipped_only_if_the_optimizer_raises_in_it_and_then_with_its_words():
    def only_wide(learning_rate=0.01):
        def refuse(gradients, params):
            assert gradients[0].dtype != "bfloat16", "no kernel"
            return gradients

        return optax.chain(optax.stateless(refuse), optax.sgd(learning_rate))

    select = "resume_in_other_dtypes bfloat16"
    assert verdict_on(optax.sgd, "none", select=select) == "consistent"
    (reason,) = optconform.check(only_wide, "none", select=select).skipped
    assert reason == "not offered: bfloat16 (AssertionError: no kernel)"


def forwarding(off_if_compiled):
    """Adam behind a wrapper, so that no argument reaches its betas."""

    class Forwards(torch.optim.Optimizer):
        def __init__(self, params, lr=1e-3):
            self.inner = torch.optim.Adam(params, lr)

        param_groups = property(lambda self: self.inner.param_groups)
        state = property(lambda self: self.inner.state)
        defaults = property(lambda self: self.inner.defaults)

        @torch.no_grad()
        def step(self):
            weights = self.param_groups[0]["params"]
            starts = [x.clone() for x in weights]
            self.inner.step()
            for x, start in zip(weights, starts):
                if torch.compiler.is_compiling():
                    x.add_(x - start, alpha=off_if_compiled)

    return Forwards


@pytest.mark.slow
def test_a_compiled_step_may_round_constants_that_no_argument_reaches():
    assert verdict_on(forwarding(0), "none", select="compiled_step") == "consistent"
    assert failing(forwarding(0.001), "none", select="compiled_step") == {"compiled_step"}


def with_guard(off_if_compiled=0.0, dtype=None):
    """XLA may turn (1 − x) + ε into (1 + ε) − x, which loses ε in float32."""

    def normalized(learning_rate=0.001, b2=0.999, eps=1e-8):
        @jax.jit
        def scaled(g, v, count, b2, eps):
            return g / (jax.numpy.sqrt(v / (1 - b2**count + eps)) + eps)

        def update(gradients, state, params=None):
            count = state[0] + 1
            squares = [b2 * v + (1 - b2) * g * g for g, v in zip(gradients, state[1])]
            is_off = isinstance(count, jax.core.Tracer) and dtype in (None, gradients[0].dtype)
            rate = learning_rate * (1 + off_if_compiled * is_off)
            steps = [-rate * scaled(g, v, count, b2, eps) for g, v in zip(gradients, squares)]
            return steps, (count, squares)

        def init(params):
            return jax.numpy.int32(0), list(map(jax.numpy.zeros_like, params))

        return optax.GradientTransformation(init, update)

    return normalized


def test_jit_may_round_a_constant_otherwise_than_eager_code():
    assert verdict_on(with_guard(), "none", select="fast_paths") == "consistent"


@pytest.mark.parametrize(("error", "dtype"), [(0.0005, None), (0.002, "float32")])
@pytest.mark.slow
def test_the_run_in_float64_excuses_no_wrong_formula_and_no_fault_of_float32(error, dtype):
    assert failing(with_guard(error, dtype), "none", select="fast_paths") == {"dense_updates"}


def test_tensorflow_may_round_a_beta_that_no_argument_reaches():
    def forwards(learning_rate=0.001):
        return keras.optimizers.Adam(learning_rate, beta_2=0.9999)

    def longer(learning_rate=0.001):
        return forwards(1.001 * learning_rate)

    def plain(learning_rate=0.001):
        return OnArrays(
            reference.Adam(learning_rate, beta2=0.9999, epsilon=1e-7, epsilon_style="hat")
        )

    for dtype in ("float32", "float64"):
        options = {"against": plain, "select": f"dense_updates {dtype} eager"}
        assert verdict_on(forwards, **options) == "conforms"
        assert failing(longer, **options) == {"dense_updates"}


class Adadelta(keras.optimizers.Optimizer):
    """In float16, its epsilon underflows."""

    def __init__(self, learning_rate=1.0, rho=0.95, epsilon=1e-7):
        super().__init__(learning_rate)
        self.rho, self.epsilon = rho, epsilon

    def build(self, variables):
        super().build(variables)
        self.squares, self.moves = self.add_optimizer_variables(variables, ["squares", "moves"])

    def update_step(self, gradient, variable, learning_rate):
        i, g = self._get_variable_index(variable), ops.convert_to_tensor(gradient, sparse=False)
        squares, moves = self.squares[i], self.moves[i]
        self.assign(squares, self.rho * squares + (1 - self.rho) * g * g)
        move = g * ops.sqrt((moves + self.epsilon) / (squares + self.epsilon))
        self.assign(moves, self.rho * moves + (1 - self.rho) * move * move)
        self.assign_sub(variable, self.rate(ops.cast(learning_rate, variable.dtype)) * move)

    def rate(self, learning_rate):
        return learning_rate


class HalfInFloat16(Adadelta):
    def rate(self, learning_rate):
        return learning_rate / 2 if learning_rate.dtype == "float16" else learning_rate


def test_an_epsilon_that_underflows_is_a_hazard_against_a_twin_as_under_a_rule():
    for oracle in ({"rule": "adadelta"}, {"against": Adadelta}):
        plain = {**oracle, "select": "dense_updates float16 eager"}
        assert verdict_on(Adadelta, **plain) == "conforms"
        assert failing(HalfInFloat16, **plain) == {"dense_updates"}
        assert named(optconform.check(Adadelta, **oracle, select="float16_range dense"), "hazard")


def test_an_underflow_that_no_setting_avoids_is_a_hazard_if_the_twin_shares_it():
    options = {"arguments": {"epsilon": 1e-7}, "select": "dense_updates float16 eager"}
    (finding,) = optconform.check(Adadelta, against=Adadelta, **options).findings
    assert finding.level == "hazard"
    assert finding.headline == "it loses accuracy in 16 bits, as Adadelta does"
    assert failing(HalfInFloat16, against=Adadelta, **options) == {"dense_updates"}


def test_a_float32_weight_may_feel_what_a_float16_one_loses_if_the_twin_does_too():
    def joint(lr=0.01):
        def step(weights, gradients):
            total = float(np.sum(np.square(gradients[0] * 1e-5))) + 1e-10
            return [x - lr * g / (1e10 * total) for x, g in zip(weights, gradients)]

        return step

    def longer(lr=0.01):
        return lambda xs, gs: joint(lr * len({x.dtype for x in xs}))(xs, gs)

    options = {"against": joint, "select": "mixed_dtypes"}
    assert named(optconform.check(joint, **options), "hazard")
    assert failing(longer, **options) == {"mixed_dtypes"}


def test_a_step_that_is_computed_in_bfloat16_conforms_against_one_in_float64():
    class Longer(torch.optim.Muon):
        def __init__(self, params, lr=1e-3):
            super().__init__(params, 1.3 * lr)

    options = {"against": on_arrays(RULES["muon"], torch.optim.Muon)}
    for select in ("dense_updates float32", "default_settings", "sizes_and_ranks"):
        assert verdict_on(torch.optim.Muon, **options, select=select) == "conforms"
    assert failing(Longer, **options, select="dense_updates float32") == {"dense_updates"}


def test_an_optimizer_that_takes_only_sparse_gradients_keeps_the_laws(tmp_path):
    script, select = tmp_path / "bug.py", "checkpoint_resume dense"
    assert verdict_on(torch.optim.SparseAdam, "none", select=select) == "consistent"
    assert failing(SparseAndForgetful, "none", select=select, script=script) == {
        "checkpoint_resume"
    }
    with pytest.raises(AssertionError, match="the two runs end"):
        exec(script.read_text(), {})


class SparseAndForgetful(torch.optim.SparseAdam):
    def load_state_dict(self, saved):
        pass


def test_the_step_in_which_one_weight_overflows_says_nothing_about_the_others():
    class GivesUp(Squash):
        """From step 7 in float16, its step size is 0, as after a failed line search."""

        overflows = False

        def direction(self, p, g, state, h):
            if state["t"] < 7 or p.dtype is not torch.float16:
                return super().direction(p, g, state, h)
            return 0 * (g / 0 if self.overflows and p.ndim == 1 else g)

    class Overflows(GivesUp):
        overflows = True

    lost, wrong = (
        optconform.check(x, "none", select="dense_updates float16 loop")
        for x in (Overflows, GivesUp)
    )
    assert [(x.level, x.headline) for x in lost.findings] == [
        ("hazard", "a weight does not stay finite in float16")
    ]
    assert [x.level for x in wrong.findings] == ["fault"]


def test_the_loss_that_an_optimizer_gets_does_not_overflow_float16():
    class Polyak(torch.optim.Optimizer):
        """Steps by the loss over the squared norm of the gradients, which it sums in `wide`."""

        wide = torch.float32

        def __init__(self, params, lr=1.0):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self, closure):
            loss, (group,) = closure(), self.param_groups
            squares = sum(p.grad.square().sum(dtype=self.wide) for p in group["params"])
            for p in group["params"]:
                p.sub_(p.grad, alpha=group["lr"] * float(loss) / float(squares))

    class Narrow(Polyak):
        wide = None

    wide, narrow = (optconform.check(x, "none", select="float16_sums") for x in (Polyak, Narrow))
    assert (len(named(wide, "passed")), len(named(narrow, "hazard"))) == (1, 1), (wide, narrow)


def test_a_float32_run_that_blows_up_is_no_measure_for_16_bits():
    class Longer(Squash):
        """From step 7 its float32 steps are longer, as when a line search fails only there."""

        factor = 4

        def direction(self, p, g, state, h):
            is_late = state["t"] >= 7 and p.dtype is torch.float32
            return super().direction(p, g, state, h) * (self.factor if is_late else 1)

    class BlowsUp(Longer):
        factor = 1e7

    assert verdict_on(BlowsUp, "none", select="dense_updates float16 loop") == "consistent"
    assert failing(Longer, "none", select="dense_updates float16 loop") == {"dense_updates"}
