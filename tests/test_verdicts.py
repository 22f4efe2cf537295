"""What a verdict means: variants, departures, precision, no rule, and how findings are told."""

import subprocess
import sys
from dataclasses import replace

import pytest
import tensorflow as tf
import torch

from optconform import reference
from optconform.errors import TargetError
from optconform.port.identification import identification_of
from optconform.port.loading import load_ports
from optconform.port.port import summary_of
from optconform.port.selection import Selection
from optconform.report import terminal
from optconform.suite import Run
from tests.ports import (
    catalogue,
    torch_correct,
    torch_rules,
    wrong_formulas,
    wrong_inputs,
    wrong_state,
)
from tests.ports.catalogue import new_port
from tests.ports.formulas import Adam
from tests.ports.frames import V1
from tests.ports.torch_frame import Biased, Torch
from tests.verdicts import checks_in, judged, outcomes, port_of, report_on

PLAIN = ("dense_updates", "free_running_weights", "default_settings")


class Unscaled(Torch):
    def change(self, x, g, state, s):
        return s["lr"] * self.direction(x, g, state, s) + s["weight_decay"] * x


class DecaysAfterwards(Torch):
    def update(self, p, g, state, s):
        p.sub_(s["lr"] * self.direction(p, g, state, s)).mul_(1 - s["lr"] * s["weight_decay"])


class Coupled(Torch):
    def change(self, x, g, state, s):
        return s["lr"] * self.direction(x, g + s["weight_decay"] * x, state, s)


class BiasedAndDecaysAfterwards(Biased, DecaysAfterwards):
    pass


class Noisy(Torch):
    def gradient(self, g, settings):
        return g * (1 + torch.rand(()) / 10)


def test_decay_that_the_rate_does_not_scale_is_a_usual_variant():
    report = judged(port_of(Unscaled, reference.AdamW), *PLAIN)
    assert (report.verdict.value, report.variants["decay_style"]) == ("conforms", "unscaled")


def test_decay_of_only_the_named_rows_is_a_usual_variant():
    class NamedRows(Adam, V1):
        rule, fields = reference.AdamW, (*Adam.fields, "weight_decay")

        def update(self, variable, slots, g, t, rate):
            self.rows = (
                self.named_rows(g, variable.shape[0])[:, None] if hasattr(g, "indices") else True
            )
            return super().update(variable, slots, g, t, rate)

        def moved(self, x, change):
            return x - tf.cast(self.rows, x.dtype) * self.weight_decay * x - change

    report = judged(new_port(NamedRows.implementation(), "port"), "index_types")
    assert (report.verdict.value, report.variants["decayed_rows"]) == ("conforms", "named")


@pytest.mark.parametrize(
    ("cls", "declared"),
    [
        (Biased, {"debiasing": "none"}),
        (DecaysAfterwards, {"decayed_weight": "updated"}),
        (BiasedAndDecaysAfterwards, {"debiasing": "none", "decayed_weight": "updated"}),
    ],
)
def test_a_known_departure_is_a_fault_until_it_is_declared_and_then_enforced(cls, declared):
    (finding,) = judged(port_of(cls, reference.AdamW), *PLAIN).findings
    assert all(f"--variant {name}={value}" in finding.cause for name, value in declared.items())
    assert outcomes(port_of(cls, reference.AdamW, variants=declared), *PLAIN) == {"passed"}
    assert "failed" in outcomes(port_of(Torch, reference.AdamW, variants=declared), PLAIN[0])


def test_a_cause_is_named():
    found = judged(port_of(Coupled, reference.AdamW), "large_weights", PLAIN[1]).findings
    assert "as L2" in found[0].cause


class InFloat32(Torch):
    def update(self, p, g, state, settings):
        x = p.float()
        super().update(x, g.float(), state, settings)
        p.copy_(x)


def test_float32_arithmetic_on_float64_weights_is_one_hazard():
    report = judged(port_of(InFloat32), *PLAIN, "extreme_gradients", "float64_accuracy")
    assert report.verdict.value == "conforms"
    assert [f.problem.headline for f in report.findings] == ["float64 weights get float32 accuracy"]


