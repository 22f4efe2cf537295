"""One plan serves every oracle: each port gets the laws, and each two axes meet."""

import itertools
from typing import List, Optional

import keras
import pytest
import tensorflow as tf
import torch

import optconform
from optconform import Implementation
from optconform.hyperparameters import each_other
from optconform.port.constructor import settings_of
from optconform.runner.plan import plans_of
from tests.commands import ROOT, run
from tests.ports.catalogue import CHECKS, new_port
from tests.ports.lawful import Squash
from tests.ports.torch_frame import Torch
from tests.ports.torch_hazardous import SumsItsMomentumInFloat16
from tests.verdicts import checks_in, named


def failing(optimizer, rule=None, **options):
    report = optconform.check(optimizer, rule, **options)
    assert named(report, "passed") or named(report, "failed"), report
    return {case.partition("[")[0] for case in named(report, "failed")}


def test_each_two_axes_meet_without_a_rule():
    port = new_port(Implementation.from_class(Squash, None))
    rows = [set(plan.axes) for plan in plans_of(CHECKS["combinations"], port)]
    axes = [
        ["float16", "bfloat16", "float64"],
        ["cautious_True", "maximize_True", "other_numbers"],
        *(["foreach"], ["large"], ["groups"], ["long"], ["events"]),
    ]
    pairs = {x for a, b in itertools.combinations(axes, 2) for x in itertools.product(a, b)}
    # `dense_updates` crosses the modes with the dtypes.
    wanted = {pair for pair in pairs if not (pair[0] in axes[0] and pair[1] == "foreach")}
    assert not [pair for pair in wanted if not any(row >= set(pair) for row in rows)]


def offloading(least):
    class Offloads(Torch):
        def update(self, p, g, state, settings):
            aside = vars(self).setdefault("aside", {}).setdefault(p, {})
            super().update(p, g, aside if p.numel() >= least else state, settings)

    return Offloads


def test_a_port_with_a_rule_is_resumed_on_large_weights():
    assert not failing(offloading(10**6), "adam", select="large loop resume")
    assert failing(offloading(4096), "adam", select="large loop resume") == {"resume_at_each_step"}


def smoothing(is_saved):
    class Smooths(Torch):
        def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, smooth=False):
            super().__init__(params, lr, betas, eps)
            self.smooth = smooth

        def change(self, x, g, state, settings):
            change = super().change(x, g, state, settings)
            kept = state if is_saved else vars(self).setdefault("kept", {}).setdefault(x, {})
            kept["last"] = (kept.get("last", change) + change) / 2 if self.smooth else change
            return kept["last"]

    return Smooths


def test_the_laws_try_an_argument_that_the_rule_lacks():
    right = optconform.check(smoothing(True), "adam", select="resume_at_each_setting")
    assert right.conforms
    assert "tried only by the laws in Smooths/adam: smooth" in right.text()
    (fault,) = optconform.check(smoothing(False), "adam", select="resume_at_each_setting").findings
    assert fault.headline.startswith("with smooth_True")
    assert not failing(smoothing(False), "adam", select="resume", arguments={"smooth": False})


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("share", [0, 0.5, -1, 2])
def test_another_dtype_must_step_as_far_as_float32_does(dtype, share):
    class Scaled(Squash):
        def move(self, p, update, h):
            super().move(p, update * (share if p.dtype is getattr(torch, dtype) else 1), h)

    select = "bfloat16[" if dtype == "bfloat16" else f"dense_updates -{dtype}"
    assert not failing(Squash, "none", select=select)
    assert failing(Scaled, "none", select=select)


def test_a_step_that_rounding_loses_is_no_fault():
    report = optconform.check(Squash, "none", select="bfloat16[", arguments={"lr": 1e-9})
    assert not report.findings
    assert not named(report, "passed")


def test_an_unset_argument_gets_a_value_from_its_annotation_or_its_name():
    def make(
        lr=0.1,
        warmup=None,
        total_steps=None,
        clipnorm=None,
        rank: Optional[int] = None,
        share: "float | None" = None,
        exclude_from_weight_decay: Optional[List[str]] = None,
        betas=[0.9, 0.99],  # noqa: B006
        mask=None,
    ): ...

    values = {x.field: x.value for x in each_other(settings_of(make, {})())}
    assert values == {
        **{"learning_rate": 0.05, "warmup": 3, "total_steps": 2000, "clipnorm": 1.25, "rank_": 3},
        **{"share": 0.125, "exclude_from_weight_decay": ["kernel"], "beta1": 0.75, "beta2": 0.75},
    }


