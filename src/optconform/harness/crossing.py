"""Cross options, dtypes, modes and layouts, and find the least of a combination that fails."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Iterator

from ..adapters.capabilities import Capability, Layout, Role
from ..analysis.pairwise import Row, pairwise
from ..analysis.settings import ends, plain_and_each_other, switched_off
from ..analysis.trial import Path
from ..ports.conditions import Conditions
from ..ports.port import Port
from .declaration import FLOATS, MAIN_MODES
from .plan import Plan


def each_option(port: Port) -> Iterator[Row]:
    for option in port.offer.optional:
        for path in (Path.DENSE, Path.SPARSE) if option.takes_sparse else (Path.DENSE,):
            for mode in port.api.modes_for([Role.DISTINCT]):
                yield {"options": [option], "path": path, "mode": mode}


def each_layout(port: Port) -> Iterator[Row]:
    for layout in Layout:
        for mode in port.api.modes_for([Role.DISTINCT]):
            yield {"layout": layout, "mode": mode}


def plain_and_each_option(port: Port) -> Iterator[Row]:
    for options in [(), *([option] for option in port.offer.optional)]:
        for mode in port.api.modes_for([Role.DISTINCT]):
            yield {"options": options, "mode": mode}


def each_fast_path(port: Port) -> Iterator[Row]:
    """Only a mode that an argument chooses has code of its own for each setting."""
    for mode in port.api.modes_for([Role.ORDINARY]):
        if mode is not port.api.usual_mode:
            is_own_code = port.is_chosen_by_arguments(mode) and not port.lacks(mode)
            for setting in plain_and_each_other(port.settings) if is_own_code else [None]:
                yield {"mode": mode, "setting": setting}


def maximizing(port: Port) -> Iterator[Row]:
    if getattr(port.settings, "maximize", None) is False and "maximize" not in port.not_offered:
        yield from ({"mode": mode} for mode in port.api.modes_for([Role.DISTINCT]))


def each_in_groups(port: Port) -> Iterator[Row]:
    """A joint norm may be that of one group, or of all."""
    rows = plain_and_each_option(port)
    return (row for row in rows if "global_clipnorm" not in map(str, row["options"]))


def each_end(port: Port) -> Iterator[Row]:
    """Of each hyperparameter, and of each that an option brings."""
    for options in [(), *([option] for option in port.offer.optional)]:
        for setting in ends(port.having(options).settings):
            if not options or setting not in ends(port.settings):
                for row in _each_mode_and_path(port):
                    yield {**row, "options": options, "setting": setting}


def as_its_user_runs_it(port: Port) -> Iterator[Row]:
    if port.builder.constructor:
        for row in _each_mode_and_path(port):
            yield {**row, "options": port.offer.own_options}


def _each_mode_and_path(port: Port) -> list[Row]:
    return [
        *({"mode": mode} for mode in port.api.modes_for([Role.DISTINCT])),
        {"path": Path.SPARSE},
    ]


def with_decay(port: Port) -> list[Row]:
    return [
        {"options": [option]} for option in port.offer.optional if option.name == "weight_decay"
    ]


def with_decay_switch(port: Port) -> Iterator[Row]:
    for mode in port.api.modes_for([Role.DISTINCT]) if port.offer.decay_switch else ():
        yield {**next(iter(with_decay(port)), {}), "mode": mode}


def in_pairs(port: Port) -> list[Row]:
    """A case that is skipped covers nothing, so what the port is known to decline stays out."""

    def runs(dtype: str = FLOATS[0], mode: Any = port.api.usual_mode, *options: Any) -> bool:
        return not Conditions(port.having(options), Path.DENSE, dtype, mode).obstacle

    modes = [mode for mode in port.api.modes_for(MAIN_MODES) if runs(FLOATS[0], mode)]
    mode = next(iter(modes), port.api.usual_mode)
    options = [option for option in port.offer.optional if runs(FLOATS[0], mode, option)]
    layouts = list(Layout) if Capability.LAYOUTS in port.api.has else []
    zeros = [s for s in switched_off(port.settings) if s.field not in port.not_offered]
    if not modes or not (options or layouts or zeros):
        return []
    factors: dict[str, list[Any]] = {
        "dtype": [dtype for dtype in (*FLOATS, "bfloat16") if runs(dtype, mode)],
        "mode": modes,
        "layout": [None, *layouts],
        **{option.name: [None, option] for option in options},
        **({"setting": [None, *zeros]} if zeros else {}),
    }

    def on(row: Row) -> list[Any]:
        return [option for option in options if row.get(option.name)]

    def allowed(row: Row) -> bool:
        rivalries = [option.rivalry for option in on(row) if option.rivalry]
        needs = [option.needs for option in (*on(row), *port.offer.standing)]
        is_undone = row.get("setting") and row["setting"].field in needs
        return len(set(rivalries)) == len(rivalries) and not is_undone

    def counts(row: Row, *pair: str) -> bool:
        """16 bits are too blunt to vouch for anything but themselves."""
        return "dtype" in pair or not row.get("dtype", "").endswith("16")

    rows = [{**row, "options": on(row)} for row in pairwise(factors, allowed, counts)]
    return [row for row in rows if row["options"] or row["layout"] or row.get("setting")]


def least_that_fails(plan: Plan, fails: Callable[[Plan], bool]) -> Plan:
    """Go back to the usual, one factor at a time, for as long as the case still fails."""
    port = plan.port
    changes: list[Callable[[Plan], Plan]] = [
        lambda c: replace(c, extras=dict.fromkeys(c.extras)),
        lambda c: replace(c, setting=None),
        *(_without(option) for option in port.options if option.name not in plan.check.keeps),
        lambda c: replace(c, dtype=FLOATS[0]),
        lambda c: replace(c, mode=port.api.usual_mode),
    ]
    for change in changes:
        simpler = change(plan)
        if simpler.setting and not hasattr(simpler.port.settings, simpler.setting.field):
            continue
        if simpler.axes != plan.axes and not simpler.conditions.obstacle and fails(simpler):
            plan = simpler
    return plan


def _without(option: Any) -> Callable[[Plan], Plan]:
    return lambda c: replace(c, port=c.port.having([o for o in c.port.options if o is not option]))


def in_words(plan: Plan) -> str:
    """Such as "with maximize, in float16"."""
    parts = [f"with {' and '.join(plan.own_axes)}"] + [f"in {plan.dtype}"] * (
        plan.dtype != FLOATS[0]
    )
    if plan.mode is not plan.port.api.usual_mode:
        parts.append(f"in the mode {plan.mode.name}")
    return ", ".join(parts)


def trigger_of(plan: Plan) -> str:
    """A port that is wrong in one layout is wrong in most, for one reason."""
    layout = ["a layout"] * any(plan.extras.values())
    return " ".join(
        [*map(str, (plan.setting, *plan.port.options)), *layout, plan.dtype, plan.mode.name]
    )
