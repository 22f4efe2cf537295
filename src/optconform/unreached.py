"""Measure with coverage.py which lines of an optimizer the cases run, and name those that none did.

No verdict depends on this.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import inspect
import itertools
import os
import re
import sys
import sysconfig
import tokenize
from typing import Any, Container, Iterable, Iterator, Mapping, NamedTuple, Sequence

# By file, the numbers of some lines.
Lines = Mapping[str, Sequence[int]]
_FRAMEWORKS = ("torch", "tensorflow", "tensorflow_core", "keras", "tf_keras")
# No step depends on these.
_FOR_DISPLAY = ("__repr__", "__str__")
# The measurement that is running, if any.
_MEASURING: list[Any] = []


class Source(NamedTuple):
    """Where an optimizer's code lies."""

    # Patterns for the files of its package. Of these, the functions count that a case has called.
    files: tuple[str, ...]
    # The file and the name of its own function, or of its class, of which every method counts.
    own: tuple[str, str] | None


class Block(NamedTuple):
    """Lines that follow one another, and that no case ran, or `only_laws` and no formula judged."""

    file: str
    line: int
    last_line: int
    # What leads there, such as "if group['maximize']:".
    guard: str
    only_laws: bool = False

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" + (
            f"-{self.last_line}" if self.last_line > self.line else ""
        )


def source_of(maker: Any, cls: type | None) -> Source:
    """Find the code of the class or function that makes an optimizer, and of that one's class."""
    maker = inspect.unwrap(getattr(maker, "func", maker))
    # A function that only sets up a framework's own optimizer is all of its user's code.
    own = maker if cls is None or _package_of(cls) in _FRAMEWORKS else cls
    files = {*_files_of(maker), *_files_of(own)}
    file = _file_of(getattr(own, "__module__", ""))
    return Source(tuple(sorted(files)), (file, getattr(own, "__name__", "")) if file else None)


def line_of(file: str, name: str) -> int:
    """Return the line on which a class or function is defined, or 1."""
    nodes = ast.walk(_parsed(file)[1]) if os.path.isfile(file) else ()
    named = (x for x in nodes if isinstance(x, (ast.ClassDef, ast.FunctionDef)) and x.name == name)
    return next((node.lineno for node in named), 1)


def _package_of(code: Any) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]


def _file_of(module: str) -> str | None:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return os.path.realpath(file) if file.endswith(".py") and os.path.isfile(file) else None


def _files_of(code: Any) -> list[str]:
    """Return patterns for the package of a class or function, or for the files beside its own."""
    package, file = _package_of(code), _file_of(getattr(code, "__module__", ""))
    if package in _FRAMEWORKS:
        # The base classes of an API have most of a framework behind them.
        classes = getattr(code, "__mro__", [code])
        bases = itertools.takewhile(
            lambda x: not re.match("_?(Base)?Optimizer", x.__name__), classes
        )
        return list(filter(None, (_file_of(base.__module__) for base in bases)))
    folder = os.path.dirname((package != "optconform" and _file_of(package)) or file or "")
    if not file or folder in map(os.path.realpath, sysconfig.get_paths().values()):
        return [file] if file else []
    is_package = hasattr(sys.modules.get(package), "__path__")
    return [os.path.join(folder, "**/*.py" if is_package else "*.py")]


@functools.lru_cache(maxsize=None)
def _coverage(files: tuple[str, ...]) -> Any:
    import coverage

    return coverage.Coverage(data_file=None, config_file=False, include=list(files))


@contextlib.contextmanager
def measuring(source: Source | None) -> Iterator[dict[str, Sequence[int]]]:
    """Yield a mapping that afterwards has the lines that the block ran.

    Nothing is measured under a debugger, or under pytest-cov, whose own measurement would pause.
    """
    lines: dict[str, Sequence[int]] = {}
    outer = "coverage" in sys.modules and sys.modules["coverage"].Coverage.current()
    if not (source and source.files) or outer or sys.gettrace():
        yield lines
        return
    coverage = _coverage(source.files)
    coverage.start()
    _MEASURING.append(coverage)
    try:
        yield lines
    finally:
        _MEASURING.pop().stop()
    data = coverage.get_data()
    lines.update({file: tuple(data.lines(file)) for file in data.measured_files()})
    data.erase()


@contextlib.contextmanager
def unmeasured() -> Iterator[None]:
    """Pause `measuring`, as for the plain optimizer of `--against`, which may share its files."""
    if not _MEASURING:
        yield
        return
    coverage = _MEASURING.pop()
    coverage.stop()
    try:
        yield
    finally:
        coverage.start()
        _MEASURING.append(coverage)