def excluding(is_in_config):
    class Excludes(keras.optimizers.SGD):
        def __init__(self, learning_rate=0.01, exclude=None, **kwargs):
            super().__init__(learning_rate, **kwargs)
            self.exclude = exclude
            self.exclude_from_weight_decay(var_names=exclude)

        def get_config(self):
            return {**super().get_config(), **({"exclude": self.exclude} if is_in_config else {})}

    return Excludes


@pytest.mark.parametrize("rule", ["sgd", "none"])
def test_a_list_of_names_must_survive_the_config(rule):
    select = "config_round_trip exclude dense"
    assert not failing(excluding(True), rule, select=select)
    assert failing(excluding(False), rule, select=select) == {"config_round_trip"}


def test_load_model_without_custom_objects_is_a_hazard():
    assert optconform.check(keras.optimizers.SGD, "sgd", select="keras_files", strict=True)
    report = optconform.check(excluding(True), "sgd", select="keras_files")
    (hazard,) = report.findings
    assert (hazard.level, report.conforms) == ("hazard", True)
    assert "custom_objects" in hazard.headline


def test_a_restore_comes_before_the_first_step():
    class ZeroesItsSlotsAtFirst(tf.compat.v1.train.MomentumOptimizer):
        has_begun = False

        def _create_slots(self, variables):
            super()._create_slots(variables)
            for variable in () if self.has_begun else variables:
                self.get_slot(variable, "momentum").assign(0 * variable)
            self.has_begun = True

    options = {"select": "checkpoint_resume dense eager", "arguments": {"momentum": 0.9}}
    assert not failing(tf.compat.v1.train.MomentumOptimizer, "sgd", **options)
    assert failing(ZeroesItsSlotsAtFirst, "sgd", **options) == {"checkpoint_resume"}


def test_adafactor_is_judged_with_its_default_relative_step():
    class FallsTooFast(keras.optimizers.Adafactor):
        def update_step(self, gradient, variable, learning_rate):
            limit = 1 / keras.ops.cast(self.iterations + 1, "float32")
            rate = keras.ops.minimum(learning_rate, limit) if self.relative_step else learning_rate
            super().update_step(gradient, variable, rate)

    select = "each_option relative_step dense"
    assert not failing(keras.optimizers.Adafactor, "adafactor", select=select)
    assert failing(FallsTooFast, "adafactor", select=select) == {"each_option"}


@pytest.mark.parametrize("name", ["clip_norm", "limit"])
@pytest.mark.parametrize("kind", ["clipvalue", "clipnorm"])
def test_the_kind_of_clipping_is_found_from_the_steps(name, kind):
    class Clips(Torch):
        def gradient(self, g, settings):
            by_norm = g * min(1, self.most / (g.norm() + 1e-6))
            return g.clamp(-self.most, self.most) if kind == "clipvalue" else by_norm

    def made(params, lr, betas, eps, most):
        optimizer = Clips(params, lr, betas, eps)
        optimizer.most = most
        return optimizer

    def clip_norm(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, clip_norm=1.0):
        return made(params, lr, betas, eps, clip_norm)

    def limit(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, limit=1.0):
        return made(params, lr, betas, eps, limit)

    found = optconform.identify({"clip_norm": clip_norm, "limit": limit}[name])
    assert (found.rule, found.exact) == ("adam", True)
    # A name that is right already stays at its default in "built as".
    assert f"{name}=h.{kind})" in repr(found) or (name, kind) == ("clip_norm", "clipnorm")


@pytest.mark.parametrize(
    ("alias", "checks"),
    [
        ("fast_paths", {"dense_updates", "each_hyperparameter"}),
        ("arguments_have_an_effect", {"each_hyperparameter"}),
        ("finite_weights", {"zero_gradients"}),
        ("weight_without_gradient", {"other_variables_are_left_alone"}),
    ],
)
def test_a_merged_checks_name_still_selects_and_declines_its_cases(alias, checks):
    passed = named(optconform.check(Squash, "none", select=alias), "passed")
    assert {case.partition("[")[0] for case in passed} == checks
    declined = optconform.check(Squash, "none", select=alias, unsupported={alias: "why"})
    assert list(declined.skipped) == ["declined: why"]


