"""Hold a port to scenarios, and tell the shortest one that it fails as a sentence."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Iterable, Iterator, Optional, Tuple

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Layout, Role
from ..analysis import scenarios
from ..analysis.errors import BlindCase, Departure, NotRun, SkipKind, Violation
from ..analysis.life import (
    FIRST_VARIABLES,
    LOADS,
    MOST_VARIABLES,
    STEP,
    STEPS,
    Action,
    Event,
    Group,
    Life,
)
from ..analysis.sameness import Apart
from ..analysis.scenarios import Scenario
from ..analysis.settings import changeable
from ..analysis.trial import Trial
from ..ports import blame
from ..ports.port import Port
from ..ports.probing import inputs_for
from .case import Case
from .declaration import Basis
from .endings import Told
from .playing import Player, unbroken

Layouts = Tuple[Optional[Layout], Optional[Layout]]

_COPIES = (Action.COPY, Action.PICKLE)
_GAPS = (Action.PARTIAL_STEP, Action.ADD_VARIABLE)
_COPY_RAISES = "a copied or unpickled optimizer raises"
_COPY_REMEDY = "keep every setting in the groups, or add the attributes to `__getstate__`"
# The words by which a port can have declined an event, or declared it a known failure.
_PLAINER_CASES = {
    Action.PARTIAL_STEP: ("missing_gradients", "missing"),
    Action.ADD_VARIABLE: ("changing_variable_lists", "missing"),
    Action.ADD_GROUP: ("multipliers", "lr_multiplier", "groups", "rate_zero"),
    Action.SET: ("changing_rate", "assigned"),
    Action.OVERFLOW: ("loss_scaling", "loss_scale"),
    **dict.fromkeys([Action.SAVE, *LOADS], ("checkpoint_resume",)),
    Action.LOAD_THROUGH_CONFIG: ("checkpoint_resume", "config_round_trip", "config"),
}


def events_of(port: Port) -> list[Event]:
    """The events of the port's API, whether it takes them or not. Steps stand between any two."""
    events = []
    for action in port.api.actions:
        # Only a formula says which settings a load must bring back.
        if port.rule_name or action is not Action.LOAD_INTO_OTHER:
            events += [
                Event(action, field) for field in (_numbers(port) if action is Action.SET else [""])
            ]
    return events


def _numbers(port: Port) -> list[str]:
    """Without a formula, one setting shows as well as any whether a change outlasts a load."""
    shared = [name for name in changeable(port.settings) if name not in port.not_offered]
    if port.against:
        return [name for name in shared if name not in port.against.not_offered]
    return [name for name in shared if port.rule_name or name == "learning_rate"]


def long_lives(port: Port) -> Iterator[dict[str, Any]]:
    """Without options, and with all that go together. The first also in a traced function."""
    suitable = [option for option in port.offer.optional if option.suits_any_event]
    together = list({option.rivalry or option: option for option in suitable}.values())
    for mode in port.api.modes_for([Role.LIVE, Role.TRACED]):
        yield {"mode": mode}
        if together and Role.LIVE in mode.roles:
            yield {"mode": mode, "options": together}


def assert_pairs(case: Case, first: Event) -> None:
    birth = _birth(case)
    error = _failure_alone(case, birth, first)
    if error:
        raise _told(case, birth, _alone(case, first), error)
    events, case.foundations = _sound_events(case, birth), []
    if not case.port.rule_name:
        # A class can have dozens of settings, and they would pair alike.
        events = [event for event in events if event.field in ("", "learning_rate")]
    pairs = scenarios.pairs_from(first, events, case.port.settings.quiet_steps)
    _assert_survives(case, birth, pairs)


