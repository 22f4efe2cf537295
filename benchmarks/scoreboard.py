"""Merge tox's reports into the scoreboard and its record: python -m benchmarks.scoreboard"""

from __future__ import annotations

import collections
import itertools
import json
from typing import Any, Iterator

from benchmarks import matrix
from benchmarks.pages import filled, table
from optconform.port.registry import RULES
from optconform.reference.fields import defaults_of_variants, variants_of
from optconform.reference.options import OPTIONS, with_options
from optconform.report import phrase

PAGE = matrix.ROOT / "docs" / "scoreboard.md"
RULES_PAGE = matrix.ROOT / "docs" / "rules.md"
FRAMEWORKS = {
    "torch": "PyTorch",
    "optax": "optax",
    "keras": "Keras 3",
    "tf-keras": "Keras 2",
    "tf-keras.legacy": "Keras 2 legacy",
    "v1": "TensorFlow v1",
}
FEW_BITS_ERRORS = ("error_equal", "error_spread")
FEW_BITS_HAZARDS = ("packed_long_steps", "stalling_moments")

# Environment, then the port's part of its report.
Results = dict[str, dict[str, Any]]


def title(environment: str, report: dict[str, Any]) -> str:
    if environment.startswith("tf"):
        return "TF " + report["environment"]["tensorflow"].rpartition(".")[0]
    return environment.replace("keras_", "Keras on ")


def row(port: dict[str, Any]) -> list[str]:
    verdict = port["verdict"].replace("does not conform", "**fault**")
    shown = matrix.reproducers(port).values()
    if shown and all(found and all(each.documented for each in found) for found in shown):
        verdict = "limit"
    rule = RULES[port["name"].partition("/")[2]]
    usual = defaults_of_variants(with_options(rule(), OPTIONS))
    variants = {name: x for name, x in port["variants"].items() if str(x) != str(usual[name])}
    return [
        port["name"],
        verdict,
        phrase("", variants),
        ", ".join(dict.fromkeys(matrix.hazards(port))),
    ]


def by_port(reports: dict[str, dict[str, Any]]) -> dict[str, Results]:
    ports: dict[str, Results] = collections.defaultdict(dict)
    for environment, report in reports.items():
        for port in report["ports"]:
            ports[port["name"]][title(environment, report)] = port
    return dict(sorted(ports.items()))


def faults(ports: dict[str, Results], documented: bool) -> Iterator[list[str]]:
    """A row for each reproducer, with the ports in which the suite found its fault."""
    found = collections.defaultdict(list)
    for name, results in ports.items():
        for where, port in results.items():
            for each in itertools.chain(*matrix.reproducers(port).values()):
                if bool(each.documented) == documented:
                    found[each.script].append([*name.split("/"), where])
    for script, names in sorted(found.items()):
        each = matrix.Reproducer.read(script)
        cells = (", ".join(sorted(set(part))) for part in zip(*names))
        yield [*cells, f"{link(each)} {each.documented}".strip()]


def broken_laws(ports: dict[str, Results]) -> Iterator[list[str]]:
    """A row for each kind of fault, with the classes in which the suite found it."""
    found = collections.defaultdict(dict)
    for name, results in ports.items():
        for port in results.values():
            for each in itertools.chain(*matrix.reproducers(port).values()):
                found[each.script][name] = each
    for _, classes in sorted(found.items()):
        libraries = itertools.groupby(classes, lambda name: name.partition(".")[0])
        listed = (f"{x}: {', '.join(n.partition('.')[2] for n in names)}" for x, names in libraries)
        yield [link(next(iter(classes.values()))), "; ".join(listed)]


def few_bits(ports: dict[str, Results]) -> Iterator[list[str]]:
    for name, results in ports.items():
        for port in results.values():
            figures, scripts = port.get("figures", {}), matrix.reproducers(port, "hazard")
            errors = [f"{figures[x]:,.1%}" if x in figures else "" for x in FEW_BITS_ERRORS]
            found = [x for x in port["findings"] if x["check"] in FEW_BITS_HAZARDS]
            said = [f"{x['detail'].capitalize()}." for x in found]
            said += [link(script) for x in found for script in scripts[x["check"]]]
            if figures or said:
                size = f"{figures['packed_from']:,}" if figures else ""
                yield [name, size, *errors, " ".join(said)]


def link(each: matrix.Reproducer) -> str:
    return f"[{each.what}](../{each.script.relative_to(matrix.ROOT).as_posix()})"


