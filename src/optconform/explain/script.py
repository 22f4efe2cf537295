"""Write a stand-alone script that shows one fault, fit to paste into a bug report.

It repeats the calls in the failed run's journal, through the `driver.py` of the optimizer's
framework, whose source it quotes. It is run before it is handed out.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import itertools
import keyword
import os
import re
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference import SparseGradient
from optconform.reference.fields import with_values
from optconform.reference.settings import Settings

from ..adapters.base import first_learning_rate
from ..adapters.calls import calling
from ..adapters.capabilities import Capability
from ..errors import Failure, PortError, TargetError, failure_of
from ..numerics.sameness import Mismatch, RunsDiffer, are_equal
from ..port.port import Port, Training, summary_of
from ..processes import Process
from ..report import printable
from ..report.files import SCRIPT_MARK
from ..results import Problem
from ..runner.case import Case, LawViolated
from ..runner.oracles import ByOwnRun
from ..runner.plan import Plan
from ..spelling import parameters_of
from ..trial import Gradient, Trial, is_missing, with_numbers

# Above so many numbers a script draws inputs of its own where it can, and above the second it must.
_FEW_NUMBERS, _MOST_NUMBERS = 400, 20_000
_ANNOTATION = re.compile(r": (Any|str|int|bool|float)\b| -> .*(?=:$)", re.MULTILINE)
_NAMES = ("first", "second", "third", "fourth")
_DRAWING = """\
def draw(seed):
    random = np.random.RandomState(seed)
    return [random.choice([-1, 1], x) * random.uniform(0.25, 1, x) for x in {shapes}]


