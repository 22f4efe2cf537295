"""Packed state and stochastic rounding. tests/test_catalogue.py has the wrong ports."""

import numpy as np
import pytest
import torch

import optconform
from optconform.conformance.test_rounding import assert_fair
from optconform.errors import Failure
from optconform.port.fitting import quantized_shape
from tests.ports import catalogue, few_bits
from tests.ports.catalogue import new_port
from tests.verdicts import judged, outcomes

PACKED = ["packed_formula", "packed_resume", "packed_idle_elements", "packed_long_steps"]


def port_of(cls, **options):
    return new_port(cls.implementation(), "port", **options)


@pytest.mark.parametrize(
    "cls", [few_bits.Packed, few_bits.PacksEveryWeight, few_bits.PacksBeforeTheStep]
)
def test_a_right_packed_port_has_no_finding(cls):
    found = judged(port_of(cls), *PACKED, "dense_updates", "large_variables", "checkpoint_resume")
    assert found.findings == []
    assert {case.check for case in found.cases if case.ran_packed and not case.skip} >= {*PACKED}


def test_the_report_measures_a_packed_port_and_says_what_ran_packed():
    report = optconform.check(few_bits.Packed, select="packed_ loop")
    port = report.to_dict()["ports"][0]
    assert (report.verdict, len(port["ran_packed"])) == ("conforms", 5)
    assert 0 < port["figures"]["error_equal"] < 0.1 < port["figures"]["error_spread"]
    assert "quantizes its state from 1,024 elements on. It is off the exact rule by" in str(report)


def test_packing_excuses_no_wrong_first_step():
    class ForgetsItsTail(few_bits.Packed):
        def change(self, x, g, state, settings):
            covered = torch.arange(x.numel()).view(x.shape) < 65536
            return super().change(x, g, state, settings) * covered

    assert "failed" in outcomes(port_of(ForgetsItsTail), "large_variables")


def test_a_wrong_formula_shows_though_every_weight_is_packed():
    class Wrong(few_bits.PackedKernelSwapsItsBetas):
        least = 1

    assert outcomes(port_of(Wrong), "packed_formula") == {"failed"}


def test_no_right_port_of_the_catalogue_is_taken_for_packed():
    ports = [entry.port() for entry in catalogue.entries("torch_correct", "torch_rules", "lawful")]
    assert [port.name for port in ports if quantized_shape(port, port.api.usual_mode)] == []


def test_a_clipped_ratio_in_the_state_is_not_taken_for_packing():
    class KeepsARatio(few_bits.Torch):
        def update(self, p, g, state, settings):
            state["ratio"] = (g / g.mean()).clamp(0.5, 2.5)
            super().update(p, g, state, settings)

    port = port_of(KeepsARatio)
    assert not quantized_shape(port, port.api.usual_mode)


@pytest.mark.parametrize("rule", ["adam", "none"])
def test_fair_rounding_passes_and_is_told_from_rounding_to_nearest(rule):
    def endings(cls):
        report = optconform.check(cls, rule, select="st bfloat16 loop ing")
        cases = report.to_dict()["ports"][0]["cases"]
        return [x["outcome"] for x in cases if x["check"].startswith(("stoch", "stall"))]

    assert endings(few_bits.Stochastic) == ["passed"] * 2
    assert endings(few_bits.Packed) == ["skipped"] * 2


def test_a_second_copy_that_is_rounded_too_is_no_fault_without_a_rule():
    class Averaging(few_bits.Stochastic):
        def exact(self, p, g, state, settings):
            copy = state.get("copy", p.clone())
            end = super().exact(p, g, state, settings)
            bits = (copy + end - p).view(torch.int32) + (self.draws(p) * 65536).int()
            state["copy"] = (bits & -65536).view(torch.float32)
            return end + (copy - p) / 2

    assert optconform.check(Averaging, "none", select="stochastic_rounding bfloat16 loop").conforms


def test_a_port_that_takes_only_bfloat16_is_held_to_its_rule():
    class Narrow(few_bits.DecayRoundedToNearest):
        def update(self, p, *others):
            assert p.dtype == torch.bfloat16, "only bfloat16"
            super().update(p, *others)

    assert outcomes(
        port_of(Narrow, unsupported={"float32": "no", "float16": "no"}), "stochastic_rounding"
    ) == {"failed"}


def test_fair_draws_pass_and_a_bias_of_a_thirtieth_of_a_place_fails():
    exact = np.full(5, 0.45)
    for seed in range(5):
        draws = np.random.RandomState(seed).uniform(size=(5, 65536))
        assert_fair(1.0 * (draws < 0.45), exact, 2.0**-8)
    with pytest.raises(Failure, match="the mean"):
        assert_fair(1.0 * (draws < 0.484), exact, 2.0**-8)


def test_compare_reaches_the_packed_path():
    found = optconform.compare(few_bits.Torch, few_bits.Packed)
    apart = [each.kind for each in found.weights if each.equal_settings > 0.01]
    assert apart == ["large matrix"]


def test_float32_accuracy_beside_quantized_state_is_no_fault_in_float64():
    class Narrow(few_bits.Packed):
        def update(self, p, *others):
            super().update(p, *others)
            p.copy_(p.float())

    found = outcomes(port_of(Narrow), "sizes_in_other_dtypes", "vector_blocks")
    assert found <= {"passed", "hazard"}
    assert "hazard" in found