def test_float32_arithmetic_hides_no_cause_of_a_fault_in_float64():
    class NeverMaximizes(InFloat32):
        def gradient(self, g, settings):
            return g

    cases = judged(port_of(NeverMaximizes), "combinations").cases
    failed = [case for case in cases if {"float64", "maximize"} <= set(case.axes)]
    assert {tuple(case.problem.causes) for case in failed} == {("maximize is ignored",)}


def test_a_note_in_the_state_that_is_nan_is_no_counter():
    class NotesARatio(Torch):
        def update(self, p, g, state, settings):
            super().update(p, g, state, settings)
            state["ratio"] = p.norm() / g.norm()

    assert outcomes(port_of(NotesARatio), "counters_advance_once_a_step", "late_steps") == {
        "passed"
    }


@pytest.mark.parametrize("name", ["MasterWeights", "KahanSummation", "NarrowFirstMoment"])
def test_a_way_of_storing_numbers_excuses_no_wrong_step(name):
    class TooFar(getattr(torch_correct, name)):
        def settings(self, group):
            return {**group, "lr": 1.25 * group["lr"]}

    cases = judged(port_of(TooFar), "dense_updates").cases
    assert {case.outcome.value for case in cases if case.mode == "loop"} == {"failed"}


def test_a_port_is_not_judged_while_packing_hides_its_whole_formula():
    class Quantised(Torch):
        def update(self, p, g, state, settings):
            super().update(p, g, state, settings)
            state["codes"] = (state["m"] * 16).to(torch.int8)
            state["m"].copy_(state["codes"] / 16)

    assert judged(port_of(Quantised), "dense_updates").verdict.value == "not judged"


def test_an_error_of_another_size_is_another_finding_and_the_worst_leads():
    class TwoFaults(Torch):
        def settings(self, group):
            return {**group, "lr": self.param_groups[0]["lr"]}

        def gradient(self, g, settings):
            return g + 1e-5 * g * g

    findings = judged(port_of(TwoFaults), *PLAIN[:2], "multipliers").findings
    assert [finding.lead.check for finding in findings] == ["multipliers", "dense_updates"]


def test_a_side_effect_that_several_checks_see_is_one_hazard():
    class Scribbles(Torch):
        def update(self, p, g, state, settings):
            super().update(p, g, state, settings)
            g.zero_()

    (finding,) = judged(port_of(Scribbles), "gradients_are_left_alone", "layouts").findings
    assert set(checks_in(finding)) == {"gradients_are_left_alone", "layouts"}
    assert finding.lead.outcome.value == "hazard"


def test_writing_to_a_gradient_hides_no_wrong_step():
    class ScribblesAndDescends(Torch):
        def gradient(self, g, settings):
            return g.neg_().neg() if settings["maximize"] else g

    assert "failed" in outcomes(port_of(ScribblesAndDescends), "each_option")


class MixesUpEqualShapes(torch_rules.Muon):
    def update(self, p, g, state, settings):
        first = next(x for x in self.param_groups[0]["params"] if x.shape == p.shape)
        super().update(p, g, self.state[first], settings)


class OverwritesItsRate(torch_rules.Adafactor):
    def update(self, p, g, state, settings):
        super().update(p, g, state, settings)
        settings["lr"] *= float(p.square().mean().sqrt())


class WrongInThreeRows(Torch):
    def gradient(self, g, settings):
        return g * (2 if len(g) == 3 else 1)


@pytest.mark.parametrize(
    ("cls", "headline"),
    [
        (MixesUpEqualShapes, "weights of one shape affect each other"),
        (OverwritesItsRate, "the update does not follow the rule"),
        (WrongInThreeRows, "plain steps on these inputs go wrong"),
    ],
)
def test_a_resume_is_not_blamed_where_the_run_departs_without_one(cls, headline):
    report = judged(port_of(cls, cls.rule), "checkpoint_resume")
    assert [finding.problem.headline for finding in report.findings] == [headline]


def test_moments_that_are_kept_debiased_survive_gaps_and_changed_betas():
    port = port_of(torch_correct.DebiasedRates)
    for check in ("cancelling_gradients", "event_sequences"):
        assert outcomes(port, check) == {"passed"}


