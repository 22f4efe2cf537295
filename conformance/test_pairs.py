"""Every two values of the plan's axes meet in some case, under the strongest oracle there is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from optconform.harness import (
    COPIES,
    FLOATS,
    STEP,
    Action,
    Basis,
    ByOwnRun,
    Capability,
    Case,
    Event,
    Group,
    Layout,
    Path,
    Port,
    Setting,
    Trial,
    all_changed,
    assert_scenario,
    assert_survives,
    cached,
    check,
    each_other,
    failure_of,
    hyperparameters_of,
    is_switch,
    needs,
    newborn,
    open_modes,
    options_in,
    other_numbers,
    other_values,
    pairwise,
    run_with,
)

from .test_laws import LARGE
from .test_life import sound_events
from .test_options import assert_right_without_side_effects

# Tall, flat, wide, a scalar, a kernel, and the first again. A long run has the first three alone.
SHAPES = [(8, 4), (7,), (4, 8), (), (6, 4, 3, 3), (8, 4)]
BRIEF_STEPS, LONG_STEPS = 12, 110
# A whole number up to the first may be a period that a brief run must see twice, and up to the
# second one that a long run must.
BRIEF_PERIOD, LONG_PERIOD = 16, 500
# The events that leave the steps as they are, and so suit any option and any way to group weights.
PAUSES = (Action.SAVE, Action.LOAD, Action.LOAD_THROUGH_CONFIG, Action.ROLL_BACK, *COPIES)
# By axis, the checks that try it alone.
_PLAINER = {
    "size": ["large_variables", "large_matrix_in_16_bits", "equal_seeds"],
    "grouped": ["multipliers", "rate_zero", "settings_by_group", "setting_in_a_group"],
    "length": ["long_run"],
    "life": [
        "checkpoint_resume",
        "resume_in_other_dtypes",
        "resume_at_each_step",
        "resume_at_each_setting",
    ],
}


def _settings(port: Port) -> list[Setting]:
    """Return the settings that may choose other code, and so are crossed one by one."""
    settings = port.settings
    if not port.rule_name:
        return [x for x in each_other(settings) if is_switch(settings, x)]
    # Where a hyperparameter is optional, optimizers tend to have other code for its being zero.
    specs = hyperparameters_of(settings)
    zeros = (x for x in other_numbers(settings) if x.value == 0 and x.field not in port.not_offered)
    return [x for x in zeros if specs[x.field].optional and not specs[x.field].is_initial]


def _factors(port: Port) -> dict[str, list[Any]]:
    """Return the values of each axis, the usual one first, without those that are ruled out."""

    def runs(dtype: str = "float32", *needed: Capability, options: Any = ()) -> bool:
        return bool(open_modes(port.having(options), Path.DENSE, dtype, *needed))

    modes = sorted(
        open_modes(port, Path.DENSE, "float32"), key=lambda x: x is not port.api.usual_mode
    )
    has_layouts = port.rule_name and Capability.LAYOUTS in port.api.has
    groups = [x for x in (Capability.GROUPS, Capability.MULTIPLIERS) if runs("float32", x)]
    return {
        "dtype": [dtype for dtype in (*FLOATS, "bfloat16") if runs(dtype)],
        "mode": modes,
        "layout": [None, *(Layout if has_layouts else ())],
        **{x.name: [None, x] for x in port.offer.optional if runs(options=[x])},
        "setting": [None, *_settings(port)],
        # A rule's probes differ from every default already.
        "numbers": [None] if port.rule_name else [None, "other_numbers"],
        "size": [None, "large"],
        "grouped": [None, *groups[:1]],
        "length": [None, "long"],
        "life": [None, "events"],
    }


@cached
def _rows(port: Port) -> list[dict[str, Any]]:
    """Return rows in which every two values of the factors meet."""
    factors = _factors(port)

    def on(row: dict[str, Any]) -> list[Any]:
        return [option for option in port.offer.optional if row.get(option.name)]

    def unusual(row: dict[str, Any]) -> set[str]:
        return {name for name in row if row[name] != factors[name][0]}

    def allowed(row: dict[str, Any]) -> bool:
        options = [*on(row), *port.offer.standing]
        rivalries = [option.rivalry for option in options if option.rivalry]
        setting = row.get("setting")
        names = {*map(str, options), setting and setting.field}
        return not (
            len(set(rivalries)) < len(rivalries)
            or (setting and (row.get("numbers") or setting.field in [x.needs for x in options]))
            # A joint norm may be that of one group, or of all.
            or (row.get("grouped") is Capability.GROUPS and "global_clipnorm" in names)
            or (
                row.get("mode")
                and row["mode"].breaks & (names - set(map(str, port.offer.standing)))
            )
            # A layout concerns one step's kernel. `resume_in_another_layout` has its events.
            or (row.get("layout") and unusual(row) & {"size", "grouped", "length", "life"})
            # Many steps on large weights take long, so that pair has a row to itself.
            or (row.get("size") and row.get("length") and len(unusual(row)) > 2)
        )

    def counts(row: dict[str, Any], *pair: str) -> bool:
        """Whether a row can show a pair's fault, which it cannot if it is refused or too coarse."""
        return not (unusual(row) - set(pair)) & {"dtype", "setting", "numbers"}

    rows = pairwise(factors, allowed, counts) if factors["mode"] else []
    # The rest are the cases of `dense_updates`.
    return [{**row, "options": on(row)} for row in rows if unusual(row) - {"dtype", "mode"}]


