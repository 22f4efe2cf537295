"""Plant one random change at a time in real optimizers, and count how many the suite catches.

    python -m benchmarks.mutants [--count N] [--laws N] [--seed N] [NAME ...]

It needs the `test` extra and pytorch-optimizer, and changes no installed file. Whether a change
alters behaviour is decided without the suite's plan, by random runs beside the unchanged class.
"""

from __future__ import annotations

import argparse
import ast
import collections
import contextlib
import functools
import importlib
import inspect
import linecache
import multiprocessing
import os
import random
import sys
import types
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import optconform
from optconform.adapters.capabilities import Role
from optconform.api import visiting
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.results import Outcome, outcome_of
from optconform.runner.case import attempt
from optconform.spelling import parameters_of
from optconform.suite import Run
from optconform.unreached import measuring, unreached


class Subject(NamedTuple):
    module: str
    name: str
    rule: str
    # Where its arithmetic lies in another module: that one, and its functions.
    helper: str = ""
    functions: tuple[str, ...] = ()

    @property
    def cost(self) -> int:
        """Roughly how many times as long as in PyTorch a whole run takes. It gets fewer changes."""
        return {"keras": 4, "tensorflow": 4, "optax": 2}.get(self.module.partition(".")[0], 1)


_OPTAX = "optax._src.transform"
SUBJECTS = [
    Subject("keras.src.optimizers.rmsprop", "RMSprop", "rmsprop"),
    Subject("tensorflow.python.training.adam", "AdamOptimizer", "adam"),
    Subject("optax._src.alias", "radam", "radam", _OPTAX, ("scale_by_radam",)),
    Subject("optax._src.alias", "amsgrad", "amsgrad", _OPTAX, ("scale_by_amsgrad",)),
    Subject("torch.optim.nadam", "NAdam", "nadam"),
    Subject("torch.optim.rmsprop", "RMSprop", "rmsprop"),
    Subject("torch.optim.adamax", "Adamax", "adamax"),
    Subject("pytorch_optimizer.optimizer.lion", "Lion", "lion"),
    Subject("pytorch_optimizer.optimizer.adabelief", "AdaBelief", "adabelief"),
]
ORACLES = ("rule", "twin", "laws")
_SWAPS = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult},
    **{ast.And: ast.Or, ast.Or: ast.And, ast.USub: ast.UAdd},
    **{ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Lt: ast.GtE, ast.LtE: ast.Gt},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is},
}