def assert_drawn(case: Case, length: int) -> None:
    birth = _birth(case)
    events, case.foundations = _sound_events(case, birth), ["event_pairs"]
    # The more kinds of event there are, the more sequences it takes to mix them.
    count = max(len(events) ** 2 // 32, 1)
    if Role.TRACED in case.mode.roles:
        # Most events mean tracing anew, and only the rate is promised to reach a traced step.
        count, length = 1, length // 3
        events = [event for event in events if event.field in ("", "learning_rate")]
        if Capability.MISSING_GRADIENTS in case.mode.lacks:
            events = [event for event in events if event.action not in _GAPS]
    quiet = case.port.settings.quiet_steps
    seeds = [f"{case.plan.seed} {' '.join(case.plan.own_axes)} {i}" for i in range(count)]
    _assert_survives(case, birth, (scenarios.drawn(events, seed, length, quiet) for seed in seeds))


def assert_survives(case: Case, *events: Event) -> None:
    _assert_survives(case, _birth(case, events), [events])


def assert_resumes(
    case: Case,
    trial: Trial,
    cuts: Iterable[int],
    saved_as: Layout | None = None,
    loaded_as: Layout | None = None,
) -> None:
    """Play a trial with a save and a load after so many steps, perhaps into another layout."""
    birth = Life(trial, (), True, (Group(tuple(range(len(trial.weights)))),))
    scenario = [STEP] * len(trial.steps)
    for cut in sorted(cuts, reverse=True):
        scenario.insert(cut, Event(Action.LOAD))
    _assert_held(case, birth, tuple(scenario), (saved_as, loaded_as))


def assert_resumes_if_it_runs(case: Case, trial: Trial, cuts: Iterable[int]) -> None:
    """By the law alone, for inputs on which the unbroken run may be far from its rule."""
    with Case(replace(case.plan, is_by_twin=True)) as lawful, contextlib.suppress(NotRun):
        try:
            lawful.start(trial).finish()
        except PortError:
            return
        try:
            assert_resumes(lawful, trial, cuts)
        finally:
            case.journal, case.hazard = lawful.journal, case.hazard or lawful.hazard


def _assert_held(
    case: Case, birth: Life, scenario: Scenario, layouts: Layouts = (None, None)
) -> None:
    player = Player(case, birth, layouts)
    try:
        with case.briefly():
            player.play(scenario)
            _assert_followed(case, player, player.life, is_exact=not any(layouts))
    except Apart as apart:
        if not _only_scalars_are_rounded(case, birth, scenario, layouts):
            raise
        remedy = "keep them as Python numbers, or put them back after the load"
        case.note_hazard(apart, "a load casts the state's single numbers", remedy)
    if player.rounded_slot:
        raise Violation(f"a load rounds a slot of {player.rounded_slot} numbers to {case.dtype}")


def _only_scalars_are_rounded(
    case: Case, birth: Life, scenario: Scenario, layouts: Layouts
) -> bool:
    if Capability.LIVE_STATE not in case.port.api.has or not {x.action for x in scenario} & {
        *LOADS
    }:
        return False
    with Case(case.plan) as control, contextlib.suppress(Violation, PortError):
        player = Player(control, birth, layouts, keeps_scalars=True)
        player.play(scenario)
        _assert_followed(control, player, player.life, is_exact=not any(layouts))
        return True
    return False


def _assert_followed(case: Case, player: Player, life: Life, is_exact: bool = True) -> None:
    if not life.steps:
        return
    recording, twin = player.recording(life, life.trial()), functools.partial(unbroken, case, life)
    if not case.plan.has_rule:
        case.twins.require_law(recording, twin, is_exact)
        if case.port.against and recording.trial.changes:
            with contextlib.suppress(NotRun):
                case.twins.require_steps_of_the_other(recording, twin)
        return
    case.assert_followed_in_one_way(player.readings(life))
    if case.plan.check.basis is Basis.EXACT_LAW:
        with contextlib.suppress(NotRun):
            case.twins.require_law(recording, twin, is_exact)


def _birth(case: Case, events: Scenario | None = None) -> Life:
    api = case.port.api
    actions = {event.action for event in events} if events else set(api.actions)
    if Capability.MISSING_GRADIENTS in case.mode.lacks:
        actions -= set(_GAPS)
    grows = actions & {Action.ADD_GROUP, Action.ADD_VARIABLE}
    # A function that makes groups of its own may need a vector from the start.
    usual = [(3, 2), (3, 2), (5,), (3, 2)] if case.port.rule_name else [(8, 4), (7,), (8, 4), (7,)]
    shapes = usual[: MOST_VARIABLES if grows else len(FIRST_VARIABLES)]
    patterns = ["most", "some", "all"]
    steps = len(events) if events else _most_steps(case)
    material = case.inputs.trial(shapes, steps, zeroed_share=_zeroed(case), row_patterns=patterns)
    settable = case.start(material).adapter.settable() if Action.SET in actions else []
    if not case.port.rule_name:
        settable = [name for name in settable if name in _numbers(case.port)]
    return Life(material, tuple(settable), saves_settings=Capability.GROUPS in api.has)


def _most_steps(case: Case) -> int:
    return 40 + (0 if case.port.rule_name else case.port.settings.quiet_steps + 8)


def _zeroed(case: Case) -> float:
    return 0 if case.port.rule_name else 0.5


def _alone(case: Case, event: Event) -> Scenario:
    return (*[STEP] * (1 + case.port.settings.quiet_steps), event, STEP)


def _failure_alone(case: Case, birth: Life, event: Event) -> Violation | PortError | None:
    """Raises if the port does not offer the event, or if its failure is only a hazard."""
    case.builds_on(*_PLAINER_CASES.get(event.action, ()))
    if event.action is Action.SET and event.field not in birth.settable:
        raise NotRun(SkipKind.NOT_OFFERED, f"changing {event.field} on a running optimizer")
    if event.action is Action.ADD_GROUP and Capability.GROUPS in case.port.refuses:
        raise NotRun(SkipKind.NOT_OFFERED, case.port.refuses[Capability.GROUPS])
    error = _failure(case, birth, _alone(case, event))
    if not isinstance(error, PortError):
        return error
    if isinstance(_failure(case, birth, (STEP, STEP)), PortError):
        return error
    if event.action in _COPIES:
        raise Told(error, _COPY_RAISES, remedy=_COPY_REMEDY)
    if event.action is Action.ADD_GROUP and _failure(case, birth, (event,)):
        raise NotRun(SkipKind.NOT_OFFERED, blame.one_line(error.error))
    return error


def _sound_events(case: Case, birth: Life) -> list[Event]:
    """An event that fails alone has its own case, and would only hide the faults of others."""

    def is_sound(event: Event) -> bool:
        declined = replace(case.plan.conditions, labels=(str(event),)).obstacle
        try:
            return not declined and not _failure_alone(case, birth, event)
        except (NotRun, Told):
            return False

    # Tracing each event anew would take long, and find little that the sequences do not.
    if Role.LIVE not in case.mode.roles:
        live = case.port.api.modes_for([Role.LIVE])[0]
        with Case(replace(case.plan, mode=live)) as untraced:
            return _sound_events(untraced, _birth(untraced))
    key = "sound events", case.mode, case.plan.seed
    if key not in case.port.known:
        # Which case comes first must make no difference, so this has inputs of its own.
        inputs = inputs_for(case.port, case.dtype, case.path, f"{case.plan.seed} events")
        shapes = [weight.shape for weight in birth.material.weights]
        birth = replace(
            birth, material=inputs.trial(shapes, _most_steps(case), zeroed_share=_zeroed(case))
        )
        case.port.known[key] = list(filter(is_sound, events_of(case.port)))
    events: list[Event] = case.port.known[key]
    return events


def _failure(case: Case, birth: Life, scenario: Scenario) -> Violation | PortError | None:
    try:
        _assert_held(case, birth, scenario)
    except (Violation, PortError) as error:
        return error
    return None


def _assert_survives(case: Case, birth: Life, drawn: Iterable[Scenario]) -> None:
    for scenario in filter(scenarios.is_possible, drawn):
        error = _failure(case, birth, scenario)
        uncopied = tuple(event for event in scenario if event.action not in _COPIES)
        if isinstance(error, PortError) and uncopied != scenario:
            raised, scenario, error = error, uncopied, _failure(case, birth, uncopied)
            if not error:
                case.note_hazard(raised, _COPY_RAISES, _COPY_REMEDY)
        if error:
            raise _told(case, birth, scenario, error)


def _told(case: Case, birth: Life, scenario: Scenario, error: Violation | PortError) -> Exception:
    def fails(shorter: Scenario) -> bool:
        with contextlib.suppress(BlindCase, NotRun):
            return type(_failure(case, birth, shorter)) is type(error)
        return False

    if fails((STEP,) * 8):
        return _failure(case, birth, (STEP,) * 8) or error
    shortest = scenarios.shrunk(scenario, fails)
    error = _failure(case, birth, shortest) or error
    what = _what_went_wrong(case, birth, shortest, error) if isinstance(error, Departure) else error
    case.foundations += [word for x in shortest for word in _PLAINER_CASES.get(x.action, ())]
    # State that a save leaves out is often left out of a copy too.
    case.foundations += ["checkpoint_resume" for event in shortest if event.action in _COPIES]
    events = ", ".join(event.words for event in shortest if event != STEP)
    return Told(error, f"{scenarios.in_words(shortest)}: {what}", trigger=events)


def _what_went_wrong(case: Case, birth: Life, scenario: Scenario, error: Departure) -> str:
    if (
        isinstance(error, Apart)
        and case.port.against
        and error.twin_name == case.port.against.label
    ):
        return f"the steps are not those of {error.twin_name}"
    with Case(case.plan) as again:
        player = Player(again, birth)
        player.play(scenario)
        for sentence, life in _mistaken_lives(birth, scenario) if _may_explain(case, error) else ():
            if life.steps and not case.plan.has_rule:
                life = replace(
                    life, material=life.material.starting_at(player.before[life.steps[0].number])
                )
            with contextlib.suppress(Departure, BlindCase, NotRun, PortError):
                _assert_followed(again, player, life)
                return sentence
    return f"the steps depart from the {'unbroken run' if isinstance(error, Apart) else 'rule'}"


def _may_explain(case: Case, error: Departure) -> bool:
    """No known mistake is so small that it stays within a rule's bound."""
    return not (case.plan.has_rule and isinstance(error, Apart))


def _mistaken_lives(birth: Life, scenario: Scenario) -> Iterator[tuple[str, Life]]:
    """What the model would be, if one event had the wrong effect."""
    for i, event in reversed(list(enumerate(scenario))):
        before = functools.reduce(Life.after, scenario[:i], birth)
        for sentence, life in _mistaken(event, before, before.after(event)):
            yield sentence, functools.reduce(Life.after, scenario[i + 1 :], life)


def _mistaken(event: Event, before: Life, after: Life) -> Iterator[tuple[str, Life]]:
    def with_settings(*settings: object) -> Life:
        groups = (replace(g, settings=s) for g, s in zip(after.groups, settings))  # type: ignore[arg-type]
        return replace(after, groups=tuple(groups))

    count = len(after.groups)
    if event.action is Action.SET:
        yield f"the old {event.words.partition(' ')[2]} is still used", before
    elif event.action is Action.ADD_GROUP:
        earlier = [group.settings for group in before.groups]
        yield "the new group's own settings are ignored", with_settings(*earlier, earlier[0])
    elif event.action not in STEPS:
        yield "the state starts again from nothing", replace(after, steps=())
    if event.action in LOADS:
        yield "the saved settings are not used", with_settings(*[after.defaults] * count)
        for name in after.settable:
            built = {name: after.defaults.get(name, getattr(after.material.settings, name))}
            settings = [{**group.settings, **built} for group in after.groups]
            yield f"the saved {name} is not used", with_settings(*settings)
        yield "the state from before the load is still used", replace(before, saved=None)
