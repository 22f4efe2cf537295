"""What a comparison of two recipes found, and how it reads."""

from __future__ import annotations

import shutil
from dataclasses import asdict, dataclass
from typing import Any, Iterable, Iterator, Mapping, Sequence

from optconform.analysis.model import PARTS
from optconform.analysis.oracles import SAME
from optconform.report.tables import rows_text
from optconform.report.text import printable

from .gradients import LEAST_NORM, MOST_NORM

FORMAT, VERSION = "optconform.recipes", 1


@dataclass(frozen=True)
class Cause:
    """One way in which they differ, the first step that shows it, and the kinds of weight."""

    sentence: str
    first_step: int
    weights: Sequence[str]

    @classmethod
    def of(cls, sentence: str, first_step: Any, weights: Iterable[int]) -> Cause:
        return cls(sentence, int(first_step), [PARTS[i].kind for i in weights])

    @property
    def extent(self) -> str:
        which = "every weight" if len(self.weights) == len(PARTS) else ", ".join(self.weights)
        return f"first at step {self.first_step:,}; {which}"


@dataclass(frozen=True)
class WeightSteps:
    """How the steps of one weight compare. The figures are shares of the longer step."""

    kind: str
    names: Sequence[str]
    first_step: int | None
    differing_steps: int
    largest: float
    tolerance: float
    length_tolerance: float
    moves: bool

    @property
    def outcome(self) -> str:
        if self.first_step:
            count = f"{self.differing_steps:,} differ{'s' * (self.differing_steps == 1)}"
            return f"{count}, from step {self.first_step:,}, by up to {100 * self.largest:.3g}%"
        if not self.moves:
            return "neither moves it"
        noise = f"{100 * self.tolerance:.2g}%, and {100 * self.length_tolerance:.2g}% in length"
        return f"the same, within its noise of {noise}" if self.tolerance > SAME else "the same"


@dataclass(frozen=True, repr=False)
class RecipeComparison:
    """Whether two recipes take the same steps. It prints as `optconform compare` does.

    Attributes:
        a, b: How each was called. `frameworks` names the API of each.
        steps: How many steps were compared.
        differences: Each has a `sentence`, a `first_step` and the kinds of `weights`.
        resume_faults: The same, where a resumed recipe leaves its own unbroken run.
        resumed_after: The steps after which each was stopped and resumed.
        doubts: Why these runs cannot give an all-clear, if they cannot.
        notes: Differences that these runs' gradients do not bring out.
        weights: Each kind of weight, with its own figures.
        rates, gaps: What the HTML page plots. Each has its `steps`, and curves by kind of weight.
    """

    a: str
    b: str
    frameworks: Sequence[str]
    steps: int
    differences: Sequence[Cause]
    resume_faults: Sequence[Cause]
    resumed_after: Sequence[int]
    doubts: Sequence[str]
    notes: Sequence[str]
    weights: Sequence[WeightSteps]
    rates: Mapping[str, Any]
    gaps: Mapping[str, Any]

    @property
    def same(self) -> bool | None:
        """None if these runs cannot tell."""
        return False if self.differences or self.resume_faults else None if self.doubts else True

    @property
    def verdict(self) -> str:
        extent = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        if self.differences:
            return f"different steps, in a run of {extent}"
        if self.resume_faults:
            return f"the same over {extent} unbroken, but different steps after a resume"
        if self.doubts:
            return f"cannot tell, though no difference shows in {extent}"
        return f"the same steps, over {extent}{' (but see the note)' if self.notes else ''}"

    @property
    def method(self) -> list[str]:
        *earlier, last = [f"{step:,}" for step in self.resumed_after] or [""]
        stops = f"steps {', '.join(earlier)} and {last}" if earlier else f"step {last}"
        return [
            f"Each of {self.steps:,} steps was compared, on gradients with norms from "
            f"{LEAST_NORM:g} to {MOST_NORM:,.0f}.",
            *([f"Each recipe was stopped and resumed after {stops}."] if last else []),
            *(f"Note: {note}." for note in self.notes),
            *(f"{doubt[0].upper()}{doubt[1:]}." for doubt in self.doubts),
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `optconform compare --json` writes."""
        return {"format": FORMAT, "version": VERSION, "same": self.same, **asdict(self)}

    def __bool__(self) -> bool:
        return bool(self.same)

    def __repr__(self) -> str:
        return "\n\n".join(self._blocks())

    def _blocks(self) -> Iterator[str]:
        sides = zip("AB", (self.a, self.b), self.frameworks)
        yield "\n".join(printable(f"{x} is {call}, in {api}.") for x, call, api in sides)
        for cause in (*self.differences, *self.resume_faults):
            yield f"DIFFERENCE: {printable(cause.sentence)}\n  {cause.extent}"
        rows = [[each.kind, *each.names, each.outcome] for each in self.weights]
        width = shutil.get_terminal_size((130, 0)).columns
        yield rows_text(["weight", "in A", "in B", "steps"], rows, width)
        yield "\n".join(map(printable, self.method))
        yield f"Verdict: {self.verdict}"