def test_the_switch_that_decouples_the_decay_is_tried():
    port = port_of(torch.optim.Adam)
    assert outcomes(port, "decay_switch") == {"passed"}
    assert "decoupled_weight_decay" not in summary_of(port).untried


def test_a_switch_is_not_taken_for_the_number_of_the_same_name():
    class Switched(Torch):
        def __init__(self, params, lr=0.1, betas=(0.9, 0.99), eps=1e-8, weight_decay=False):
            super().__init__(params, lr, betas, eps, 0.01 * bool(weight_decay))

    assert summary_of(port_of(Switched)).unmodelled == ["weight_decay"]


@pytest.mark.parametrize(
    ("cls", "hazard"),
    [
        (wrong_inputs.EpsilonHasAMinimum, "float64_accuracy"),
        (wrong_state.CountsInInt16, "late_steps_in_16_bits"),
        (wrong_inputs.AssumesEveryRow, "xla"),
    ],
)
def test_a_hazard_does_not_repeat_a_fault(cls, hazard):
    cases = judged(cls.entry.port(), hazard).cases
    hazards = [case for case in cases if case.outcome.value == "hazard"]
    assert all(case.problem.is_follower or case.problem.size < 1e-3 for case in hazards)


def test_faults_print_before_hazards_and_look_different():
    class Both(InFloat32):
        def settings(self, group):
            return self.param_groups[0]

    text = terminal.render(report_on(port_of(Both), "float64_accuracy", "multipliers"), 100)
    headings = [line.partition(":")[0] for line in text.splitlines() if "port/adam: " in line]
    assert headings[:2] == ["FAULT", "hazard"]


class OldKeras:
    def get_updates(self, loss, params): ...


class Sonnet:
    def apply(self, updates, parameters): ...


@pytest.mark.parametrize("name", ["OldKeras", "Sonnet"])
def test_an_api_without_an_adapter_is_called_that(name):
    with pytest.raises(TargetError, match="an optimizer of an API that has no adapter"):
        load_ports([f"{__name__}:{name}"], Selection())


class GraphOnly(Adam, V1):
    def keep(self, kwargs):
        super().keep(kwargs)
        tf.compat.v1.placeholder(tf.float32)


def test_identify_takes_a_graph_only_port_and_check_says_what_to_decline():
    port = new_port(GraphOnly.implementation(), "port")
    assert str(identification_of(port)) == "port: Adam, epsilon_style=paper, sparse=dense"
    text = terminal.render(report_on(port, "dense_updates", "iterations"), 100)
    assert "decline them with --unsupported eager --unsupported function" in text
    declined = replace(port.implementation, unsupported=dict.fromkeys(["eager", "function"], "no"))
    assert outcomes(new_port(declined, "port"), "late_steps") == {"passed"}


def test_identify_tries_repeated_indices():
    found = identification_of(wrong_formulas.RepeatsAveraged.entry.port())
    assert (found.exact, "averaged, not summed" in found.departures[0]) == (False, True)


def script_for(target, check, rule="adam"):
    (port,) = load_ports([target], Selection(rule))
    run = Run([port], with_script=True)
    results = map(run.judge, run.plans_of(catalogue.CHECKS[check]))
    return next(result.problem.script for result in results if result.problem)


def fails_its_assertion(script):
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    return shown.stderr.splitlines()[-1].startswith("AssertionError")


def test_a_script_compares_repeated_rows_with_their_sum_through_public_names():
    script = script_for("keras", "repeated_indices")
    for part in ("keras.optimizers.Adam(", "second.read()", "sum of squares", "Seen with python"):
        assert part in script
    assert "compat.v1.keras" not in script
    assert fails_its_assertion(script)


def test_a_script_compares_two_paths_whatever_the_file_is_called(tmp_path):
    file = tmp_path / "2nd try's port.py"
    file.write_text(
        "import torch\n"
        "class Port(torch.optim.Adam):\n"
        "    def __init__(self, params, lr, betas, eps, foreach=False):\n"
        "        super().__init__(params, lr * (1 + foreach), betas, eps)\n"
    )
    script = script_for(f"{file}:Port", "dense_updates")
    assert "foreach=True" in script
    assert fails_its_assertion(script)
