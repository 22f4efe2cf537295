"""Shrink a scenario that fails, and tell it as a sentence."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Iterator

from ..adapters.calls import PortError
from ..analysis import scenarios
from ..analysis.errors import BlindCase, Departure, NotRun, Violation
from ..analysis.life import (
    LOADS,
    STEP,
    STEPS,
    Action,
    Event,
    Life,
)
from ..analysis.sameness import Apart
from ..analysis.scenarios import Scenario
from .case import Case
from .endings import Told
from .holding import assert_followed, failure
from .playing import Player

COPIES = (Action.COPY, Action.PICKLE)
# The words by which a port can have declined an event, or declared it a known failure.
PLAINER_CASES = {
    Action.PARTIAL_STEP: ("missing_gradients", "missing"),
    Action.ADD_VARIABLE: ("changing_variable_lists", "missing"),
    Action.ADD_GROUP: ("multipliers", "lr_multiplier", "groups", "rate_zero", "added_group"),
    Action.SET: ("changing_rate", "assigned"),
    Action.OVERFLOW: ("loss_scaling", "loss_scale"),
    **dict.fromkeys([Action.SAVE, *LOADS], ("checkpoint_resume",)),
    Action.LOAD_THROUGH_CONFIG: ("checkpoint_resume", "config_round_trip", "config"),
}


def told(case: Case, birth: Life, scenario: Scenario, error: Violation | PortError) -> Exception:
    def fails(shorter: Scenario) -> bool:
        with contextlib.suppress(BlindCase, NotRun):
            return type(failure(case, birth, shorter)) is type(error)
        return False

    if fails((STEP,) * 8):
        return failure(case, birth, (STEP,) * 8) or error
    shortest = scenarios.shrunk(scenario, fails)
    error = failure(case, birth, shortest) or error
    what = _what_went_wrong(case, birth, shortest, error) if isinstance(error, Departure) else error
    case.foundations += [word for x in shortest for word in PLAINER_CASES.get(x.action, ())]
    # State that a save leaves out is often left out of a copy too.
    case.foundations += ["checkpoint_resume" for event in shortest if event.action in COPIES]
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
                assert_followed(again, player, life)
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
