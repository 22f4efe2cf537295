"""The scenarios that a port must survive: given ones, pairs of events, and drawn ones."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterable, Iterator

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Layout, Role
from ..analysis import scenarios
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.life import (
    FIRST_VARIABLES,
    MOST_VARIABLES,
    STEP,
    Action,
    Event,
    Group,
    Life,
)
from ..analysis.scenarios import Scenario
from ..analysis.settings import changeable
from ..analysis.trial import Trial
from ..ports import blame
from ..ports.port import Port
from ..ports.probing import inputs_for
from .case import Case
from .endings import Told
from .holding import assert_held, failure
from .telling import COPIES, PLAINER_CASES, told

_GAPS = (Action.PARTIAL_STEP, Action.ADD_VARIABLE)
_SET_RATE = Event(Action.SET, "learning_rate")
_COPY_RAISES = "a copied or unpickled optimizer raises"
_COPY_REMEDY = "keep every setting in the groups, or add the attributes to `__getstate__`"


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
        raise told(case, birth, _alone(case, first), error)
    seconds, case.foundations = _seconds(case, birth, first), []
    pairs = scenarios.pairs_from(first, seconds, case.port.settings.quiet_steps)
    _assert_survives(case, birth, pairs)


def _seconds(case: Case, birth: Life, first: Event) -> list[Event]:
    """The events that are to follow `first`."""
    if case.port.is_chosen_by_arguments(case.mode):
        # A fast path has only a step of its own, which may hold on to an old rate or old state.
        tried = [] if first.sets_other_than_rate else [first, _SET_RATE, Event(Action.SAVE)]
        return [x for x in dict.fromkeys(tried) if x == first or _is_sound(case, birth, x)]
    # Without a rule a class can have dozens of settings, and they would pair alike.
    events = [x for x in events_of(case.port) if case.port.rule_name or not x.sets_other_than_rate]
    return [event for event in events if _is_sound(case, birth, event)]


def assert_drawn(case: Case, length: int) -> None:
    birth = _birth(case)
    events, case.foundations = _sound_events(case, birth), ["event_pairs"]
    # The more kinds of event there are, the more sequences it takes to mix them.
    count = max(len(events) ** 2 // 32, 1)
    if Role.TRACED in case.mode.roles:
        # Most events mean tracing anew, and only the rate is promised to reach a traced step.
        count, length = 1, length // 3
        events = [event for event in events if not event.sets_other_than_rate]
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
    assert_held(case, birth, tuple(scenario), (saved_as, loaded_as))


def assert_resumes_if_it_runs(case: Case, trial: Trial, cuts: Iterable[int]) -> None:
    """By the law alone, for inputs on which the unbroken run may be far from its rule."""
    with Case(replace(case.plan, is_by_twin=True)) as lawful, contextlib.suppress(NotRun):
        try:
            assert_resumes(lawful, trial, cuts)
        except PortError:
            try:
                lawful.twins.plainly(case.port, trial)
            except PortError:
                return
            raise
        finally:
            case.journal, case.hazard = lawful.journal, case.hazard or lawful.hazard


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
    case.builds_on(*PLAINER_CASES.get(event.action, ()))
    if event.action is Action.SET and event.field not in birth.settable:
        raise NotRun(SkipKind.NOT_OFFERED, f"changing {event.field} on a running optimizer")
    if event.action is Action.ADD_GROUP and Capability.GROUPS in case.port.refuses:
        raise NotRun(SkipKind.NOT_OFFERED, case.port.refuses[Capability.GROUPS])
    error = failure(case, birth, _alone(case, event))
    if not isinstance(error, PortError):
        return error
    if isinstance(failure(case, birth, (STEP, STEP)), PortError):
        return error
    if event.action in COPIES:
        raise Told(error, _COPY_RAISES, remedy=_COPY_REMEDY)
    if event.action is Action.ADD_GROUP and failure(case, birth, (event,)):
        raise NotRun(SkipKind.NOT_OFFERED, blame.one_line(error.error))
    return error


def _sound_events(case: Case, birth: Life) -> list[Event]:
    # Tracing each event anew would take long, and find little that the sequences do not.
    if Role.LIVE not in case.mode.roles:
        live = case.port.api.modes_for([Role.LIVE])[0]
        with Case(replace(case.plan, mode=live)) as untraced:
            return _sound_events(untraced, _birth(untraced))
    return [event for event in events_of(case.port) if _is_sound(case, birth, event)]


def _is_sound(case: Case, birth: Life, event: Event) -> bool:
    """An event that fails alone has its own case, and would only hide the faults of others."""
    known, key = case.port.known, ("is sound", event, case.mode, case.plan.seed)
    if key not in known:
        # Which case comes first must make no difference, so this has inputs of its own.
        inputs = inputs_for(case.port, case.dtype, case.path, f"{case.plan.seed} events")
        shapes = [weight.shape for weight in birth.material.weights]
        material = inputs.trial(shapes, _most_steps(case), zeroed_share=_zeroed(case))
        birth = replace(birth, material=material)
        declined = replace(case.plan.conditions, labels=(str(event),)).obstacle
        try:
            known[key] = not declined and not _failure_alone(case, birth, event)
        except (NotRun, Told):
            known[key] = False
    return bool(known[key])


def _assert_survives(case: Case, birth: Life, drawn: Iterable[Scenario]) -> None:
    for scenario in filter(scenarios.is_possible, drawn):
        error = failure(case, birth, scenario)
        uncopied = tuple(event for event in scenario if event.action not in COPIES)
        if isinstance(error, PortError) and uncopied != scenario:
            raised, scenario, error = error, uncopied, failure(case, birth, uncopied)
            if not error:
                case.note_hazard(raised, _COPY_RAISES, _COPY_REMEDY)
        if error:
            raise told(case, birth, scenario, error)