def render(reports: dict[str, dict[str, Any]]) -> str:
    return "\n\n".join(sections(reports, by_port(reports))) + "\n"


def differences(reports: dict[str, dict[str, Any]]) -> str:
    """For each rule, the variants on which the frameworks' own optimizers do not agree."""
    found: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for environment in ("tf222", "torch", "optax"):
        for port in reports[environment]["ports"]:
            framework, _, rule = port["name"].partition("/")
            if framework in FRAMEWORKS:
                found[rule][framework] = port["variants"]
    rows = []
    for rule, own in sorted(found.items()):
        for name, spec in variants_of(with_options(RULES[rule](), OPTIONS)).items():
            # A report leaves out a quiet variant's first choice.
            unnamed = spec.choices[0] if spec.is_quiet and hasattr(RULES[rule], name) else ""
            values = {framework: variants.get(name, unnamed) for framework, variants in own.items()}
            if len(set(values.values()) - {""}) > 1 and name != "step_count":
                cells = [str(values.get(framework, "")) for framework in FRAMEWORKS]
                rows.append([RULES[rule].__name__, f"`{name}`", *cells])
    return table(["Rule", "Variant", *FRAMEWORKS.values()], rows)


def sections(reports: dict[str, dict[str, Any]], every: dict[str, Results]) -> Iterator[str]:
    ports = {name: results for name, results in every.items() if "/" in name}
    yield "## Real faults"
    yield "Each links to a script that shows it without optconform."
    yield table(["Library", "Rules", "Seen in", "Fault"], list(faults(ports, documented=False)))

    yield "## Broken laws"
    yield "These classes break [a law](laws.md). Each row is one kind of fault."
    others = {name: results for name, results in every.items() if name not in ports}
    yield table(["Fault", "Classes"], list(broken_laws(others)))

    yield "## Few bits"
    yield (
        "The errors are [against the exact rule](few-bits.md#quantized-state), and decide "
        "no verdict."
    )
    headings = [
        "Optimizer",
        "Quantizes from",
        "Error, equal gradients",
        "Error, spread gradients",
        "Hazards",
    ]
    yield table(headings, list(few_bits(ports)))

    yield "## Documented limits"
    yield (
        "Their authors state these, so they are no faults of the library. The suite reads no docs, "
        "and fails such a port until `--unsupported` leaves those cases out."
    )
    yield table(["Library", "Rules", "Seen in", "Limit"], list(faults(ports, documented=True)))

    yield "## Verdicts"
    yield (
        "An optimizer with a `limit` fails only where its authors say that it will. Only the "
        "variants that differ from the reference's default are shown. A hazard is named after "
        "[its check](checks.md#hazards)."
    )
    for environment, report in reports.items():
        yield f"### {title(environment, report)}"
        own = sorted((x for x in report["ports"] if x["name"] in ports), key=lambda x: x["name"])
        yield table(["Optimizer", "Verdict", "Variants", "Hazards"], list(map(row, own)))

    yield "## Environments"
    rows = []
    for environment, report in reports.items():
        versions = ", ".join(f"{name} {number}" for name, number in report["environment"].items())
        counts = sum(
            (collections.Counter(p["counts"]) for p in report["ports"]), collections.Counter()
        )
        numbers = [f"{counts[outcome]:,}" for outcome in ("passed", "failed", "hazard", "skipped")]
        rows.append([f"`{environment}`", versions, *numbers])
    yield table(["tox -e", "Versions", "Passed", "Failed", "Hazards", "Skipped"], rows)


def main() -> None:
    recorded = json.loads(matrix.RECORD.read_text("utf-8"))
    reports = {}
    for environment in recorded:
        path = matrix.REPORTS / f"{environment}.json"
        if not path.exists():
            continue
        reports[environment] = json.loads(path.read_text("utf-8"))
        if not reports[environment]["complete"]:
            raise SystemExit(f"{environment} did not finish; run: tox -e {environment}")
    verdicts = {environment: matrix.results(report) for environment, report in reports.items()}
    matrix.RECORD.write_text(json.dumps({**recorded, **verdicts}, indent=2) + "\n", "utf-8")
    missing = ",".join(name for name in recorded if name not in reports)
    if missing:
        print(f"The pages are unchanged, for they need each report. Run: tox -e {missing}")
        return
    PAGE.write_text(filled(PAGE, {"scoreboard": render(reports).rstrip()}), "utf-8")
    RULES_PAGE.write_text(filled(RULES_PAGE, {"differences": differences(reports)}), "utf-8")


if __name__ == "__main__":
    main()