def _steps(case: Case, is_long: bool, is_plain: bool) -> int:
    """Return enough steps to see each period twice."""
    longest = LONG_PERIOD if is_long and is_plain else BRIEF_PERIOD
    periods = [x for x in vars(case.inputs.settings).values() if type(x) is int and x <= longest]
    least = LONG_STEPS if is_long else case.steps(BRIEF_STEPS)
    return case.steps_for_dtype(max([least, *(2 * x + 2 for x in periods)]))


def _is_crossed(case: Case, name: str) -> bool:
    """Whether this is a switch or the case's own setting, which must hold for all of its run."""
    is_own = bool(case.setting) and name == case.setting.field
    return is_own or isinstance(getattr(case.port.settings, name, None), bool)


def _events(case: Case, only_pauses: bool) -> list[Event]:
    """Return each event that suits the case, with a step after those that a step must follow."""
    only_pauses = only_pauses or not all(x.suits_any_event for x in options_in(case.port.settings))
    events = [
        x
        for x in sound_events(case)
        if (x.action in PAUSES or not only_pauses)
        and not _is_crossed(case, x.field)
        # A loss scaler takes only float32 gradients.
        and (x.action is not Action.OVERFLOW or case.dtype == "float32")
    ]
    needs(events, "any event of an optimizer's life")
    return [x for event in events for x in ([event] if event.sets_other_than_lr else [event, STEP])]


def _two_groups(case: Case, trial: Trial, count: int) -> tuple[Group, ...]:
    """Split the first `count` weights. The last two get another value for each hyperparameter."""
    names = [
        x
        for x in case.start(trial).adapter.settable()
        if x not in case.port.not_shared and not _is_crossed(case, x)
    ]
    own = {name: other_values(trial.settings, name)[1] for name in names}
    return Group(tuple(range(count - 2))), Group((count - 2, count - 1), own, own)


def _assert_order_is_irrelevant(case: Case, trial: Trial, groups: Sequence[Group]) -> None:
    """Assert that two groups with equal settings act as one group, or else may swap places.

    Some optimizers normalise by group, and some draw numbers for the weights in their order. A slip
    that strikes only a later group breaks both.
    """
    equal, oracle = (
        [Group(x.variables) for x in groups],
        ByOwnRun(case.port, case.mode, reorders=True),
    )
    recording = case.start(trial, groups=equal).finish()
    joined = Group(tuple(i for group in groups for i in group.variables))
    if failure_of(lambda: oracle.assert_matches(recording, run_with(groups=[joined]))):
        swapped = failure_of(lambda: oracle.assert_matches(recording, run_with(groups=equal[::-1])))
        if swapped:
            raise swapped.labelled("the steps depend on the order of the groups")


@check(
    "a step goes wrong",
    paths=[Path.DENSE],
    combinations=_rows,
    basis=Basis.STRONGEST,
    depends_on=lambda **extras: [x for name in _PLAINER if extras[name] for x in _PLAINER[name]],
    **dict.fromkeys(["layout", "numbers", "size", "grouped", "length", "life"], ()),
)
def test_combinations(
    case: Case,
    layout: Layout | None,
    numbers: str | None,
    size: str | None,
    grouped: Capability | None,
    length: str | None,
    life: str | None,
) -> None:
    """Every two of the modes, dtypes, settings, sizes, groups, lengths and events work together."""
    if layout:
        return assert_right_without_side_effects(case, layout)
    port, changes = case.port, case.prerequisites
    if numbers:
        changes = all_changed(port.settings, port.not_shared)
    if grouped is Capability.MULTIPLIERS:
        changes["lr_multiplier"] = {"layer_1": 0.5}
    shapes = [*(SHAPES[:3] if length else SHAPES), *([LARGE] if size else [])]
    events = _events(case, grouped is Capability.MULTIPLIERS) if life else []
    # One more weight waits for an event that adds it.
    spare = (
        [SHAPES[0]] if {x.action for x in events} & {Action.ADD_GROUP, Action.ADD_VARIABLE} else []
    )
    is_plain = not (case.setting or numbers or size) and case.dtype == "float32"
    steps = _steps(case, bool(length), is_plain)
    trial = case.inputs.trial(shapes + spare, steps + len(events), **changes)
    groups: tuple[Group, ...] = (Group(tuple(range(len(shapes)))),)
    if grouped is Capability.GROUPS:
        groups = _two_groups(case, trial, len(shapes))
    if life:
        birth = replace(newborn(case, **changes), inputs=trial, groups=groups)
        # The events come early, so that the steps after them can show what they have broken. Under
        # some settings a group holds only a number that is derived from a hyperparameter.
        scenario = [
            *[STEP] * case.steps(2),
            *(x for x in events if x.field in ("", *birth.settable)),
        ]
        scenario += [STEP] * max(steps - scenario.count(STEP), 2)
        (assert_survives if length else assert_scenario)(case.plan, birth, tuple(scenario))
    elif groups[1:]:
        own = [group.settings for group in groups for _ in group.variables]
        case.assert_follows_reference(replace(trial, changes=[own] * steps), groups=groups)
    else:
        case.assert_follows_reference(trial)
    # A random optimizer may draw once for each group.
    if groups[1:] and not (port.rule_name or port.profile.is_random) and case.dtype == "float32":
        _assert_order_is_irrelevant(case, trial, groups)
    return None
