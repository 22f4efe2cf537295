"""What a comparison of two optimizers, or of two recipes, has found, and how it reads."""

from __future__ import annotations

import collections
from dataclasses import asdict, dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from ..adapters.trainer import named
from ..numerics.sameness import LEAST_DIFFERENCE
from ..report import printable
from ..report.terminal import rows_text

STEPS, _MOST_ROWS = 200, 60
SIZES = {"small": 1e-6, "usual": 1e-2, "large": 10.0}
LEAST_NORM, MOST_NORM = 0.01, 1e4
# How much the steps differ, by the size of the gradients and then by the kind of weight.
Figures = Mapping[str, Mapping[str, float]]


class _Result:
    """It prints as `optconform compare` does, and is true if the steps are the same.

    A subclass has a `FORMAT`, a verdict `same`, and the paragraphs of its text from `_blocks`.
    """

    def to_dict(self: Any) -> dict[str, Any]:
        """Return what `optconform compare --json` writes."""
        return {"format": self.FORMAT, "version": 1, "same": self.same, **asdict(self)}

    def __bool__(self: Any) -> bool:
        return bool(self.same)

    def __repr__(self: Any) -> str:
        return "\n\n".join(filter(None, self._blocks()))


def worst(figures: Figures) -> dict[str, float]:
    """Return the worst weight's figure by size of gradient, so that no weight hides another."""
    return {size: max(by_kind.values()) for size, by_kind in figures.items()}


def are_same(differences: Mapping[str, float]) -> bool:
    return max(differences.values()) < LEAST_DIFFERENCE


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
class Comparison(_Result):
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

    FORMAT = "optconform.comparison"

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

    def _blocks(self) -> Iterator[str]:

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
            headings, [[name, *map(_share, run.values())] for name, run in runs.items()]
        )
        rows = [
            [x.kind, "×".join(map(str, x.shape)), _share(x.equal_settings), _share(x.own_defaults)]
            for x in self.weights
        ]
        yield rows_text(["weight", "shape", "with equal settings", "at own defaults"], rows)
        yield _paragraph(
            f"Each run has {STEPS} steps at a constant learning rate, on dense gradients whose "
            "norms fall to a thousandth and spike up to 30 times.",
            *(f"Not tried on a {kind}: {why}" for kind, why in self.untried.items()),
            *(
                f"B has nothing like {x.name}={x.value!r}. If it has another name there, pass "
                f"--alias {x.name}=NAME."
                for x in self.lacking
            ),
        )
        for kind, found in {"variant": self.variants, "default": self.defaults}.items():
            rows = [[each.name, str(each.a), str(each.b), each.note] for each in found]
            yield rows_text([kind, "A", "B", ""], rows) if rows else ""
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


def _paragraph(*lines: str) -> str:
    return "\n".join(map(printable, lines))


def _share(difference: float) -> str:
    return "the same" if difference < LEAST_DIFFERENCE else f"{100 * difference:.3g}%"


@dataclass(frozen=True)
class Cause:
    """One way in which they differ, the first step that shows it, and the kinds of weight."""

    sentence: str
    first_step: int
    weights: Sequence[str]


@dataclass(frozen=True)
class Treatment:
    """What one recipe does to one weight. A figure that its steps do not show is None.

    Attributes:
        learning_rate: The largest in the run.
        share_lost: The share of a 16-bit weight's numbers that a step of that length cannot change.
    """

    moves: bool
    learning_rate: float | None
    weight_decay: float | None
    share_lost: float | None

    def __str__(self) -> str:
        rate, decay = (
            "?" if x is None else f"{x:g}" for x in (self.learning_rate, self.weight_decay)
        )
        return f"lr {rate}, decay {decay}" if self.moves else "not trained"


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
    differs_when_large: bool
    # Its rate or its decay is another one at another size, so that its stand-in shows nothing.
    depends_on_size: bool
    # The kind that was run in its place, which may be its own.
    stand_in: str
    treatments: Sequence[Treatment]

    @property
    def outcome(self) -> str:
        if self.differs_when_large or self.depends_on_size:
            return "differ when it is large" if self.differs_when_large else "depend on its size"
        if self.first_step:
            count = f"{self.differing_steps:,} differ{'s' * (self.differing_steps == 1)}"
            return f"{count}, from step {self.first_step:,}, by up to {100 * self.largest:.3g}%"
        if not self.moves:
            return "neither moves it"
        noise = f"{100 * self.tolerance:.2g}%, and {100 * self.length_tolerance:.2g}% in length"
        return (
            f"the same, within its noise of {noise}"
            if self.tolerance > LEAST_DIFFERENCE
            else "the same"
        )


