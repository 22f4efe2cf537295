"""What `check` returns."""

from __future__ import annotations

import shutil
from dataclasses import replace
from typing import Any, Mapping, Sequence

from optconform.analysis import verdicts
from optconform.analysis.findings import Finding
from optconform.report import document, terminal


class Report:
    """The verdict on one optimizer or on several. It prints as `optconform check` does."""

    def __init__(self, report: verdicts.Verdicts, planned: Mapping[str, int]) -> None:
        """`planned` is the number of cases that each optimizer has in a whole run."""
        self._report, self._planned = report, planned

    @property
    def conforms(self) -> bool:
        """True if something was verified and nothing failed, as for exit code 0."""
        return self._report.verdict.exit_code == 0

    @property
    def verdict(self) -> str:
        return self._report.verdict.value

    @property
    def ports(self) -> Mapping[str, Report]:
        """A report on each optimizer, by a name such as "MyAdam/adam"."""
        return {port.port.name: self._on(port) for port in self._report.ports}

    def _on(self, port: verdicts.PortVerdict) -> Report:
        all_cases = self._planned[port.port.name]
        extent = replace(self._report.extent, all_cases=all_cases, left_out=None)
        return Report(replace(self._report, ports=[port], extent=extent), self._planned)

    @property
    def variants(self) -> Mapping[str, Any]:
        """By their names. For several optimizers, one such mapping for each name in `ports`."""
        found = {port.port.name: dict(port.variants) for port in self._report.ports}
        return found.popitem()[1] if len(found) == 1 else found

    @property
    def findings(self) -> Sequence[Finding]:
        """Each optimizer's faults come before its hazards."""
        return [finding for port in self._report.ports for finding in port.findings]

    @property
    def skipped(self) -> Mapping[str, int]:
        """How many cases were not run, by the reason."""
        return self._report.skipped

    def to_dict(self) -> dict[str, Any]:
        """What `optconform check --json` writes."""
        return document.render(self._report)

    def __bool__(self) -> bool:
        """`assert optconform.check(...)` must not pass for a faulty optimizer."""
        return self.conforms

    def text(self, verbose: bool = False) -> str:
        """What `optconform check` prints, and with `verbose` what `-v` adds."""
        width = shutil.get_terminal_size((130, 0)).columns
        return terminal.render(self._report, width, in_full=verbose)

    def __repr__(self) -> str:
        return self.text()
