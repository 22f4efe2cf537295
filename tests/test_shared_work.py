"""Cases share inputs and reference runs, and no result depends on that."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from optconform import reference
from optconform.analysis import comparison
from optconform.analysis.fingerprints import Fingerprint
from optconform.analysis.inputs import Inputs
from optconform.analysis.rules import probe_rule
from optconform.analysis.sameness import Apart
from optconform.analysis.trial import Path, Recording
from optconform.harness.case import Case
from optconform.harness.expansion import plans_of
from optconform.harness.judge import judge
from optconform.reference.precision import Precision
from tests.ports.catalogue import CHECKS
from tests.ports.lawful import Squash
from tests.verdicts import judged, port_of

ADAM = probe_rule(reference.Adam)


def two_trials(seed, **options):
    inputs = Inputs(ADAM, "float32", Path.DENSE, seed)
    return [inputs.trial(**options).steps for _ in range(2)]


def test_kept_inputs_are_those_that_were_drawn():
    first, again = two_trials("kept"), two_trials("kept")
    assert np.array_equal(first, again)
    assert not np.array_equal(*first)
    assert not np.array_equal(first, two_trials("kept", steady=True))


def exact_recording():
    trial = Inputs(ADAM, "float32", Path.DENSE, "agreed").trial(steps=3, zeroed_share=0)
    recording, x = Recording(trial), trial.weights[0].start
    state = ADAM.init(x)
    for (gradient,) in trial.steps:
        recording.before.append([x])
        x, state = ADAM.step(x, gradient, state)
        recording.after.append([x + 1e-9])
    return recording


def test_steps_that_agreed_once_vouch_for_no_other_steps_rule_or_precision():
    comparison.require_agreement(exact_recording(), ADAM)
    off = exact_recording()
    off.after[-1][0][-1, -1] += 1e-3
    for changed in [
        (off, ADAM),
        (exact_recording(), replace(ADAM, beta1=0.5)),
        (exact_recording(), ADAM, lambda _: Precision.careful("float64")),
    ]:
        with pytest.raises(comparison.Mismatch):
            comparison.require_agreement(*changed)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.zeros(1), -np.zeros(1)),
        (np.zeros(2), np.zeros(2, int)),
        ([[1], 2], [[1, 2]]),
        ({"a": 1}, {"b": 1}),
        (lambda t: t, lambda t: t),
        (reference.Adam(), reference.AMSGrad()),
    ],
)
def test_a_fingerprint_tells_apart(first, second):
    assert Fingerprint(first) == Fingerprint(first) != Fingerprint(second)


def counted(cls, count):
    """The class, with each of its steps told to `count`."""

    class Counted(cls):
        def step(self, closure=None):
            count(self)
            return super().step(closure)

    return port_of(Counted, None)


class WrongIfSliced(Squash):
    def move(self, p, update, h):
        super().move(p, update * (1 + (p.stride(-1) == 2 and p.ndim == 1)), h)


def test_a_failure_knows_how_its_twin_was_run_even_if_that_was_kept():
    port = port_of(WrongIfSliced, None)
    plans = [x for x in plans_of(CHECKS["layouts"], port) if x.mode is port.api.usual_mode]
    (plan,) = (x for x in plans if judge(x).problem)
    with Case(plan) as case, pytest.raises(Apart) as raised:
        plan.check.function(case, **plan.extras)
    assert raised.value.twin.source.setup.layout is None


def test_a_layout_that_goes_wrong_does_not_pass_on_anothers_twin():
    cases = judged(port_of(WrongIfSliced, None), "layouts").cases
    assert {case.own_axes[0] for case in cases if case.problem} == {"sliced_weights"}


def test_a_mode_that_a_class_lacks_is_listed_once():
    cases = judged(port_of(Squash, None), "fast_paths", "checkpoint_resume").cases
    lacking = [(case.check, case.reason) for case in cases if case.mode == "fused"]
    assert lacking == [("fast_paths", "not offered: fused")]


def test_only_slight_weights_are_stepped_on_one_thread():
    seen, threads = set(), torch.get_num_threads()
    port = counted(Squash, lambda _: seen.add(torch.get_num_threads()))
    seen.clear()
    judged(port, "downhill")
    assert (seen, torch.get_num_threads()) == ({1}, threads)
    seen.clear()
    judged(port, "equal_seeds")
    assert seen == {1, threads}


def test_a_ports_own_compiling_is_off_only_while_it_is_driven():
    is_compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    seen = set()
    port = counted(Squash, lambda _: seen.add(is_compiled(torch.zeros(())).item()))
    judged(port, "checkpoint_resume", "two_optimizers")
    assert seen == {0}
    assert is_compiled(torch.zeros(())).item() == 1


def test_a_compiled_graph_also_serves_the_later_steps():
    class WrongLateIfCompiled(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self, closure=None):
            for p in self.param_groups[0]["params"]:
                count = self.state[p].setdefault("count", torch.zeros(())).add_(1)
                p.sub_(p.grad * (1 + (count > 4) * torch.compiler.is_compiling()))

    (case,) = judged(port_of(WrongLateIfCompiled, None), "compiled_step").cases
    assert case.problem.place.startswith("step 5,")
