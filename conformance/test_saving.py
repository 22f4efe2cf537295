"""A run that is saved and resumed is the run that was never stopped."""

from __future__ import annotations

from optconform.harness import (
    DISTINCT_MODES,
    ESSENTIAL,
    MAIN_MODES,
    STEP,
    UNLISTED,
    Action,
    Basis,
    Capability,
    Case,
    Event,
    Failure,
    Layout,
    Path,
    Role,
    Rule,
    Setup,
    assert_all,
    assert_resumes,
    assert_scenario,
    by_own_run,
    check,
    each_other,
    newborn,
    plain_and_scheduled,
    plainest,
    require,
)


def _first_steps(case: Case) -> int:
    return max(7, case.steps(2))


@check(
    "a resumed run departs from the unbroken one",
    modes=MAIN_MODES,
    settings=plain_and_scheduled,
    basis=Basis.EXACT_LAW,
    evidence_for=ESSENTIAL,
    quick=plainest,
)
def test_checkpoint_resume(case: Case) -> None:
    """A new optimizer on new variables carries on from a checkpoint."""
    scenario = *[STEP] * _first_steps(case), Event(Action.LOAD), *[STEP] * 4
    assert_scenario(case.plan, newborn(case, scenario), scenario)


@check(
    "a resumed run loses precision that the unbroken one has",
    paths=[Path.DENSE],
    dtypes=["float16", "bfloat16", "float64"],
    basis=Basis.EXACT_LAW,
    depends_on=["checkpoint_resume"],
)
def test_resume_in_other_dtypes(case: Case) -> None:
    """A load keeps the state as it was, even where that is wider than the weights."""
    first = _first_steps(case)
    trial = case.inputs.trial(steps=case.steps_for_dtype(first + 4))
    # The squares of these gradients vanish in float16, where many a plain run goes wrong.
    usual = {**case.port.defaults, "learning_rate": 0.5} if case.port.rule_name else {}
    small = case.inputs.trial(steps=first + 5, exponents=(-12, -9), **usual)
    parts = [lambda: assert_resumes(case.plan, trial, [first])]
    # So those are judged by the unbroken run alone, and only if there is one.
    if case.port.try_record(small, Setup(case.mode)):
        parts.append(lambda: assert_resumes(by_own_run(case.plan), small, [first + 1]))
    assert_all(parts)


@check(
    "with a weight that has no state, a resumed run departs from the unbroken one",
    paths=[Path.DENSE],
    modes=MAIN_MODES,
    needs=[Capability.MISSING_GRADIENTS],
    basis=Basis.EXACT_LAW,
    depends_on=["checkpoint_resume", "missing_gradients", "other_variables_are_left_alone"],
)
def test_resume_with_idle_weights(case: Case) -> None:
    """State goes back to its own weight, though a frozen one and one without state come first."""
    first, idle = _first_steps(case), {0: UNLISTED, 2: None}
    trial = case.inputs.trial([(8, 4)] * 4 + [(7,)], first + 4)
    assert_resumes(case.plan, trial.with_gradients(lambda _, i, g: idle.get(i, g)), [first])


@check(
    "a run that is resumed from a Keras model's file departs from the unbroken one",
    paths=[Path.DENSE],
    saved=[Capability.WEIGHTS_FILE, Capability.MODEL_FILE],
    basis=Basis.EXACT_LAW,
    depends_on=["checkpoint_resume", "config_round_trip"],
)
def test_keras_files(case: Case, saved: Capability) -> None:
    """`save_weights` and `model.save` resume a run. Needing `custom_objects` is a hazard."""
    first = _first_steps(case)
    trial = case.inputs.trial(steps=first + 4)
    assert_resumes(case.plan, trial, [first], through={saved, Capability.CUSTOM_OBJECTS})
    try:
        if saved is Capability.MODEL_FILE:
            assert_resumes(case.plan, trial, [first], through={saved})
    except Failure as failure:
        remedy = "decorate the class with `keras.saving.register_keras_serializable()`"
        unknown = Failure(f"without them, {failure.headline or 'the run does not resume'}")
        raise unknown.labelled("`load_model` needs `custom_objects` for it", remedy) from failure


@check(
    "slots that were saved in another layout go wrong",
    paths=[Path.DENSE],
    modes=DISTINCT_MODES,
    needs=[Capability.LAYOUTS],
    loaded_as=[Layout.TRANSPOSED, Layout.CHANNELS_LAST, None],
    basis=Basis.LAW,
    depends_on=["checkpoint_resume", "layouts"],
)
def test_resume_in_another_layout(case: Case, loaded_as: Layout | None) -> None:
    """State that was saved beside weights of one memory layout serves weights of another."""
    trial = case.inputs.trial([(4, 4), (2, 3, 2, 2)], 10)
    saved_as = None if loaded_as else Layout.TRANSPOSED
    assert_resumes(case.plan, trial, [7], (saved_as, loaded_as))


@check(
    "its checkpoint needs an unsafe loader",
    paths=[Path.DENSE],
    needs=[Capability.SAFE_LOAD],
    depends_on=["checkpoint_resume"],
    hazard="keep only tensors, numbers, text and plain containers in the state and the groups",
    basis=Basis.LAW,
)
def test_safe_load(case: Case) -> None:
    """A checkpoint loads with `weights_only=True`, which runs no code from the file."""
    steps, folder = _first_steps(case), case.new_folder()
    training = case.start(case.inputs.trial(steps=steps)).advance(steps)
    with training.evaluating():
        training.do("save", folder)
    refused = training.adapter.unsafe_to_load(folder)
    require(not refused, str(refused))


@check(
    "a loaded optimizer shares its state with the one that gave it",
    paths=[Path.DENSE],
    needs=[Capability.LIVE_STATE],
    hazard="copy the state in `load_state_dict`, or pass it through `copy.deepcopy` first",
    basis=Basis.RULE,
)
def test_loaded_state_is_a_copy(case: Case) -> None:
    """An optimizer goes on unharmed when another loads its state, with no file, and then steps."""
    giver = case.start(case.inputs.trial(steps=10)).advance(7)
    taker = case.start(case.inputs.trial(steps=1))
    taker.adapter.load_from(giver.adapter)
    taker.advance()
    case.assert_matches(giver.finish())


@check(
    "get_config loses a setting",
    needs=[Capability.CONFIG],
    # A rule's probes differ from every default at once. Without one, they take turns.
    settings=lambda x: plain_and_scheduled(x) if isinstance(x, Rule) else [None, *each_other(x)],
    basis=Basis.EXACT_LAW,
    quick=plainest,
)
def test_config_round_trip(case: Case) -> None:
    """An optimizer made from another's config, with no setting at its default, is the same."""
    multipliers = None if "lr_multiplier" in case.port.not_offered else {"layer_0": 0.5}
    trial = case.inputs.trial(lr_multiplier=multipliers, **case.prerequisites)
    case.assert_follows_reference(trial, through={Capability.CONFIG})


@check(
    "set_weights before the first step goes wrong",
    paths=[Path.DENSE],
    modes=[Role.UNTRACED],
    needs=[Capability.LEGACY],
)
def test_legacy_set_weights(case: Case) -> None:
    """An unused optimizer of a legacy API takes the weights of another, and starts as usual."""
    trial = case.inputs.trial(steps=7)
    training = case.start(trial)
    training.adapter.load_from(case.start(trial).adapter)
    case.assert_matches(training.finish())
