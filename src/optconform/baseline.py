"""Compare a run with an earlier `--json` report, so that only what is new can fail it.

Faults are compared case by case, since one check can find many. A new fault may also lie in a case
that already fails. So the report keeps a signature of how each case failed, and that must match.
"""

from __future__ import annotations

import fnmatch
import itertools
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Container, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from optconform.reference.precision import FORMATS

from . import __version__
from .errors import FAULT, NOT_JUDGED, NOT_RUN, PortError, Skip, TargetError
from .numerics.sameness import LEAST_CHANGE, Mismatch, RunsDiffer
from .results import CaseResult, LeftOut, Outcome, PortSummary, Signature
from .verdicts import LOST, NEW, Change, PortVerdict, Verdict, Verdicts, findings_in

_JUDGED = {FAULT, *(x.value for x in Verdict if x is not Verdict.NOT_JUDGED)}
# Random projections keep the distance between two runs, whatever their size. This many are enough.
_PROJECTIONS = 6
# How an optimizer is found again, surest first. A list's members may get other names, a class may
# gain a rule, and a file may move.
_KEYS: list[Callable[[Any], object]] = [
    lambda x: (x.name, x.target),
    lambda x: (x.name.partition("/")[2], x.target),
    lambda x: x.name,
    lambda x: x.target,
]


def signature_of(ending: Exception | None) -> Signature | None:
    """Sum up how a case failed: in a few words, and in a few numbers for the steps that it took."""
    if ending is None or isinstance(ending, Skip):
        return None
    runs, words, allowed = getattr(ending, "runs", ()), re.sub(r"[-+.\d]+", "", str(ending)), 0.0
    if isinstance(ending, (Mismatch, RunsDiffer)):
        runs, words, allowed = [ending.recording], "", ending.allowed
    elif isinstance(ending, PortError):
        # A framework rewords its errors, and lines move. But one assertion is not another.
        frame = ending.traceback.rpartition("  File ")[2].splitlines()[1:2]
        is_assertion = ending.kind in ("AssertionError", "Failed")
        words = " ".join(
            [ending.doing, ending.kind, *(map(str.strip, frame) if is_assertion else ())]
        )
    weights = [(run, i, x) for run in runs for i, x in enumerate(run.trial.weights)]
    moves = np.concatenate([[0.0], *(run.moves(i) for run, i, _ in weights)], axis=None)
    moves = np.clip(np.nan_to_num(moves, posinf=0, neginf=0), -1e100, 1e100)
    signs = np.random.RandomState(0).randint(0, 2, (_PROJECTIONS, 1009)) * 2 - 1
    sums = [float(f"{np.sum(np.resize(row, moves.size) * moves):.6g}") for row in signs]
    rounding = max(LEAST_CHANGE, allowed, *(16 * FORMATS[x.dtype].unit for _, _, x in weights))
    return Signature(words, sums, float(f"{min(rounding, 0.5):.2g}"))


def are_alike(first: Signature | None, second: Signature | None) -> bool:
    """Whether two signatures can be those of one fault. A missing one fits any."""
    if not (first and second):
        return True
    gap, size = map(np.linalg.norm, (np.subtract(first.steps, second.steps), np.array(first.steps)))
    return first.words == second.words and bool(gap <= max(first.rounding, second.rounding) * size)


class Earlier(NamedTuple):
    """What the baseline says of one optimizer. Cases go by their `CaseResult.key`."""

    name: str
    target: str
    result: str = ""
    variants: Mapping[str, Any] = {}
    outcomes: Mapping[str, str] = {}
    signatures: Mapping[str, Signature] = {}
    # The headline, the cause and the cases of each finding.
    findings: Sequence[tuple[str, str | None, Sequence[str]]] = ()
    # Whether its cases had the same inputs, and so the same signatures.
    is_comparable: bool = False

    @classmethod
    def read(cls, port: Mapping[str, Any], is_comparable: bool) -> Earlier:
        keys = {x["id"]: " ".join([x["check"], *x["axes"]]) for x in port["cases"]}
        return cls(
            port["name"],
            port["target"],
            port["verdict"],
            dict(port["variants"]),
            {keys[x["id"]]: x["outcome"] for x in port["cases"]},
            {
                keys[x["id"]]: Signature(**x["signature"])
                for x in port["cases"]
                if is_comparable and x.get("signature")
            },
            [
                (x["headline"], x["cause"], [keys[name] for name in x["cases"]])
                for x in port["findings"]
            ],
            is_comparable,
        )

    def has(self, case: CaseResult, triggers: Container[str] = ()) -> bool:
        """Whether the baseline already has what went wrong in this case.

        `triggers` are those of the failures that it is known to have.
        """
        problem, alike = case.problem, {"failed", "known_failure", case.outcome.value}
        if problem is None:
            return False
        if self.outcomes.get(case.key) in alike:
            # Where the steps cannot be compared, a known mistake must still explain them.
            had_cause = any(why and keys[0] == case.key for _, why, keys in self.findings)
            is_explained = (
                self.is_comparable or problem.causes or problem.is_follower or not had_cause
            )
            return bool(is_explained) and are_alike(self.signatures.get(case.key), case.signature)
        if self.is_comparable and self.outcomes.get(case.key, "skipped") != "skipped":
            return False
        # It did not run then, or on other inputs. So it must follow from a fault that was there.
        return (
            (problem.trigger or problem.headline) in triggers
            or self.outcomes.get(problem.root) in alike
            or any(
                why in problem.causes or (headline == problem.headline and not self.is_comparable)
                for headline, why, keys in self.findings
                if self.outcomes[keys[0]] in alike
            )
        )