def unreached(
    source: Source, entered: Iterable[Lines], ran: Iterable[Lines], judged: Iterable[Lines]
) -> list[Block]:
    """Return the blocks that no case `ran`, and then those that no case with a formula `judged`.

    They lie in the functions that any case has `entered`, even one that was then skipped.
    """
    every, strict = _joined(ran), _joined(judged)
    blocks: list[Block] = []
    for file, touched in sorted(_joined(entered).items()):
        own = source.own[1] if source.own and source.own[0] == file else None
        if os.path.isfile(file):
            blocks += _Reader(file, every[file]).blocks(own, touched)
            blocks += [
                x._replace(only_laws=True)
                for x in _Reader(file, strict[file]).blocks(own, touched)
                if not every[file].isdisjoint(range(x.line, x.last_line + 1))
            ]
    # A package's shared code would crowd out the class's own file.
    return sorted(blocks, key=lambda x: (x.only_laws, x.file not in (source.own or ())))


def _joined(each: Iterable[Lines]) -> dict[str, set[int]]:
    joined: dict[str, set[int]] = collections.defaultdict(set)
    for lines in each:
        for file, numbers in lines.items():
            joined[file].update(numbers)
    return joined


@functools.lru_cache(maxsize=None)
def _parsed(file: str) -> tuple[list[str], ast.Module, set[int]]:
    """Return a file's lines, its tree, and the lines on which coverage.py expects a statement."""
    with tokenize.open(file) as opened:
        text = opened.read()
    return text.split("\n"), ast.parse(text), set(_coverage((file,)).analysis2(file)[1])


def _span(nodes: Sequence[ast.stmt]) -> range:
    last = max(getattr(x, "end_lineno", getattr(x, "lineno", 0)) for x in ast.walk(nodes[-1]))
    return range(nodes[0].lineno, last + 1)


def _own_lines(function: ast.FunctionDef) -> set[int]:
    """Return the lines of a function's body, without those of the functions inside it."""
    inner = (x for x in ast.walk(function) if isinstance(x, ast.FunctionDef) and x is not function)
    return set(_span(function.body)).difference(*(_span(x.body) for x in inner))


class _Reader:
    """Walks one file's functions for the blocks that have none of the `reached` lines."""

    def __init__(self, file: str, reached: Container[int]) -> None:
        self._file, self._reached = file, reached
        self._text, self._tree, self._statements = _parsed(file)

    def blocks(self, own_class: str | None, ran: set[int]) -> Iterator[Block]:
        """Yield those of one class's methods, and of each function of which a line `ran`."""

        def within(parent: ast.AST) -> Iterator[Block]:
            is_own = isinstance(parent, ast.ClassDef) and parent.name == own_class
            for node in ast.iter_child_nodes(parent):
                # A closure may be called though the function around it ran only on import.
                if not isinstance(node, ast.FunctionDef) or not (is_own or _own_lines(node) & ran):
                    yield from within(node)
                elif node.name not in _FOR_DISPLAY:
                    yield from self._in_body(node.body, f"def {node.name}")

        return within(self._tree)

    def _in_body(self, body: Sequence[ast.stmt], guard: str) -> Iterator[Block]:
        body = [node for node in body if not self._statements.isdisjoint(_span([node]))]
        for i, node in enumerate(body):
            if not any(line in self._reached for line in _span(body[i:])):
                if not isinstance(body[-1], ast.Raise):
                    if self._header(node).startswith("elif "):
                        guard = self._header(node)
                    elif i:
                        # What came before has always returned, or gone on with its loop.
                        word = "else of" if isinstance(body[i - 1], ast.If) else "after"
                        guard = f"{word} {self._header(body[i - 1])}"
                    yield Block(self._file, node.lineno, _span(body)[-1], guard)
                return
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                yield from self._in_body(getattr(part, "body", ()), self._header(part))
            yield from self._in_body(getattr(node, "orelse", ()), f"else of {self._header(node)}")

    def _header(self, node: Any) -> str:
        """Return the text of a statement up to its body, on one line."""
        first = getattr(node, "pattern", node).lineno
        lines = self._text[
            first - 1 : max(node.body[0].lineno - 1, first) if hasattr(node, "body") else first
        ]
        code = (line.partition("  #")[0].strip() for line in lines)
        return " ".join(line for line in code if not line.startswith("#")).strip().rstrip(":")[:120]
