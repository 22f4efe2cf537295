"""Shrink a scenario that fails, and tell it as a sentence."""

from __future__ import annotations

import contextlib
import functools
import itertools
from dataclasses import replace
from typing import Iterator

from ..errors import Ending, Failure, failure_of
from ..events import (
    COPIES,
    DEPENDENCIES,
    LOADS,
    STEP,
    STEPS,
    Action,
    Event,
    Life,
    Scenario,
    is_possible,
)
from ..numerics.sameness import Mismatch, RunsDiffer
from ..runner.case import Case
from ..runner.declaration import Basis
from ..runner.plan import Plan
from ..runner.scenarios import Player, assert_scenario


def shrunk(plan: Plan, failure: Failure) -> tuple[Failure, str, list[str]]:
    """Find the shortest scenario that fails alike.

    Returns its failure, its `Problem.trigger`, and the plainer checks that it depends on.
    """
    birth, scenario = failure.scenario
    tried, simpler = {scenario}, _simpler(scenario)
    while True:
        candidate = next((x for x in simpler if x not in tried and is_possible(x)), None)
        if candidate is None:
            break
        tried.add(candidate)
        again = failure_of(functools.partial(assert_scenario, plan, birth, candidate))
        if again and type(again) is type(failure) and not again.remedy:
            failure, scenario, simpler = again, candidate, _simpler(candidate)
    actions = {event.action for event in scenario}
    words = [word for event in scenario for word in DEPENDENCIES.get(event.action, ())]
    if actions & {*COPIES, *LOADS}:
        # State that a save leaves out is often left out of a copy too.
        words += ["checkpoint_resume", "resume_at_each_step"]
    if actions >= {Action.PARTIAL_STEP, Action.SET}:
        # A weight that lags behind a change has its own settings at each count, as in a group.
        words += ["multipliers"]
    if actions & {Action.SET, Action.ADD_GROUP}:
        words += ["each_hyperparameter", "setting_in_a_group"]
    mistake = _mistake_behind(plan, failure)
    trigger = mistake or ", ".join(x.action.value for x in scenario if x != STEP)
    return (
        failure.labelled(f"{_in_words(scenario)}: {mistake or _symptom(failure)}"),
        trigger,
        words,
    )


def _simpler(events: Scenario) -> Iterator[Scenario]:
    """Yield the scenario with events left out, long stretches first, and then with plainer ones."""
    for size in (8, 4, 2, 1):
        yield from (events[:i] + events[i + size :] for i in range(len(events) - size + 1))
    for i, event in enumerate(events):
        for plainer in (STEP, Event(Action.LOAD) if event.action in LOADS else STEP):
            yield (*events[:i], plainer, *events[i + 1 :])


def _in_words(scenario: Scenario) -> str:
    """Return a phrase such as "after 2 steps, load", without the steps that show the fault."""
    runs = [(event, len(list(run))) for event, run in itertools.groupby(scenario)]
    runs = runs[:-1] if runs[1:] and runs[-1][0] == STEP else runs
    parts = [
        f"{count} steps" if event == STEP and count > 1 else ", ".join([event.words] * count)
        for event, count in runs
    ]
    return f"after {', '.join(parts)}"


def _symptom(failure: Failure) -> str:
    if isinstance(failure, RunsDiffer):
        return (
            "the steps depart from "
            f"{failure.twin_name if failure.is_formula else 'the unbroken run'}"
        )
    return (
        "the steps depart from the rule"
        if isinstance(failure, Mismatch)
        else failure.headline or str(failure)
    )


def _mistake_behind(plan: Plan, failure: Failure) -> str | None:
    """Name the wrong effect of one event that explains the steps, if there is one."""
    # No known mistake is so small that it stays within a rule's bound.
    kind = Mismatch if plan.port.rule_name else RunsDiffer
    if not isinstance(failure, kind) or getattr(failure, "is_formula", False):
        return None
    birth, scenario = failure.scenario
    # Under a rule, a mistaken life has no exact twin, since its weights start elsewhere.
    with Case(replace(plan, check=replace(plan.check, basis=Basis.LAW))) as case:
        player = Player(case, birth).run(scenario)
        for sentence, life in _mistaken_lives(birth, scenario):
            if life.steps and not plan.port.rule_name:
                start = player.recording.before[life.steps[0].number]
                life = replace(life, inputs=life.inputs.starting_at(start))
            with contextlib.suppress(Ending):
                player.assert_matches(life)
                return sentence
    return None


def _mistaken_lives(birth: Life, scenario: Scenario) -> Iterator[tuple[str, Life]]:
    """Yield what the model would be if one event had the wrong effect, the latest event first."""
    for i, event in reversed(list(enumerate(scenario))):
        before = functools.reduce(Life.after, scenario[:i], birth)
        for sentence, life in _mistaken(event, before, before.after(event)):
            yield sentence, functools.reduce(Life.after, scenario[i + 1 :], life)


def _mistaken(event: Event, before: Life, after: Life) -> Iterator[tuple[str, Life]]:
    """Yield each wrong effect that an event is known to have, with its sentence."""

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
            built = {name: after.defaults.get(name, getattr(after.inputs.settings, name))}
            settings = [{**group.settings, **built} for group in after.groups]
            yield f"the saved {name} is not used", with_settings(*settings)
        yield "the state from before the load is still used", replace(before, saved=None)
