"""Write the manual's tables that come from the code: python -m benchmarks.pages

Each stands between two comments, the first of which names it.
"""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Any, Mapping

from benchmarks import accelerator
from optconform.port.registry import RULES
from optconform.reference.fields import variants_of
from optconform.runner.declaration import Basis, Check, all_checks

DOCS = Path(__file__).resolve().parents[1] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_RUNS_FOR = {
    Basis.EXACT_LAW: "any optimizer",
    Basis.LAW: "any optimizer",
    Basis.STRONGEST: "any optimizer",
    Basis.FORMULA: "a rule or `--against`",
    Basis.RULE: "a rule",
    Basis.OTHER_PORT: "`--against`",
}


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def filled(page: Path, blocks: Mapping[str, str]) -> str:
    """The page's text with these blocks renewed. Each must have its place there."""
    text = page.read_text("utf-8")
    homeless = set(blocks) - {match[2] for match in _BLOCK.finditer(text)}
    if homeless:
        raise SystemExit(f"{page.name} lacks <!-- generated: {min(homeless)} --> and <!-- end -->")
    return _BLOCK.sub(
        lambda m: f"{m[1]}\n{blocks[m[2]]}\n\n{m[3]}" if m[2] in blocks else m[0], text
    )


def topic_of(check: Check) -> str:
    return "hazards" if check.hazard else check.function.__module__.rpartition(".test_")[2]


def checks() -> dict[str, str]:
    rows: dict[str, list[list[str]]] = {}
    for check in all_checks().values():
        row = [f"`{check.name}`", str(check.function.__doc__), _RUNS_FOR[check.basis]]
        rows.setdefault(topic_of(check), []).append(row)
    return {topic: table(["Check", "What must hold", "Runs for"], x) for topic, x in rows.items()}


def defaults() -> dict[str, str]:
    rows = [[f"`{rule.__name__}`", _fields_of(rule)] for _, rule in sorted(RULES.items())]
    return {"defaults": table(["Rule", "Fields, with their defaults"], rows)}


def _fields_of(rule: Any) -> str:
    fields = [x for x in dataclasses.fields(rule) if x.name not in variants_of(rule)]
    own = [field for field in fields if field.name != "lr_multiplier"]
    return ", ".join(f"`{field.name}` {_spelled(field.default)}" for field in own)


def _spelled(value: Any) -> str:
    return f"{value:g}".replace("e-0", "e-") if isinstance(value, float) else str(value)


def pages() -> dict[Path, str]:
    blocks = {DOCS / "checks.md": checks(), DOCS / "rules.md": defaults()}
    blocks[DOCS / "devices.md"] = {"devices": accelerator.table()}
    return {page: filled(page, own) for page, own in blocks.items()}


def main() -> None:
    for page, text in pages().items():
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