# Every other element is small, so that a small step shows.
WEIGHTS = [x * np.resize([1 / 256, 1], np.shape(x)) for x in draw(0)]
GRADIENTS = [
    [{size:.2g} * (x + np.sign(w) / 8) for x, w in zip(draw(step + 1), WEIGHTS)]
    for step in range({steps})
]"""


class _Unscriptable(Exception):
    """The run does something that its driver cannot."""


def script_for(plan: Plan, failure: Failure, problem: Problem) -> str | None:
    """Return the shortest script that is seen to show the fault, if there is one."""
    versions = ", ".join(f"{name} {x}" for name, x in summary_of(plan.port).versions.items())
    notes = [
        f"{plan.port.name}: {problem.headline}",
        *(f"Likely cause: {x}" for x in problem.causes[:1]),
    ]
    notes += [
        *([problem.detail] if isinstance(failure, PortError) else []),
        f"{SCRIPT_MARK}{versions}.",
    ]
    for candidate in _candidates(plan, failure):
        with contextlib.suppress(_Unscriptable, TargetError):
            source = _Writer(candidate).source()
            with calling("a script"), Process(plan.port.hardware.timeout) as process:
                raised = process.call(_raised_by, source)
            if raised == (candidate.kind if isinstance(candidate, PortError) else "AssertionError"):
                return "".join(f"# {printable(note)}\n" for note in notes) + source
    return None


def _raised_by(source: str) -> str | None:
    try:
        exec(compile(source, "<script>", "exec"), {"__name__": "__main__"})
    except Exception as error:
        return type(error).__name__
    return None


def _candidates(plan: Plan, failure: Failure) -> Iterator[Failure]:
    """Yield the same fault on fewer numbers, then beside a second run, and then as it is."""
    training = _runs_of(failure)[0]
    with Case(plan) as case:
        for trial in _smaller_trials(failure) if training and not training.setup.groups else ():
            again = failure_of(lambda: case.assert_matches(plan.port.record(trial, training.setup)))  # noqa: B023
            if again and type(again) is type(failure) and again.headline == failure.headline:
                failure = again
                break
    if isinstance(failure, Mismatch) and not failure.recording.trial.changes:
        # A rule's numbers would have to be trusted, and the optimizer's own plain run need not be.
        oracle, recording = ByOwnRun(plan.port, plan.port.api.usual_mode), failure.recording
        witness = failure_of(lambda: oracle.assert_matches(recording))
        yield from [witness] if isinstance(witness, RunsDiffer) else ()
    yield failure


def _smaller_trials(failure: Failure) -> Iterator[Trial]:
    """Yield trials that may fail in the same way, smallest first."""
    if isinstance(failure, Mismatch):
        trial, variable = failure.recording.trial, failure.variable
        element, steps = failure.element, failure.at.step + 1
    elif isinstance(failure, PortError):
        trial, variable, element, steps = failure.training.trial, 0, [0] * 8, 8
    else:
        return
    trial, weight = replace(trial, steps=trial.steps[:steps]), trial.weights[variable]
    row, columns = element[0], [slice(i, i + 1) for i in element[1 : len(weight.shape)]]
    for rows in (slice(row, row + 1), slice(0, None)) if weight.shape and weight.start.size else ():
        part = (rows, *columns)
        piece = replace(weight, start=weight.start[part], zeroed=weight.zeroed[part])
        gradients = [[_part_of(step[variable], part, len(piece.start))] for step in trial.steps]
        yield from (replace(trial, weights=[piece], steps=x) for x in (gradients[-1:], gradients))
    yield trial


def _part_of(gradient: Gradient, part: tuple[slice, ...], rows: int) -> Gradient:
    if not isinstance(gradient, SparseGradient):
        return with_numbers(gradient, lambda values: values[part])
    indices = gradient.indices - part[0].start
    kept = (indices >= 0) & (indices < rows)
    return SparseGradient(indices[kept], gradient.values[(kept, *part[1:])])


def _runs_of(failure: Failure) -> list[Any]:
    """Return the trainings that show a failure. None stands for one that cannot be repeated."""
    if isinstance(failure, RunsDiffer):
        return [failure.recording.source, failure.twin.source]
    if isinstance(failure, LawViolated):
        return [recording.source for recording in failure.recordings]
    return [
        failure.recording.source
        if isinstance(failure, Mismatch)
        else getattr(failure, "training", None)
    ]


class _Writer:
    """Turns the journals behind one failure into source code."""

    def __init__(self, failure: Failure) -> None:
        self._failure, self._ends = failure, _runs_of(failure)
        if not all(self._ends):
            raise _Unscriptable
        journals = {id(end.journal): end.journal for end in self._ends}.values()
        self._calls = [call for journal in journals for call in self._relevant(journal)]
        runs = dict.fromkeys(run for run, _, _ in self._calls)
        self._names = {
            run: _NAMES[i] if len(runs) <= len(_NAMES) else f"run_{i + 1}"
            for i, run in enumerate(runs)
        }
        self._imports, self._weights = ["import numpy as np"], self._calls[0][0].trial.weights
        # The lists of arrays that the script spells out, each with its number.
        self._tables: dict[str, dict[str, int]] = {"GRADIENTS": {}, "STARTS": {}}
        steps = self._steps = [arguments for _, name, arguments in self._calls if name == "step"]
        by_number = {number: gradients for number, gradients, _ in steps}
        count = len(by_number) * sum(weight.start.size for weight in self._weights)
        # Drawn inputs serve a claim that holds for any, if each run gets the same ordinary ones.
        self._is_drawn = (
            count > _FEW_NUMBERS
            and isinstance(failure, (RunsDiffer, PortError))
            and all(
                isinstance(g, np.ndarray) and g.any() and are_equal(g, other)
                for number, gradients, _ in steps
                for g, other in zip(gradients, by_number[number])
            )
        )
        layouts = {tuple((w.shape, w.dtype) for w in run.trial.weights) for run in runs}
        if (
            (count > _MOST_NUMBERS and not self._is_drawn)
            or len({len(x) for x in layouts}) > 1
            or len({w.dtype for w in self._weights}) > 1
        ):
            raise _Unscriptable

    def _relevant(self, journal: Sequence[Any]) -> list[Any]:
        """Return the calls of the failed runs, of those that saved, and of any in between."""
        own = [i for i, (run, _, _) in enumerate(journal) if run in self._ends]
        runs = {run for run, name, _ in journal[own[0] : own[-1]] if name != "start"}
        runs.update(self._ends, (run for run, name, _ in journal if name == "save"))
        last = own[-1]
        if isinstance(self._failure, Mismatch):
            before = self._failure.recording.before[self._failure.at.step]
            last = next(
                (i for i, (_, name, x) in enumerate(journal) if name == "step" and x[2] is before),
                -1,
            )
        if last < 0:
            raise _Unscriptable
        return [call for call in journal[: last + 1] if call[0] in runs]

    def source(self) -> str:
        body, port = [*_in_loops(list(self._statements())), *self._claim()], self._ends[0].port
        adapter, device = port.api.adapter_class, port.hardware.device
        scope = device and adapter.device_scope.format(adapter.devices.named(device))
        text = (
            f"with {scope}:\n" + textwrap.indent("\n".join(body), "    ")
            if scope
            else "\n".join(body)
        )
        drivers = [self._quoted(x, text) for x in dict.fromkeys(map(_driver_of, self._names))]
        return (
            "\n\n\n".join(["\n".join(dict.fromkeys(self._imports)), *drivers, self._inputs(), text])
            + "\n"
        )

    def _inputs(self) -> str:
        if self._is_drawn:
            shapes = [weight.shape for weight in self._weights]
            size = np.median(np.abs(self._steps[0][1][0]))
            return _DRAWING.format(
                shapes=shapes, size=size, steps=max(x[0] for x in self._steps) + 1
            )
        tables = (
            f"{name} = [\n" + "".join(f"    {x},\n" for x in rows) + "]"
            for name, rows in self._tables.items()
            if rows
        )
        return "\n".join([f"WEIGHTS = {self._literal([w.start for w in self._weights])}", *tables])

    def _quoted(self, driver: type, user: str) -> str:
        """Return the source of those functions and methods of a driver that the script reaches."""
        module = sys.modules[driver.__module__]
        functions = [
            x
            for x in vars(module).values()
            if inspect.isfunction(x) and x.__module__ == module.__name__
        ]
        parts = {
            x.__name__: _ANNOTATION.sub("", inspect.getsource(x))
            for x in (*functions, *filter(inspect.isfunction, vars(driver).values()))
        }
        used, text = {"__init__"}, user
        for _ in parts:
            text = user + "".join(parts[name] for name in used)
            used |= {name for name in parts if re.search(rf"(?<!optimizer\.)\b{name}\b", text)}
        imports = re.findall(r"(?m)^((?:import|from) .*?(\w+))$", inspect.getsource(module))
        self._imports[:0] = [line for line, name in imports if re.search(rf"\b{name}\b", text)]
        quoted = [parts[name] for name in parts if name in used]
        methods = "\n".join(x for x in quoted if x.startswith(" "))
        return "\n\n".join(
            [*(x for x in quoted if x not in methods), f"class {driver.__name__}:\n{methods}"]
        ).rstrip()

    def _statements(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield each line, with the numbers that fill it.

        Lines whose numbers count up become a loop.
        """
        weights = "WEIGHTS"
        for i, (run, name, arguments) in enumerate(self._calls):
            own = self._names[run]
            if name == "start":
                later = (x for other, x, _ in self._calls[i + 1 :] if other is run and x != "train")
                yield (
                    f"{own} = "
                    f"{self._start(run, 'saved[0]' if next(later, '') == 'restore' else weights)}",
                    (),
                )
            elif name == "step":
                number, gradients, before = arguments
                numbers = number, number if self._is_drawn else self._row("GRADIENTS", gradients)
                if isinstance(self._failure, Mismatch):
                    # The expected value is that of a step from these very weights.
                    yield (
                        f"{own}.write(STARTS[{{2}}])\n{own}.step({{0}}, GRADIENTS[{{1}}])",
                        (*numbers, self._row("STARTS", before)),
                    )
                else:
                    yield f"{own}.step({{0}}, GRADIENTS[{{1}}])", numbers
            elif not hasattr(_driver_of(run), name):
                raise _Unscriptable
            else:
                weights = "used" if name == "renew" else weights
                special = {
                    "save": "saved = {0}.read(), {0}.save()",
                    "restore": "{0}.restore(*saved)",
                    "renew": "used = {0}.read()\n{0}.renew()",
                }
                yield (
                    special[name].format(own)
                    if name in special
                    else f"{own}.{name}({_spelled(run, name, arguments)})",
                    (),
                )

    def _row(self, table: str, arrays: Sequence[Gradient]) -> int:
        return self._tables[table].setdefault(self._literal(arrays), len(self._tables[table]))

    def _literal(self, value: Any) -> str:
        """Spell arrays and gradients as lists. A sparse gradient is a tuple of indices and rows."""
        if isinstance(value, SparseGradient):
            return f"({value.indices.tolist()}, {self._literal(value.values)})"
        if isinstance(value, (list, tuple)):
            return f"[{', '.join(map(self._literal, value))}]"
        if is_missing(value) or not value.size:
            return "None" if is_missing(value) else f"np.zeros({value.shape})"
        narrow = np.asarray(
            value, np.float64 if self._weights[0].dtype == "float64" else np.float32
        )
        text = np.array2string(narrow, separator=", ", floatmode="unique", threshold=_MOST_NUMBERS)
        return " ".join(text.split()).replace("nan", "np.nan").replace("inf", "np.inf")

    def _start(self, run: Training, weights: str) -> str:
        """Spell the call that makes a driver for this training."""
        port, trial, setup, driver = run.port, run.trial, run.setup, _driver_of(run)
        settings = with_values(trial.settings, learning_rate=first_learning_rate(trial))
        groups = [f"({_spelled(run, 'add_group', [group])})" for group in setup.groups]
        is_grouped = Capability.GROUPS in port.api.has and groups not in (
            [],
            [f"({list(range(len(trial.weights)))}, {{}})"],
        )
        ways = [f"through_{x}" for x in setup.through - {Capability.MUTABLE_GRADIENTS}]
        ways += [f"with_{setup.requirement.name.lower()}"] if setup.requirement else []
        options = {
            "mode": "mode" in parameters_of(driver) and repr(setup.mode.name),
            "index": setup.index != "int32" and not setup.mode.arguments and repr(setup.index),
            "layout": setup.layout and f"laid_out({setup.layout.value!r})",
            "groups": is_grouped and f"[{', '.join(groups)}]",
            "through": ways and ways[0],
        }
        given = {name: value for name, value in options.items() if value}
        is_plain = not (
            setup.device
            or setup.sharding
            or setup.as_for_gpu
            or setup.optimizer
            or trial.default_dtype
            or trial.forced_weights
        )
        is_plain = (
            is_plain
            and setup.rate in (None, Capability.RATE_ASSIGNED)
            and not (settings.lr_multiplier or trial.earlier_steps)
        )
        if not (
            is_plain
            and set(given) <= set(parameters_of(driver))
            and all(hasattr(sys.modules[driver.__module__], x) for x in ways)
        ):
            raise _Unscriptable
        call = self._constructor(port, settings, port.arguments(settings, setup))
        make = f"lambda{' params' if '(params' in call else ''}: {call}"
        arguments = [
            make,
            weights,
            repr(trial.weights[0].dtype),
            *(f"{n}={x}" for n, x in given.items()),
        ]
        return f"{driver.__name__}({', '.join(arguments)})"

    def _constructor(self, port: Port, settings: Settings, more: Mapping[str, Any]) -> str:
        """Spell the optimizer's construction as its users would. Its arguments must be literals."""
        call = port.builder.call(settings)
        if call is None:
            raise _Unscriptable
        arguments = ["params" if isinstance(x, list) else repr(x) for x in call.positional]
        arguments += [f"{name}={value!r}" for name, value in {**call.keywords, **more}.items()]
        if "<" in "".join([getattr(call.factory, "__qualname__", "<"), *arguments]):
            raise _Unscriptable
        imports, name = _import_of(port, call.factory)
        self._imports += imports
        return f"{name}({', '.join(arguments)})"

    def _claim(self) -> list[str]:
        """Return the lines that assert what should have held. An exception needs none."""
        failure = self._failure
        if isinstance(failure, Mismatch):
            element = failure.element if self._weights[failure.variable].shape else ""
            expected = (
                failure.recording.before[failure.at.step][failure.variable].flat[failure.position]
                + failure.expected
            )
            return [
                "got = "
                f"float({self._names[self._calls[-1][0]]}.read()[{failure.variable}]{element})",
                f"expected = {float(expected)!r}",
                f"assert abs(got - expected) <= {failure.bound:.3g}, (got, expected)",
            ]
        lines = [f"{x} = {self._names[end]}.read()" for x, end in zip("ab", self._ends)]
        if isinstance(failure, LawViolated):
            return [*lines, f"assert {failure.claim}, a"]
        if not isinstance(failure, RunsDiffer):
            return []
        i, slack = failure.variable, failure.allowed and max(failure.allowed, failure.size / 10)
        return [
            *lines,
            f"apart, moved = np.linalg.norm(a[{i}] - b[{i}]), np.linalg.norm(b[{i}] - "
            f"WEIGHTS[{i}])",
            f"assert apart <= {slack:.2g} * moved, "
            'f"the two runs end {apart:.3g} apart, after moving {moved:.3g}"',
        ]