class Baseline:
    """An earlier report, read for a run on these `targets` with this `seed`."""

    def __init__(self, file: str | os.PathLike[str], targets: Sequence[Any], seed: int) -> None:
        self._file, self._targets = os.fspath(file), [x for x in targets if isinstance(x, str)]
        try:
            report = json.loads(Path(file).read_bytes())
            if (report["format"], report["version"]) != ("optconform.report", 1):
                raise TypeError(report["format"])
            self._is_comparable = (report.get("suite"), report["seed"]) == (__version__, seed)
            self._is_complete = report["complete"]
            self._versions = dict(report["environment"])
            self._ports = [Earlier.read(x, self._is_comparable) for x in report["ports"]]
            self._ports += [
                Earlier(x["name"], x["target"], x["result"]) for x in report.get("left_out", ())
            ]
        except OSError as error:
            raise TargetError(f"cannot read the baseline {file}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TargetError(
                f"the baseline {file} is no report from `optconform check --json` ({error!r:.80})"
            ) from error
        if not self._ports:
            raise TargetError(f"the baseline {file} is from a run that judged nothing")

    def paired(self, now: Sequence[PortSummary | LeftOut]) -> dict[str, Earlier]:
        """Return the baseline's entry for each optimizer, by name. A new one's is empty."""
        found, free = {}, list(self._ports)
        for key, each in itertools.product(_KEYS, now):
            matches = [x for x in free if key(x) == key(each)]
            if matches and each.name not in found:
                found[each.name] = free.pop(free.index(matches[0]))
        return {x.name: found.get(x.name, Earlier(x.name, x.target)) for x in now}

    def losses(self, ports: Sequence[PortSummary], left_out: Sequence[LeftOut]) -> list[Change]:
        """Return the changes that fail a run, and that are known before any case has run."""
        paired, found = self.paired([*ports, *left_out]), []
        for port in ports:
            earlier, rule = paired[port.name], paired[port.name].name.partition("/")[2]
            # A slip can make a class fit no rule, and then keep all of the laws.
            if earlier.result in _JUDGED and rule and rule != port.rule:
                found.append(
                    Change(
                        LOST,
                        port.name,
                        f"it followed the rule {rule}, and now follows {port.rule or 'none'}",
                    )
                )
            elif port.lacks_formula and earlier.result not in (NOT_JUDGED, Verdict.FAILS.value):
                found.append(Change(LOST, port.name, "no formula judges it; pass --rule"))
        for each in (x for x in left_out if x.result not in (NOT_RUN, paired[x.name].result)):
            if each.result in (FAULT, NOT_JUDGED) or paired[each.name].result in _JUDGED:
                found.append(Change(NEW if each.result == FAULT else LOST, each.name, each.reason))
        return found + [
            Change(LOST, x.name, "the pattern no longer finds it")
            for x in self._ports
            if x.result in _JUDGED
            and x not in paired.values()
            and any(fnmatch.fnmatchcase(x.target, y) for y in self._targets if y != x.target)
        ]

    def applied_to(self, report: Verdicts) -> Verdicts:
        """Return the report with what has changed, which then decides its exit code."""
        ports, faults = [x.port for x in report.ports], []
        paired, changes = (
            self.paired([*ports, *report.left_out]),
            self.losses(ports, report.left_out),
        )
        levels = [Outcome.FAILED, Outcome.ERROR, *([Outcome.HAZARD] if report.strict else [])]
        for port in report.ports:
            earlier = paired[port.port.name]
            old = (x.problem for x in port.cases if earlier.has(x))
            triggers = {x.trigger or x.headline for x in old if x}
            new = findings_in(
                [x for x in port.cases if x.outcome in levels and not earlier.has(x, triggers)]
            )
            faults += new
            for each in new:
                has_failed = each.lead.key in earlier.signatures
                again = " (it failed in another way before)" if has_failed else ""
                changes.append(
                    Change(LOST if each.level == "error" else NEW, each.port, each.headline + again)
                )
            changes += (
                Change(kind, port.port.name, text) for kind, text in _changes(earlier, port)
            )
        for name, version in report.environment.items():
            if self._versions.get(name, version) != version:
                changes.append(
                    Change("version", name, f"{version}, and was {self._versions[name]}")
                )
        if not self._is_comparable:
            note = (
                "it is from another seed or version of optconform, so a second fault in a case "
                "that already failed may not show. Write it anew with --json."
            )
            changes.append(Change("note", self._file, note))
        if faults and not self._is_complete:
            changes.append(
                Change("note", self._file, "it lacks some cases, whose faults count as new")
            )
        return replace(report, changes=changes, new_faults=faults)


def _changes(earlier: Earlier, port: PortVerdict) -> Iterator[tuple[str, str]]:
    """Yield what has changed for one optimizer, apart from its new faults."""
    if port.missing and (
        earlier.result in _JUDGED or (port.affects_exit_code and not earlier.result)
    ):
        yield LOST, port.missing
    outcomes = {x.key: x.outcome for x in port.cases}
    for headline, _, keys in earlier.findings:
        now = {outcomes.get(key) for key in keys} - {None, Outcome.SKIPPED}
        if (
            earlier.outcomes[keys[0]] == "failed"
            and now
            and now <= {Outcome.PASSED, Outcome.HAZARD}
        ):
            yield "fault gone", headline
    for name, value in port.variants.items():
        if earlier.variants.get(name, value) != value:
            yield "variant", f"{name}={value}, and was {earlier.variants[name]}"
    skipped = [
        x for x in port.cases if x.skip and earlier.outcomes.get(x.key, "skipped") != "skipped"
    ]
    if skipped:
        yield (
            "now skipped",
            f"{len(skipped)} of its cases, such as {skipped[0].name}: {skipped[0].reason}",
        )