def sites(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Yield the nodes of a function's body, without those that only check its arguments."""
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        only_raises = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        if not (only_raises or isinstance(node, (ast.Raise, ast.Assert, ast.arguments))):
            yield node
            pending += ast.iter_child_nodes(node)


def mutate(node: Any, function: ast.FunctionDef, draw: random.Random) -> bool:
    """Make one slip in a node, if it is of a kind that has one."""
    if type(getattr(node, "op", None)) in _SWAPS:
        node.op = _SWAPS[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in _SWAPS:
        node.ops[0] = _SWAPS[type(node.ops[0])]()
    elif isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        node.value = not node.value if isinstance(node.value, bool) else node.value + 1
    elif isinstance(node, (ast.If, ast.IfExp)):
        node.test = ast.Constant(draw.random() < 0.5)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        node.value = ast.Constant(None)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        # A look-alike from the same function, as beta2 is for beta1.
        names = {x.id for x in ast.walk(function) if isinstance(x, ast.Name)}
        alike = sorted(x for x in names if x != node.id and _look_alike(x, node.id))
        node.id = draw.choice(alike or [node.id])
        return bool(alike)
    else:
        return False
    return True


def _look_alike(first: str, second: str) -> bool:
    return first[:4] == second[:4] or first[:-1] == second[:-1] or first[1:] == second[1:]


def copy_of(name: str, tree: ast.Module | None = None) -> types.ModuleType:
    """Run a module's source, or this tree in its place, as a new module with the same file."""
    original = importlib.import_module(name)
    tree = tree or ast.parse(inspect.getsource(original))
    for node in tree.body:
        # A framework's decorators would put the copy in the place of its own class.
        if isinstance(node, ast.ClassDef):
            node.decorator_list = [x for x in node.decorator_list if "export" not in ast.dump(x)]
    copy = sys.modules[f"{name}_copy"] = types.ModuleType(f"{name}_copy")
    copy.__file__, copy.__package__ = original.__file__, original.__package__
    exec(compile(ast.fix_missing_locations(tree), original.__file__, "exec"), vars(copy))
    return copy


def mutants(subject: Subject, seed: int) -> Iterator[tuple[Any, str, int, str]]:
    """Yield changed optimizers in a random order, each with its file, line and changed text."""
    module = importlib.import_module(subject.helper or subject.module)
    source, draw = inspect.getsource(module), random.Random(f"{seed} {subject}")

    def places(tree: ast.Module) -> list[tuple[Any, ast.FunctionDef]]:
        tops = [x for x in tree.body if getattr(x, "name", "") in subject.functions] or tree.body
        members = [y for x in tops for y in (x.body if isinstance(x, ast.ClassDef) else [x])]
        return [(x, f) for f in members if isinstance(f, ast.FunctionDef) for x in sites(f)]

    order = list(range(len(places(ast.parse(source)))))
    draw.shuffle(order)
    for position in order:
        tree = ast.parse(source)
        node, function = places(tree)[position]
        old = ast.unparse(node).partition("\n")[0]
        if mutate(node, function, draw):
            holder = changed = copy_of(module.__name__, tree)
            if subject.helper:
                holder = copy_of(subject.module)
                setattr(holder, subject.helper.rpartition(".")[2], changed)
            new = ast.unparse(node).partition("\n")[0]
            yield getattr(holder, subject.name), module.__file__, node.lineno, f"{old} -> {new}"


def random_run(optimizer: Any, port: Any, seed: int) -> np.ndarray | None:
    """Return the steps of a run with random arguments and inputs, or None if it raises."""
    draw, random_arrays = random.Random(seed), np.random.RandomState(seed)
    arguments = {}
    for name, parameter in parameters_of(optimizer).items():
        usual = parameter.default
        if name in ("lr", "learning_rate"):
            arguments[name] = 0.1
        elif not seed or draw.random() < 0.6:
            continue
        elif isinstance(usual, bool) or name == "foreach":
            arguments[name] = not usual
        elif isinstance(usual, tuple):
            arguments[name] = tuple(draw.uniform(0.5, 0.95) for _ in usual)
        elif isinstance(usual, (int, float)):
            arguments[name] = draw.uniform(0.05, 0.9)
    shapes, mode = [(4, 3), (5,), (4, 3)], port.api.modes_for([Role.LIVE])[0]
    driver = port.api.adapter_class.driver_for(mode)
    more = {"mode": mode.name} if "mode" in parameters_of(driver) else {}
    weights, steps = [random_arrays.normal(size=x) / 4 for x in shapes], []
    is_sparse = seed and draw.random() < 0.3 and port.api.framework.module == "tensorflow"

    def start() -> Any:
        return driver(functools.partial(optimizer, **arguments), weights, "float32", **more)

    with contextlib.suppress(Exception):
        run = start()
        for step in range(10):
            if seed and step == 6:
                saved, run = (run.read(), run.save()), start()
                run.restore(*saved)
            gradients = [random_arrays.normal(size=x) * 10 ** draw.uniform(-2, 1) for x in shapes]
            if is_sparse:
                gradients[0] = ([2, 0], gradients[0][:2])
            before = np.concatenate(run.read(), axis=None)
            run.step(step, gradients)
            steps.append(np.concatenate(run.read(), axis=None) - before)
        return np.array(steps)
    return None


def differ(ours: np.ndarray | None, theirs: np.ndarray | None) -> bool:
    """Whether a run raises where the unchanged class does not, or is off by 0.1% of a step."""
    if ours is None or theirs is None:
        return theirs is not None
    gaps, sizes = (np.linalg.norm(x, axis=1) for x in (ours - theirs, theirs))
    return bool((~(gaps <= 1e-3 * sizes) & np.isfinite(sizes)).any())


def judged(
    optimizer: Any, selection: Selection, unchanged: Callable[[str], bool]
) -> tuple[Any, list[Any]]:
    """Return the first case that fails, or else None and the blocks that a report would name.

    A case does not count if the `unchanged` class fails it too.
    """
    (port,) = load_ports([optimizer], selection)
    entered, ran, strict, source = [], [], [], port.builder.source
    for plan in sorted(Run([port]).plans, key=lambda plan: not plan.is_quick):
        with measuring(None if plan.obstacle else source) as lines:
            outcome = outcome_of(attempt(plan)[0])
        if outcome is Outcome.FAILED and not unchanged(plan.name):
            return plan, []
        entered.append(lines)
        if outcome is not Outcome.SKIPPED:
            ran.append(lines)
            strict += [lines] if plan.has_formula or not (port.rule_name or port.against) else []
    return None, unreached(source, entered, ran, strict)


class Judge:
    """Judges changed copies of one optimizer under one oracle."""

    def __init__(self, original: Any, selection: Selection) -> None:
        self._original, self._selection = original, selection
        self._plans = {x.name: x for x in Run(load_ports([original], selection)).plans}
        self._fails = functools.lru_cache(maxsize=None)(self._fails_unchanged)
        # What never runs in the unchanged class, once that has proved worth knowing.
        self._dead: list[Any] = []

    def _fails_unchanged(self, case: str) -> bool:
        return case in self._plans and outcome_of(attempt(self._plans[case])[0]) is Outcome.FAILED

    def verdict(self, mutant: Any, file: str, line: int) -> tuple[str, str]:
        """Return "quick" or "full" with the case that catches it, or "named", or "survived"."""
        if names(self._dead, file, line):
            return "named", ""
        try:
            failed, blocks = judged(mutant, self._selection, self._fails)
        except optconform.TargetError as error:
            # That is exit 2 on either plan.
            return "quick", str(error)
        if failed:
            return "quick" if failed.is_quick else "full", failed.name
        if not names(blocks, file, line, as_guard=True):
            return "survived", ""
        if not self._dead and names([x for x in blocks if not x.only_laws], file, line):
            blocks = judged(self._original, self._selection, lambda case: True)[1]
            self._dead = [block for block in blocks if not block.only_laws]
        return "named", ""


def names(blocks: list[Any], file: str, line: int, as_guard: bool = False) -> bool:
    """Whether a line lies in one of the blocks, or may be the condition that is shown with one."""
    text = linecache.getline(file, line).strip().rstrip(":")
    return any(
        x.line <= line <= x.last_line or (as_guard and text.startswith("if ") and text in x.guard)
        for x in blocks
        if x.file == os.path.realpath(file)
    )


@visiting()
def measure(subject: Subject, options: argparse.Namespace) -> list[dict[str, str]]:
    """Return, for each change that alters behaviour, what each oracle made of it."""
    original = getattr(importlib.import_module(subject.module), subject.name)
    # A change that gives another published variant would be no fault otherwise.
    variants = optconform.identify(original, subject.rule).variants
    selections = {
        "rule": Selection(subject.rule, variants=variants),
        "twin": Selection(against=original),
        "laws": Selection("none"),
    }
    judges = {oracle: Judge(original, x) for oracle, x in selections.items()}
    (port,) = load_ports([original], selections["laws"])
    usual, rows = [random_run(original, port, seed) for seed in range(options.runs)], []
    for mutant, file, line, change in mutants(subject, options.seed):
        # Any test would see a change that raises on a plain run at the defaults.
        runs = (random_run(mutant, port, seed) for seed in range(options.runs))
        if random_run(mutant, port, 0) is None or not any(map(differ, runs, usual)):
            continue
        row = {}
        # Most changes survive the laws, and each of those costs a whole run.
        for oracle in ORACLES if len(rows) < options.laws / subject.cost else ORACLES[:2]:
            row[oracle], case = judges[oracle].verdict(mutant, file, line)
            if row[oracle] in ("full", "survived") and oracle != "laws":
                place = f"{os.path.basename(file)}:{line}"
                print(f"{oracle}, {place}, {change}: {case or 'SURVIVED'}", flush=True)
        rows.append(row)
        if "jax" in sys.modules:
            sys.modules["jax"].clear_caches()
        if len(rows) >= options.count / subject.cost:
            break
    print(f"{subject.module}:{subject.name}: {len(rows)} changes", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--count", type=int, default=32, help="changes for each optimizer in PyTorch"
    )
    parser.add_argument("--laws", type=int, default=8, help="how many of those the laws get")
    parser.add_argument("--runs", type=int, default=24, help="random runs to see a difference in")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("names", nargs="*", help="words from the modules to change (default: all)")
    options = parser.parse_args()
    chosen = [x for x in SUBJECTS if not options.names or any(n in x.module for n in options.names)]
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=1) as pool:
        each = pool.map(functools.partial(measure, options=options), chosen, 1)
    rows = [row for own in each for row in own]
    print("\n| Oracle | Changes | Caught | On a named line | Survived | Caught by `--quick` |")
    print("|---" * 6 + "|")
    for oracle in ORACLES:
        n = collections.Counter(row[oracle] for row in rows if oracle in row)
        cells = sum(n.values()), n["quick"] + n["full"], n["named"], n["survived"], n["quick"]
        print(f"| {oracle} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
