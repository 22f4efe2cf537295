"""A run that is saved and resumed is the run that was never stopped."""

from __future__ import annotations

import tempfile
from pathlib import Path

from optconform.conformance.harness import settings
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.inputs import TWO_SHAPES
from optconform.conformance.harness.matrix import MAIN_MODES, check
from optconform.conformance.harness.settings import Setting


@check(
    "a resumed run departs from the unbroken one",
    modes=MAIN_MODES,
    setting=settings.plain_and_scheduled,
)
def test_checkpoint_resume(case: Case, setting: Setting) -> None:
    """A new optimizer on new variables carries on from a checkpoint."""
    trial = case.inputs.trial(TWO_SHAPES, 16, **setting.keywords)
    stopped = case.start(trial).advance(8)
    resumed = case.start(stopped.recording)
    with tempfile.TemporaryDirectory() as folder:
        stopped.run.save(Path(folder))
        resumed.run.restore(Path(folder), trial.steps[8])
        case.assert_followed(resumed.finish())


@check("get_config loses a setting", needs=["config"], setting=settings.plain_and_scheduled)
def test_config_round_trip(case: Case, setting: Setting) -> None:
    """An optimizer made from another's config, with no setting at its default, is the same."""
    multipliers = None if "lr_multiplier" in case.port.not_offered else {"layer_0": 0.5}
    trial = case.inputs.trial(lr_multiplier=multipliers, **setting.keywords)
    case.assert_follows_reference(trial, remake=settings.from_own_config(setting))


@check("set_weights before the first step goes wrong", paths=["dense"], needs=["legacy"])
def test_legacy_set_weights(case: Case) -> None:
    """An unused legacy Keras optimizer takes the weights of another, and starts as usual."""
    trial = case.inputs.trial(steps=7)
    playback = case.start(trial)
    playback.run.copy_weights_from(case.start(trial).run)
    case.assert_followed(playback.finish())