def test_the_quick_plan_says_so_and_finds_a_wrong_formula():
    class TooFast(Torch):
        def change(self, *arguments):
            return 1.001 * super().change(*arguments)

    report = optconform.check(Torch, "adam", quick=True)
    assert "Verdict: conforms on the quick plan: " in report.text()
    assert (report.to_dict()["quick"], report.to_dict()["complete"]) == (True, False)
    wrong = optconform.check(TooFast, "adam", quick=True)
    assert "dense_updates" in checks_in(wrong.findings[0])


def test_the_quick_cases_run_first():
    def listed(*options):
        command = ["optconform", "check", "tests.ports.lawful:Squash", "--rule=none", *options]
        printed = run([*command, "--collect-only", "-n0"], ROOT).text
        return [line for line in printed.splitlines() if "::" in line]

    quick, full = listed("--quick"), listed()
    assert 0 < len(quick) < len(full) / 5
    assert full[: len(quick)] == quick
    assert any("foreach" in x for x in listed("-k", "fast_paths"))


@pytest.mark.parametrize("options", [{"against": Squash}, {"rule": "none"}], ids=["twin", "laws"])
def test_a_side_that_turns_nan_is_not_excused_by_its_own_noise(options):
    class BreaksDown(Squash):
        def direction(self, p, g, state, h):
            factor = float("nan") if state["t"] > 2 and h["foreach"] else 1
            return super().direction(p, g, state, h) * factor

    select = "dense_updates float32 foreach"
    assert not failing(Squash, select=select, **options)
    assert failing(BreaksDown, select=select, **options) == {"dense_updates"}


@pytest.mark.parametrize("lost", ["use_ema", "ema_momentum", "ema_overwrite_frequency"])
@pytest.mark.parametrize(
    ("rule", "select"), [("none", "config_round_trip ema dense"), ("sgd", "weight_average eager")]
)
def test_a_setting_that_needs_others_must_survive_the_config(lost, rule, select):
    class Forgets(keras.optimizers.SGD):
        def get_config(self):
            return {name: x for name, x in super().get_config().items() if name != lost}

    assert not failing(keras.optimizers.SGD, rule, select=select)
    assert failing(Forgets, rule, select=select) == {select.split()[0]}


def test_a_fast_path_that_raises_halfway_through_a_step_has_refused_nothing():
    class Refuses(Squash):
        def gradient(self, p, h):
            assert not h["foreach"]
            return p.grad

    class BreaksOff(Squash):
        def move(self, p, update, h):
            assert not h["foreach"]
            super().move(p, update, h)

    assert not failing(Refuses, "none", select="dense_updates float32")
    assert failing(BreaksOff, "none", select="dense_updates float32") == {"dense_updates"}


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_quick_plan_finds_a_learning_rate_that_a_trace_has_frozen(is_frozen):
    class Descent(keras.optimizers.Optimizer):
        def __init__(self, learning_rate=0.01, name=None):
            super().__init__(learning_rate, name=name)
            self.first = learning_rate

        def update_step(self, gradient, variable, learning_rate):
            rate = self.first if is_frozen and not tf.executing_eagerly() else learning_rate
            self.assign_sub(variable, rate * tf.convert_to_tensor(gradient))

    report = optconform.check(Descent, "sgd", quick=True, select="changing_rate")
    assert report.verdict == ("does not conform" if is_frozen else "conforms"), report


def test_the_quick_plan_says_how_to_decline_ref_variables():
    class Descent(tf.compat.v1.train.Optimizer):
        def __init__(self, learning_rate=0.01):
            super().__init__(False, "Descent")
            self.rate = learning_rate

        def _resource_apply_dense(self, gradient, variable):
            return variable.assign_sub(self._call_if_callable(self.rate) * gradient)

    options = {"quick": True, "select": "-dense-"}
    assert "--unsupported ref" in " ".join(str(optconform.check(Descent, "sgd", **options)).split())
    report = optconform.check(Descent, "sgd", unsupported={"ref": "no use"}, **options)
    assert report.conforms, report


def test_a_sum_that_overflows_float16_only_on_a_large_matrix_is_a_hazard():
    class SumsInFloat32(SumsItsMomentumInFloat16):
        def direction(self, p, g, state, h):
            return super().direction(p, g, {"m": state["m"].float()}, h)

    wide, narrow = (
        optconform.check(x, "none", select="float16_sums")
        for x in (SumsInFloat32, SumsItsMomentumInFloat16)
    )
    assert (len(named(wide, "passed")), wide.findings) == (2, []), wide
    assert [(x.level, x.check) for x in narrow.findings] == [("hazard", "float16_sums")]
