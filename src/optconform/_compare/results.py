"""What a comparison found, and how it reads."""

from __future__ import annotations

import shutil
from dataclasses import asdict, dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from optconform.analysis.oracles import SAME
from optconform.report.tables import rows_text
from optconform.report.text import printable

from .runs import SIZES, STEPS

FORMAT, VERSION = "optconform.comparison", 1
# How much the steps differ, by the size of the gradients and then by the kind of weight.
Figures = Mapping[str, Mapping[str, float]]


def worst(figures: Figures) -> dict[str, float]:
    """Each weight is judged by itself, so that a large one cannot hide a small one."""
    return {size: max(by_kind.values()) for size, by_kind in figures.items()}


def are_same(differences: Mapping[str, float]) -> bool:
    return max(differences.values()) < SAME


@dataclass(frozen=True)
class Difference:
    """A variant or a default. `note` says when a variant shows, if not in these runs."""

    name: str
    a: Any
    b: Any
    note: str = ""


@dataclass(frozen=True)
class WeightFigures:
    """How much the steps of one weight differ, at the size of gradients where that is most."""

    kind: str
    shape: Sequence[int]
    equal_settings: float
    own_defaults: float


@dataclass(frozen=True)
class Lacking:
    """An argument that A was given and B does not have. It `shows` if it changed A's steps."""

    name: str
    value: Any
    shows: bool


@dataclass(frozen=True, repr=False)
class Comparison:
    """Whether two optimizers take the same steps. It prints as `optconform compare` does.

    Attributes:
        rules: The name of each one's rule, or None where it fits none.
        equal_settings, own_defaults: By "small", "usual" and "large" gradients, how much their
            steps differ on the weight where that is most, as a share of the longer ones. In the
            first, b has all of a's settings. In the second it has only those that were given.
        variants, defaults: Those in which they differ.
        match: A call of b that was run and took a's steps, if there is one.
        remedy: If there is none, what it would take.
        weights: The weights that were tried, each with its own figures.
        untried: The kinds of weight that one of them refuses, each with the reason.
        lacking: The arguments of a that could not be given to b.
    """

    a: str
    b: str
    call: str
    rules: Sequence[str | None]
    equal_settings: Mapping[str, float]
    own_defaults: Mapping[str, float]
    variants: Sequence[Difference]
    defaults: Sequence[Difference]
    match: str | None
    remedy: Sequence[str]
    weights: Sequence[WeightFigures] = ()
    untried: Mapping[str, str] = field(default_factory=dict)
    lacking: Sequence[Lacking] = ()

    @property
    def same(self) -> bool | None:
        """Both with equal settings and at their own defaults. None if these runs cannot tell."""
        if not (are_same(self.equal_settings) and are_same(self.own_defaults)):
            return False
        return all(each.shows for each in self.lacking) or None

    def to_dict(self) -> dict[str, Any]:
        """What `optconform compare --json` writes."""
        return {"format": FORMAT, "version": VERSION, "same": self.same, **asdict(self)}

    def __bool__(self) -> bool:
        return bool(self.same)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, self._blocks()))

    def _blocks(self) -> Iterator[str]:
        width = shutil.get_terminal_size((130, 0)).columns
        rules = [f"follows {rule}" if rule else "fits no rule" for rule in self.rules]
        yield _paragraph(
            f"A is {self.call}, which {rules[0]}.", f"B is {self.b}, which {rules[1]}."
        )
        runs = {
            "with equal settings": self.equal_settings,
            "at their own defaults": self.own_defaults,
        }
        headings = [
            "steps differ by",
            *(f"{name} gradients ({size:g})" for name, size in SIZES.items()),
        ]
        yield rows_text(
            headings, [[name, *map(_share, run.values())] for name, run in runs.items()], width
        )
        yield from self._extent(width)
        for kind, found in {"variant": self.variants, "default": self.defaults}.items():
            rows = [[each.name, str(each.a), str(each.b), each.note] for each in found]
            yield rows_text([kind, "A", "B", ""], rows, width) if rows else ""
        if self.match:
            yield _paragraph("This call of B was run, and takes A's steps:", f"  {self.match}")
        elif self.remedy or self.same is not None:
            yield _paragraph(
                "No constant setting of B was found that takes A's steps.",
                *(f"  {line}" for line in self.remedy),
            )
        verdicts = [
            f"{'the same' if are_same(run) else 'different'} steps {name}"
            for name, run in runs.items()
        ]
        verdict = ", and ".join(verdicts)
        if self.same is None:
            unseen = " or ".join(each.name for each in self.lacking if not each.shows)
            verdict = f"cannot tell, for B lacks {unseen}, and these runs do not show what it does"
        extent = f" (not tried on a {' or '.join(self.untried)})" if self.untried else ""
        yield printable(f"Verdict: {verdict}{extent}")

    def _extent(self, width: int) -> Iterator[str]:
        rows = [
            [x.kind, "×".join(map(str, x.shape)), _share(x.equal_settings), _share(x.own_defaults)]
            for x in self.weights
        ]
        yield rows_text(["weight", "shape", "with equal settings", "at own defaults"], rows, width)
        yield _paragraph(
            f"Each run has {STEPS} steps at a constant rate, on dense gradients whose norms fall "
            "to a thousandth and spike up to 30 times.",
            *(f"Not tried on a {kind}: {why}" for kind, why in self.untried.items()),
            *(f"B has nothing like {each.name}={each.value!r}." for each in self.lacking),
        )


def _paragraph(*lines: str) -> str:
    return "\n".join(map(printable, lines))


def _share(difference: float) -> str:
    return "the same" if difference < SAME else f"{100 * difference:.3g}%"