def _driver_of(run: Training) -> Any:
    return run.port.api.adapter_class.driver_for(run.setup.mode)


def _spelled(run: Training, method: str, arguments: Sequence[Any]) -> str:
    """Spell the arguments of a call. Settings become the entries that users write into a group."""
    if method in ("change", "add_group"):
        first, settings = (
            (list(arguments[0].variables), arguments[0].settings)
            if method == "add_group"
            else (arguments[0], {arguments[1]: arguments[2]})
        )
        if settings and not hasattr(run, "adapter"):
            raise _Unscriptable
        arguments = first, settings and run.adapter.entries(settings)
    return ", ".join(map(repr, arguments))


def _in_loops(lines: Sequence[tuple[str, tuple[int, ...]]]) -> Iterator[str]:
    """Fold each stretch of lines whose numbers count up into a loop."""
    stretches = itertools.groupby(
        enumerate(lines), lambda x: (x[1][0], [n - x[0] for n in x[1][1]] or x[0])
    )
    for (line, _), items in stretches:
        first, *later = (numbers for _, (_, numbers) in items)
        if later:
            indices = (f"step {n - first[0]:+}".replace(" +0", "") for n in first)
            yield f"for step in range({first[0]}, {later[-1][0] + 1}):\n" + textwrap.indent(
                line.format(*indices), "    "
            )
        else:
            yield line.format(*first) if first else line


