"""Hold a port to scenarios, and tell the shortest one that it fails as a sentence."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Iterable, Iterator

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
from ..analysis.scenarios import Scenario
from ..analysis.settings import changeable
from ..analysis.trial import Recording, Trial
from ..ports import blame
from ..ports.port import Port
from ..ports.probing import inputs_for, storage_of
from .case import Case
from .endings import Told
from .playing import Player

_COPIES = (Action.COPY, Action.PICKLE)
_GAPS = (Action.PARTIAL_STEP, Action.ADD_VARIABLE)
_COPY_RAISES = "a copied or unpickled optimizer raises"
_COPY_REMEDY = "keep every setting in the groups, or add the attributes to `__getstate__`"
_MOST_STEPS = 40
# The words by which a port can have declined an event, or declared it a known failure.
_PLAINER_CASES = {
    Action.PARTIAL_STEP: ("missing_gradients", "missing"),
    Action.ADD_VARIABLE: ("changing_variable_lists", "missing"),
    Action.ADD_GROUP: ("multipliers", "lr_multiplier", "groups"),
    Action.SET: ("changing_rate", "assigned"),
    Action.OVERFLOW: ("loss_scaling", "loss_scale"),
    **dict.fromkeys([Action.SAVE, *LOADS], ("checkpoint_resume",)),
    Action.LOAD_THROUGH_CONFIG: ("checkpoint_resume", "config_round_trip", "config"),
}


def events_of(port: Port) -> list[Event]:
    """The events of the port's API, whether it takes them or not. Steps stand between any two."""
    numbers = [name for name in changeable(port.settings) if name not in port.not_offered]
    events = []
    for action in port.api.actions:
        fields = numbers if action is Action.SET else [""]
        events += [Event(action, field) for field in fields]
    return events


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
    events = _sound_events(case, birth)
    pairs = scenarios.pairs_from(first, events, case.port.settings.quiet_steps)
    _assert_survives(case, birth, pairs)


def assert_drawn(case: Case, length: int) -> None:
    birth = _birth(case)
    events = _sound_events(case, birth)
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


def resumed(
    case: Case,
    trial: Trial,
    after: int,
    saved_as: Layout | None = None,
    loaded_as: Layout | None = None,
) -> Recording:
    """Play a trial with a save and a load after so many steps, perhaps into another layout."""
    group = Group(tuple(range(len(trial.weights))))
    player = Player(case, Life(trial, (), True, (group,)), (saved_as, loaded_as))
    player.play((*[STEP] * after, Event(Action.LOAD), *[STEP] * (len(trial.steps) - after)))
    return Recording(trial, player.before, player.after)


def _birth(case: Case, events: Scenario | None = None) -> Life:
    api = case.port.api
    actions = {event.action for event in events} if events else set(api.actions)
    if Capability.MISSING_GRADIENTS in case.mode.lacks:
        actions -= set(_GAPS)
    grows = actions & {Action.ADD_GROUP, Action.ADD_VARIABLE}
    shapes = [(3, 2), (3, 2), (5,), (3, 2)][: MOST_VARIABLES if grows else len(FIRST_VARIABLES)]
    patterns = ["most", "some", "all"]
    steps = len(events) if events else _MOST_STEPS
    material = case.inputs.trial(shapes, steps, zeroed_share=0, row_patterns=patterns)
    settable = tuple(case.start(material).adapter.settable()) if Action.SET in actions else ()
    return Life(material, settable, saves_settings=Capability.GROUPS in api.has)


def _alone(case: Case, event: Event) -> Scenario:
    return (*[STEP] * (1 + case.port.settings.quiet_steps), event, STEP)


def _failure_alone(case: Case, birth: Life, event: Event) -> Violation | PortError | None:
    """Raises if the port does not offer the event, or if its failure is only a hazard."""
    case.builds_on(*_PLAINER_CASES.get(event.action, ()))
    if event.action is Action.SET and event.field not in birth.settable:
        raise NotRun(SkipKind.NOT_OFFERED, f"changing {event.field} on a running optimizer")
    if event.action is Action.ROLL_BACK and storage_of(case.port, case.dtype).remembers_weights:
        raise NotRun(SkipKind.SUITE, "roll back a port that keeps its own weights")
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
        birth = replace(birth, material=inputs.trial(shapes, _MOST_STEPS, zeroed_share=0))
        case.port.known[key] = list(filter(is_sound, events_of(case.port)))
    events: list[Event] = case.port.known[key]
    return events


def _failure(case: Case, birth: Life, scenario: Scenario) -> Violation | PortError | None:
    player = Player(case, birth)
    try:
        with case.briefly():
            player.play(scenario)
            player.assert_followed(player.life)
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
        with contextlib.suppress(BlindCase):
            return type(_failure(case, birth, shorter)) is type(error)
        return False

    if fails((STEP,) * 8):
        return _failure(case, birth, (STEP,) * 8) or error
    shortest = scenarios.shrunk(scenario, fails)
    error = _failure(case, birth, shortest) or error
    what = _what_went_wrong(case, birth, shortest) if isinstance(error, Departure) else str(error)
    events = ", ".join(event.words for event in shortest if event != STEP)
    return Told(error, f"{scenarios.in_words(shortest)}: {what}", trigger=events)


def _what_went_wrong(case: Case, birth: Life, scenario: Scenario) -> str:
    player = Player(case, birth)
    with case.briefly():
        player.play(scenario)
    for sentence, life in _mistaken_lives(birth, scenario):
        with contextlib.suppress(Departure, BlindCase):
            player.assert_followed(life)
            return sentence
    return f"the steps depart from the {'rule' if case.port.rule_name else 'unbroken run'}"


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