@dataclass(frozen=True, repr=False)
class RecipeComparison(_Result):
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
        is_own_model: Whether it ran on the user's model. Each kind of weight is then a real name.
        coverage: Sentences on which model was run, and at which sizes.
    """

    FORMAT = "optconform.recipes"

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
    is_own_model: bool
    coverage: Sequence[str]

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
        model = (
            "small stand-ins for your model"
            if self.is_own_model
            else "the built-in model's names only"
        )
        return (
            f"the same steps, over {extent}{' (but see the note)' if self.notes else ''}, on "
            f"{model}"
        )

    def extent_of(self, cause: Cause) -> str:
        few = named(cause.weights) if self.is_own_model else ", ".join(cause.weights)
        which = "every weight" if len(cause.weights) == len(self.weights) else few
        return f"first at step {cause.first_step:,}; {which}"

    @property
    def rows(self) -> list[tuple[list[str], WeightSteps]]:
        """The table of weights. In a long one, weights that are treated alike share a row."""
        alike = collections.defaultdict(list)
        for each in self.weights:
            alike[each.stand_in if len(self.weights) > _MOST_ROWS else each.kind].append(each)
        return [
            (
                [
                    x.kind + (f" and {len(others)} alike" if others else ""),
                    *(map(str, x.treatments) if self.is_own_model else x.names),
                    x.outcome,
                ],
                x,
            )
            for x, *others in alike.values()
        ]

    def _warnings(self) -> Iterator[str]:
        for side, letter in enumerate("AB" if self.is_own_model else ""):
            own = {x.kind: x.treatments[side] for x in self.weights}
            idle = [name for name, x in own.items() if not x.moves]
            if idle:
                yield f"{letter} never moves {named(idle)} (frozen, or held by no optimizer)."
            lost = {n: x.share_lost for n, x in own.items() if x.share_lost and x.share_lost > 0.5}
            if lost:
                least, most = (f"{pick(lost.values()):.0%}" for pick in (min, max))
                yield (
                    "In their own 16-bit dtype, "
                    f"{' to '.join(dict.fromkeys([least, most]))} of the "
                    f"numbers in {named(lost)} would not move at {letter}'s largest learning rate, "
                    "unless its optimizer keeps float32 copies or rounds at random."
                )

    @property
    def method(self) -> list[str]:
        *earlier, last = [f"{step:,}" for step in self.resumed_after] or [""]
        stops = f"steps {', '.join(earlier)} and {last}" if earlier else f"step {last}"
        return [
            f"Each of {self.steps:,} steps was compared, on gradients with norms from "
            f"{LEAST_NORM:g} to {MOST_NORM:,.0f}.",
            *([f"Each recipe was stopped and resumed after {stops}."] if last else []),
            *self.coverage,
            *self._warnings(),
            *(f"Note: {note}." for note in self.notes),
            *(f"{doubt[0].upper()}{doubt[1:]}." for doubt in self.doubts),
        ]

    def _blocks(self) -> Iterator[str]:
        sides = zip("AB", (self.a, self.b), self.frameworks)
        yield "\n".join(printable(f"{x} is {call}, in {api}.") for x, call, api in sides)
        for cause in (*self.differences, *self.resume_faults):
            yield f"DIFFERENCE: {printable(cause.sentence)}\n  {printable(self.extent_of(cause))}"
        yield rows_text(["weight", "in A", "in B", "steps"], [cells for cells, _ in self.rows])
        yield "\n".join(map(printable, self.method))
        yield f"Verdict: {self.verdict}"