def _import_of(port: Port, factory: Any) -> tuple[list[str], str]:
    """Return the lines that import a class, and its public name."""
    top, name = factory.__module__.partition(".")[0], factory.__qualname__
    source = port.target.rpartition(":")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    if source.endswith(".py") and Path(source).resolve().parent in list(Path(file).parents)[:2]:
        setup = ["import sys", f"sys.path.insert(0, {os.path.dirname(source) or '.'!r})"]
        first = name.split(".")[0]
        importable = Path(source).stem == top and top.isidentifier() and not keyword.iskeyword(top)
        if file == str(Path(source).resolve()) and not importable:
            return [
                "import runpy",
                *setup,
                f"{first} = runpy.run_path({source!r})[{first!r}]",
            ], name
        return [*setup, f"from {factory.__module__} import {first}"], name
    framework = port.api.framework
    top = framework.module if top.startswith(f"{framework.module}_core") else top
    path = _public_path(sys.modules[top], factory)
    if path is None:
        return [f"from {factory.__module__} import {name.split('.')[0]}"], name
    if top == framework.module:
        return [
            f"import {top} as {framework.alias}" if framework.alias else f"import {top}"
        ], ".".join([framework.alias or top, *path])
    package = ".".join([top, *path[:-1]])
    return [f"import {package if package in sys.modules else top}"], ".".join([top, *path])


def _public_path(package: Any, wanted: Any) -> tuple[str, ...] | None:
    """Return the shortest chain of public attributes from a package to one of its classes."""
    pending: collections.deque[tuple[Any, tuple[str, ...]]] = collections.deque([(package, ())])
    seen = {id(package)}
    while pending:
        module, path = pending.popleft()
        members = sorted(vars(module).items(), key=lambda item: item[0] != wanted.__name__)
        for name, value in members:
            if value is wanted:
                return (*path, name)
            is_public = not name.startswith("_") and name not in ("src", "python")
            if is_public and inspect.ismodule(value) and id(value) not in seen and len(path) < 4:
                seen.add(id(value))
                pending.append((value, (*path, name)))
    return None
