"""Cases share inputs and reference runs, and no result depends on that."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from optconform import reference
from optconform.analysis import comparison
from optconform.analysis.fingerprints import Fingerprint
from optconform.analysis.inputs import Inputs
from optconform.analysis.recent import Recent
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
    assert first[1][0][0] is again[1][0][0]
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


def test_a_reference_runs_once_for_equal_steps_and_again_for_any_change(monkeypatch):
    runs, compare = [], comparison.compare
    monkeypatch.setattr(comparison, "compare", lambda *given: runs.append(1) or compare(*given))
    for _ in range(2):
        comparison.require_agreement(exact_recording(), ADAM)
    assert len(runs) == 1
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


def test_only_the_latest_answers_are_kept():
    recent = Recent(2)
    assert [recent.get(key, lambda i=i: i) for i, key in enumerate("abacab")] == [0, 1, 0, 3, 0, 5]


def counted(cls, count):
    """The class, with each of its steps told to `count`."""

    class Counted(cls):
        def step(self, closure=None):
            count(self)
            return super().step(closure)

    return port_of(Counted, None)


def test_layouts_that_take_the_same_steps_share_one_twin():
    class Elementwise(Squash):
        def direction(self, p, g, state, h):
            return state["m"]

    stepped = set()
    port = counted(Elementwise, stepped.add)
    plans = [x for x in plans_of(CHECKS["layouts"], port) if x.mode is port.api.usual_mode]
    judge(plans[0])
    stepped.clear()
    assert {judge(plan).outcome.value for plan in plans[1:]} == {"passed"}
    assert len(stepped) == len(plans) - 1


def test_layouts_that_round_otherwise_share_their_twins_noise():
    class CoarseUnlessContiguous(Squash):
        def direction(self, p, g, state, h):
            way = 1 if p.is_contiguous() else 1 + 2**-12
            return (state["m"] * way).bfloat16().float()

    stepped = set()
    port = counted(CoarseUnlessContiguous, stepped.add)
    plans = [x for x in plans_of(CHECKS["layouts"], port) if x.mode is port.api.usual_mode]
    transposed, sliced = (
        next(x for x in plans if x.own_axes == [name]) for name in ("transposed", "sliced_weights")
    )
    runs = []
    for plan in transposed, sliced:
        stepped.clear()
        assert judge(plan).outcome.value == "passed"
        runs.append(len(stepped))
    # Its own run, its twin, and four nudged twins for each of two strides.
    assert runs[0] >= 10
    assert runs[1] == 1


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
