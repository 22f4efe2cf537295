"""A stand-alone script that breaks a law again, by doing to the port what a case's journal says.

It draws inputs of its own, to stay short. So it is run before it is handed out.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import sys
from dataclasses import replace
from typing import Any, Iterator, Sequence
from unittest import mock

import numpy as np

from optconform.reference import SparseGradient
from optconform.reference.fields import with_values

from ..adapters.base import first_rate
from ..adapters.calls import PortError
from ..analysis.errors import BlindCase, NotRun, Violation
from ..analysis.life import Group
from ..analysis.results import Problem
from ..analysis.sameness import Apart
from ..analysis.trial import Gradient, is_missing
from ..ports.training import Call, Training
from .case import Case
from .endings import Told
from .laws import Untrue
from .script import header, literal, on_device
from .spelling import constructor_call

_INPUTS = """\
SHAPES, DTYPE = {shapes}, "{dtype}"


def drawn(seed):
    random = np.random.RandomState(seed)
    return [random.choice([-1, 1], shape) * random.uniform(0.25, 1, shape) for shape in SHAPES]


# Every other element is small, so that a small step shows.
WEIGHTS = [np.asarray(x * np.resize([1 / 256, 1], np.shape(x))) for x in drawn(0)]


def gradients(step):
    return [np.asarray({size:.2g} * (x + np.sign(w) / 8)) for x, w in zip(drawn(step + 1), WEIGHTS)]
"""
_NAMES = ("first", "second", "third", "fourth")


class _Untellable(Exception):
    """The case does something that no script has words for."""


def side_by_side(case: Case, error: Exception, problem: Problem) -> str | None:
    if case.plan.has_rule and not isinstance(error, (PortError, Apart)):
        return _by_twin(case, problem)
    with contextlib.suppress(_Untellable):
        source = _Teller(case, error).source()
        if _shows(source, type(error.error) if isinstance(error, PortError) else AssertionError):
            return "\n".join([*header(case.port, problem), source])
    return None


def _by_twin(case: Case, problem: Problem) -> str | None:
    """A rule's numbers would have to be trusted, and a second run need not be."""
    with Case(replace(case.plan, is_by_twin=True)) as again, contextlib.suppress(NotRun, BlindCase):
        try:
            case.plan.check.function(again, **case.plan.extras)
        except (Violation, PortError) as error:
            return side_by_side(again, error.error if isinstance(error, Told) else error, problem)
    return None


def _shows(source: str, expected: type[BaseException]) -> bool:
    with mock.patch.object(sys, "path", list(sys.path)), contextlib.redirect_stdout(io.StringIO()):
        try:
            exec(compile(source, "<script>", "exec"), {"__name__": "script"})
        except Exception as error:
            return type(error) is expected
    return False


