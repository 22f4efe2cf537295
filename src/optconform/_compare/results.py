"""What a comparison found, and how it reads."""

from __future__ import annotations

import shutil
from dataclasses import asdict, dataclass
from typing import Any, Iterator, Mapping, Sequence

from optconform.conformance.report.tables import rows_text
from optconform.conformance.report.text import printable

FORMAT, VERSION = "optconform.comparison", 1
SIZES = {"small": 1e-6, "usual": 1e-2, "large": 10.0}
# Rounding a beta of 0.999 to float32 changes a step by a few parts in 100,000.
SAME = 1e-4


def are_same(differences: Mapping[str, float]) -> bool:
    return max(differences.values()) < SAME


@dataclass(frozen=True)
class Difference:
    """A variant or a default. `note` says when a variant shows, if not in these runs."""

    name: str
    a: Any
    b: Any
    note: str = ""


@dataclass(frozen=True, repr=False)
class Comparison:
    """Whether two optimizers take the same steps. It prints as `optconform compare` does.

    Attributes:
        rules: The name of each one's rule, or None where it fits none.
        equal_settings, own_defaults: By "small", "usual" and "large" gradients, how much their
            steps differ, as a share of the longer ones. In the first, b has all of a's settings.
            In the second it has only those that were given.
        variants, defaults: Those in which they differ.
        match: A call of b that was run and took a's steps, if there is one.
        remedy: If there is none, what it would take.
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

    @property
    def same(self) -> bool:
        """Both with equal settings and at their own defaults, as for exit code 0."""
        return are_same(self.equal_settings) and are_same(self.own_defaults)

    def to_dict(self) -> dict[str, Any]:
        """What `optconform compare --json` writes."""
        return {"format": FORMAT, "version": VERSION, "same": self.same, **asdict(self)}

    def __bool__(self) -> bool:
        return self.same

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
        for kind, found in {"variant": self.variants, "default": self.defaults}.items():
            rows = [[each.name, str(each.a), str(each.b), each.note] for each in found]
            yield rows_text([kind, "A", "B", ""], rows, width) if rows else ""
        if self.match:
            yield _paragraph("This call of B was run, and takes A's steps:", f"  {self.match}")
        else:
            yield _paragraph(
                "No constant setting of B was found that takes A's steps.",
                *(f"  {line}" for line in self.remedy),
            )
        verdicts = [
            f"{'the same' if are_same(run) else 'different'} steps {name}"
            for name, run in runs.items()
        ]
        yield f"Verdict: {', and '.join(verdicts)}"


def _paragraph(*lines: str) -> str:
    return "\n".join(map(printable, lines))


def _share(difference: float) -> str:
    return "the same" if difference < SAME else f"{100 * difference:.3g}%"
