"""Cases share inputs and reference runs, and no result depends on that."""

from dataclasses import replace

import numpy as np
import pytest

from optconform import reference
from optconform.analysis import comparison
from optconform.analysis.fingerprints import Fingerprint
from optconform.analysis.inputs import Inputs
from optconform.analysis.recent import Recent
from optconform.analysis.rules import probe_rule
from optconform.analysis.trial import Path, Recording
from optconform.reference.precision import Precision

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