class _Teller:
    def __init__(self, case: Case, error: Exception) -> None:
        self._error = error
        if isinstance(error, (Apart, Untrue)):
            pair = (error.recording, error.twin) if isinstance(error, Apart) else error.recordings
            self._ends: list[Training] = [recording.source for recording in pair]
        elif isinstance(error, PortError) and case.journal:
            self._ends = [case.journal[-1].training]
        else:
            raise _Untellable
        if not all(self._ends):
            raise _Untellable
        journals = {id(end.journal): end.journal for end in self._ends}.values()
        self._calls = [call for journal in journals for call in self._relevant(journal)]
        runs = list(dict.fromkeys(call.training for call in self._calls))
        is_few = len(runs) <= len(_NAMES)
        self._names = {x: _NAMES[i] if is_few else f"run_{i + 1}" for i, x in enumerate(runs)}
        self._imports: list[str] = ["import random", "import numpy as np"]
        # By their bytes, the step at which each of the case's gradients came first.
        self._seen: dict[bytes, int] = {}

    def _relevant(self, journal: Sequence[Call]) -> list[Call]:
        """The calls of the last runs, of those that saved for them, and of any in between."""
        own = [i for i, call in enumerate(journal) if call.training in self._ends]
        runs = {call.training for call in journal[own[0] : own[-1] + 1] if call.name != "start"}
        runs.update(self._ends, (call.training for call in journal if call.name == "save"))
        return [call for call in journal[: own[-1] + 1] if call.training in runs]

    def source(self) -> str:
        trial = self._ends[0].recording.trial
        shapes = [weight.shape for weight in trial.weights]
        for run in self._names:
            weights = run.recording.trial.weights
            if [w.shape for w in weights] != shapes or len({w.dtype for w in weights}) > 1:
                raise _Untellable
        given = (g for call in self._calls if call.name == "step" for g in call.arguments[1])
        size = next(
            (np.median(np.abs(g)) for g in given if isinstance(g, np.ndarray) and g.any()), 1
        )
        inputs = _INPUTS.format(shapes=shapes, dtype=trial.weights[0].dtype, size=size or 1)
        body = on_device(self._ends[0].port, [*_in_loops(list(self._statements())), *self._claim()])
        classes = []
        for api in dict.fromkeys(run.port.api for run in self._names):
            own = [call for call in self._calls if call.training.port.api is api]
            setups = [call.training.setup for call in own]
            imports, source = api.adapter_class.runs({call.name for call in own}, setups)
            self._imports += imports
            classes.append(source)
        parts = ["\n".join(dict.fromkeys(self._imports)) + "\n", inputs, *classes, "\n".join(body)]
        return "\n\n".join(parts) + "\n"

    def _statements(self) -> Iterator[tuple[str, int | None]]:
        """Each with its step's number, if it is a plain step."""
        is_renewed = False
        for i, (run, name, arguments) in enumerate(self._calls):
            own = self._names[run]
            if name == "start":
                later = (x.name for x in self._calls[i + 1 :] if x.training is run)
                is_loaded = next((x for x in later if x != "train"), "") == "restore"
                weights = "saved[0]" if is_loaded else "used" if is_renewed else "WEIGHTS"
                yield f"{own} = {self._start(run, weights)}", None
            elif name == "step":
                yield from self._step(own, *arguments)
            elif name == "save":
                yield f"saved = {own}.read(), {own}.save()", None
            elif name == "restore":
                yield f"{own}.restore(*saved)", None
            elif name == "renew":
                is_renewed = True
                yield from [(f"used = {own}.read()", None), (f"{own}.renew()", None)]
            else:
                yield f"{own}.{name}({self._arguments(run, name, arguments)})", None

    def _start(self, run: Training, weights: str) -> str:
        port, trial, setup = run.port, run.recording.trial, run.setup
        settings = with_values(trial.settings, learning_rate=first_rate(trial))
        call = constructor_call(port, settings, port.arguments(settings, setup), False)
        told = run.adapter.run_call() if hasattr(run, "adapter") else None
        if call is None or told is None or settings.lr_multiplier:
            raise _Untellable
        self._imports += call[0]
        name, options = told
        make = f"lambda{' params' * ('(params' in call[1])}: {call[1]}"
        return f"{name}({', '.join([make, weights, repr(trial.weights[0].dtype), *options])})"

    def _arguments(self, run: Training, name: str, arguments: Sequence[Any]) -> str:
        if name == "change":
            arguments = arguments[0], run.adapter.entries({arguments[1]: arguments[2]})
        if arguments and isinstance(arguments[0], Group):
            arguments = list(arguments[0].variables), run.adapter.entries(arguments[0].settings)
        return ", ".join(map(repr, arguments))

    def _step(self, run: str, number: int, given: Sequence[Gradient]) -> Iterator[Any]:
        each = [self._gradient(number, i, g) for i, g in enumerate(given)]
        for sign in ("", "-"):
            if each == [f"{sign}gradients({number})[{i}]" for i in range(len(given))]:
                listed = "[-g for g in gradients(step)]" if sign else "gradients(step)"
                yield f"{run}.step(step, {listed})", number
                return
        yield f"{run}.step(step, [{', '.join(each)}])".replace(f"({number})[", "(step)["), number

    def _gradient(self, number: int, i: int, g: Gradient) -> str:
        if is_missing(g):
            return "None"
        if isinstance(g, SparseGradient):
            return literal(g, "float32")
        if not g.any():
            return f"np.zeros(SHAPES[{i}])"
        if (-g).tobytes() in self._seen:
            return f"-gradients({self._seen[(-g).tobytes()]})[{i}]"
        drawn = f"gradients({self._seen.setdefault(g.tobytes(), number)})[{i}]"
        is_cut = g.ndim and not g[0].any() and g[1:].all()
        return f"{drawn} * (np.indices(SHAPES[{i}])[0] > 0)" if is_cut else drawn

    def _claim(self) -> list[str]:
        error = self._error
        if not isinstance(error, (Apart, Untrue)):
            return []
        lines = [f"{x} = {self._names[end]}.read()" for x, end in zip("ab", self._ends)]
        if isinstance(error, Untrue):
            return [*lines, f"assert {error.claim}, a"]
        a, b = (f"{x}[{error.variable}]" for x in "ab")
        lines.append(f"apart = np.linalg.norm({a} - {b})")
        if not error.allowed:
            return [*lines, 'assert apart == 0, f"the two runs end {apart:.3g} apart"']
        lines.append(f"moved = np.linalg.norm({b} - WEIGHTS[{error.variable}])")
        slack = f"{max(error.allowed, min(error.share, 1) / 10):.2g}"
        return [
            *lines,
            f'assert apart <= {slack} * moved, f"{{apart:.3g}} apart, of {{moved:.3g}}"',
        ]


def _in_loops(lines: Sequence[tuple[str, int | None]]) -> Iterator[str]:
    def stretch(item: tuple[int, tuple[str, int | None]]) -> tuple[str, int]:
        position, (line, number) = item
        return line, position if number is None else number - position

    for (line, _), items in itertools.groupby(enumerate(lines), stretch):
        numbers = [number for _, (_, number) in items]
        if numbers[0] is None:
            yield line
        elif len(numbers) == 1:
            yield line.replace("(step", f"({numbers[0]}")
        else:
            yield f"for step in range({numbers[0]}, {numbers[0] + len(numbers)}):\n    {line}"
