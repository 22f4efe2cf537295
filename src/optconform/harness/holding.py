"""Hold what a port did in one scenario to its oracle."""

from __future__ import annotations

import contextlib
import functools
from typing import Optional, Tuple

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Layout
from ..analysis.errors import NotRun, Violation
from ..analysis.life import LOADS, Life
from ..analysis.sameness import Apart
from ..analysis.scenarios import Scenario
from .against import Against
from .case import Case
from .playing import Player, unbroken
from .recall import Recalled

Layouts = Tuple[Optional[Layout], Optional[Layout]]


def assert_held(
    case: Case, birth: Life, scenario: Scenario, layouts: Layouts = (None, None)
) -> None:
    player = Player(case, birth, layouts)
    try:
        with case.briefly():
            player.play(scenario)
            assert_followed(case, player, player.life, is_exact=not any(layouts))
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
        assert_followed(control, player, player.life, is_exact=not any(layouts))
        return True
    return False


def assert_followed(case: Case, player: Player, life: Life, is_exact: bool = True) -> None:
    if not life.steps:
        return
    recording, twin = player.recording(life, life.trial()), functools.partial(unbroken, case, life)
    if case.plan.has_rule:
        with case.and_exactly(recording, twin, is_exact):
            return case.assert_followed_in_one_way(player.readings(life))
    # Most events leave no trace, and many scenarios then have one twin.
    evaluates = recording.source.adapter.evaluates
    steps = [(step.number, step.groups, step.saves if evaluates else 0) for step in life.steps]
    shared = Recalled(twin, case.mode.name, steps, life.groups[0].variables)
    case.twins.require_law(recording, shared, is_exact)
    if case.port.against and recording.trial.changes:
        with contextlib.suppress(NotRun):
            Against(case.plan).require_steps(recording, shared)


def failure(case: Case, birth: Life, scenario: Scenario) -> Violation | PortError | None:
    try:
        assert_held(case, birth, scenario)
    except (Violation, PortError) as error:
        return error
    return None
