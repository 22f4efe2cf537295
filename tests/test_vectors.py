"""Ports in other languages: `optconform vectors` and `optconform verify`."""

import copy
import dataclasses
import functools
import hashlib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tracemalloc

import pytest

from optconform._cli import main
from optconform._vectors import trial_for, vectors
from optconform.port.registry import RULES
from optconform.reference.precision import FORMATS
from tests.commands import ROOT

JAVASCRIPT = ROOT / "examples/javascript/adam.js"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


@functools.lru_cache(maxsize=None)
def _answered(rule, dtype, variants):
    document = json.loads(vectors(RULES[rule], dtype, dict(variants), seed=0))
    for case in document["cases"]:
        for step in case["steps"]:
            step["output"] = step.pop("expected")
            del step["bound"]
    return document


def answered(rule="adam", dtype="float16", **variants):
    """Vectors with the expected weights as the port's outputs."""
    return copy.deepcopy(_answered(rule, dtype, tuple(variants.items())))


@pytest.fixture
def verify(tmp_path, capsys):
    def call(content, *options):
        content = json.dumps(content) if isinstance(content, dict) else content
        path = tmp_path / "outputs.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["verify", str(path), *options]), "".join(capsys.readouterr())

    return call


@needs_node
@pytest.mark.parametrize(
    ("edit", "code", "text"),
    [
        (("", ""), 0, "epsilon_style=paper, sparse=dense"),
        (("/ c2) + epsilon", "/ c2 + epsilon)"), 1, "epsilon is added under the square root"),
        (("] += g", "] = g"), 1, "only the last counts"),
    ],
)
def test_the_javascript_port(run, edit, code, text):
    vectors = run("optconform", "vectors", "--rule", "adam").stdout
    source = JAVASCRIPT.read_text().replace(*edit)
    outputs = subprocess.check_output(["node", "-e", source], input=vectors, text=True)
    result = run("optconform", "verify", "-", input=outputs)
    assert (result.returncode, result.text.count(text)) == (code, 1), result.text


@pytest.mark.parametrize(
    ("rule", "dtype"),
    [*itertools.product(RULES, ["bfloat16", "float16", "float32"]), ("adam", "float64")],
)
def test_the_expected_weights_conform(verify, rule, dtype):
    document = answered(rule, dtype)
    # A port goes on from the weights that it has stored, which a sign or a norm can tell.
    assert verify(with_free_runs(document, RULES[rule]))[0] == 0


def with_free_runs(document, rule, **changes):
    """Answer the cases that are not reset from weights that are rounded after each step."""
    for case in (case for case in document["cases"] if not case["reset"]):
        trial = trial_for(case["name"], rule, document["dtype"], 0)
        port, x = dataclasses.replace(trial.rule, **changes), trial.weights[0].start
        state = port.init(x)
        for step, (gradient,) in zip(case["steps"], trial.steps):
            x, state = port.step(x, gradient, state)
            x = FORMATS[document["dtype"]].round(x)
            step["output"] = x.ravel().tolist()
    return document


@pytest.mark.parametrize(
    ("rule", "fixed"),
    [("lars", {"trust_coefficient": 0.375}), ("ftrl", {"l2_shrinkage": 0.1875})],
)
def test_a_setting_that_acts_through_the_weights_is_tried_at_two_values(verify, rule, fixed):
    for changes, code in [({}, 0), (fixed, 1)]:
        document = with_free_runs(answered(rule, "float32"), RULES[rule], **changes)
        assert verify(document)[0] == code


def test_variants_are_identified_or_enforced(verify):
    document = answered("radam", threshold=4, sparse="lazy")
    unwrapped = " ".join(verify(document)[1].split())
    assert "threshold=4, warm_up=momentum, sparse=lazy" in unwrapped
    assert verify(document, "--variant=threshold=5")[0] == 1


def test_vectors_are_seeded_and_round_trip(tmp_path):
    texts = []
    for seed in (1, 1, 2):
        main(["vectors", "--rule=PowerSign", f"--seed={seed}", "-o", str(tmp_path / "v.json")])
        texts.append((tmp_path / "v.json").read_text())
    assert texts[0] == texts[1]
    assert json.loads(texts[0])["cases"] != json.loads(texts[2])["cases"]
    assert json.dumps(json.loads(texts[0])) == texts[0].replace("\n", "")


def test_neither_command_imports_a_framework(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(answered()))
    program = (
        "import sys; from optconform._cli import main;"
        "main(['vectors', '--rule=adam', '-o', 'v.json']); assert main(['verify', 'in.json']) == 0;"
        "assert not {'tensorflow', 'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda d: json.dumps(d).encode("utf-8-sig"),
        lambda d: json.dumps(d).encode("utf-16"),
        lambda d: json.dumps(d, indent=2, sort_keys=True).replace("\n", "\r\n"),
        lambda d: json.dumps(d).replace(".0,", ",").replace('"version": 1', '"version": 1.0'),
        lambda d: {**d, "cases": d["cases"][::-1], "note": "nan [[[ inf"},
    ],
)
def test_files_are_read_as_people_save_them(verify, save):
    assert verify(save(answered()))[0] == 0


@pytest.mark.parametrize(
    "spelling", ["NaN", "nan", "-nan", '"NaN"', "null", "-nan(ind)", "inf", "-Infinity", "1e999"]
)
def test_an_output_that_is_not_finite_is_a_failure(verify, spelling):
    document = answered()
    document["cases"][0]["steps"][2]["output"][1] = "HERE"
    code, text = verify(json.dumps(document).replace('"HERE"', spelling))
    assert (code, "step 3, weights[0, 1]" in text) == (1, True), text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(version=2), "at version: unknown version"),
        (lambda d: d.update(format="other"), "no vector file"),
        (lambda d: d.update(rule="evil.py:Rule"), "name that rule with --rule"),
        (lambda d: d["cases"].pop(), "the case 'repeated_indices' is missing"),
        (lambda d: d["cases"].append(d["cases"][0]), "there twice"),
        (lambda d: d["cases"][0]["steps"].pop(), "cases['dense'].steps: expected 20 entries"),
        (lambda d: d["cases"][0]["steps"][4].pop("output"), "steps[4]: 'output' is missing"),
        (lambda d: d["cases"][0]["steps"][4]["output"].pop(), "steps[4].output: expected 32"),
        (lambda d: d["cases"][0]["steps"][4].update(output=[True] * 32), "output[0]: expected a"),
        (lambda d: d["cases"][-1]["steps"][0].update(indices=[99]), "indices[0]: expected a whole"),
        (
            lambda d: d["cases"][0]["hyperparameters"].update(beta1=1),
            "beta1: this is not the input",
        ),
        (
            lambda d: d["cases"][0]["hyperparameters"].update(learning_rate=0),
            "learning_rate: this is not the input",
        ),
        (lambda d: d["cases"][0]["steps"][1].update(gradient=[0.5] * 32), "gradient: this is not"),
        (lambda d: d["cases"][1].update(start=[1] * 32), "start: this is not the input"),
        (lambda d: d["cases"][1].update(reset=True), "reset: this is not the input"),
        (lambda d: d["cases"][-1]["steps"][0]["indices"].sort(), "indices: this is not"),
        (lambda d: d["cases"][0].update(shape=[10**9, 4]), "shape[0]: expected a whole"),
    ],
)
def test_a_damaged_document_is_named_and_not_judged(verify, damage, message):
    document = answered()
    damage(document)
    code, text = verify(document)
    assert (code, message in text) == (2, True), text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: json.dumps(answered())[:5000], "the JSON is cut short"),
        (lambda: "", "is empty"),
        (lambda: b"\xff\xd8\xff\xe0", "not UTF-8"),
        (lambda: "[1]", "expected an object"),
        (lambda: '{"a": 1, "a": 2}', "twice"),
        (lambda: "[" * 10**6, "nests deeper"),
        (lambda: " " * (17 * 2**20), "larger than the limit"),
    ],
)
def test_a_file_that_is_no_document_is_refused(verify, content, message):
    code, text = verify(content())
    assert (code, message in text) == (2, True), text


def test_sparse_cases_can_be_declined(verify):
    document = answered()
    del document["cases"][-2:]
    code, text = verify(document, "--unsupported=sparse")
    assert (code, "2  declined: sparse" in text) == (0, True)


def printed(document, style, factor=1):
    for case in document["cases"]:
        for step in case["steps"]:
            step["output"] = [float(style % (factor * x)) for x in step["output"]]
    return document


@pytest.mark.parametrize(
    ("dtype", "style", "needed"),
    [("float32", "%g", 9), ("float32", "%f", 9), ("float64", "%.7g", 17)],
)
def test_too_few_digits_are_not_the_ports_fault(verify, dtype, style, needed):
    code, text = verify(printed(answered("adam", dtype), style))
    assert (code, f"too few digits; print {needed} " in text) == (2, True), text
    assert verify(printed(answered("adam", dtype), f"%.{needed}g"))[0] == 0
    assert verify(printed(answered("adam", dtype), style, factor=1.1))[0] == 1


def test_inputs_that_come_back_with_too_few_digits_are_called_that(verify):
    shortened = re.sub(
        r"\d\.\d{8,}(e-?\d+)?",
        lambda x: f"{float(x[0]):g}",
        json.dumps(answered("adam", "float32")),
    )
    assert "too few digits" in verify(shortened)[1]


def test_a_seed_too_long_for_a_float_is_read_exactly(verify):
    text = vectors(RULES["adam"], "float16", {}, seed=2**62 + 1)
    assert verify(text.replace('"expected"', '"output"'))[0] == 0


def test_the_inputs_of_version_1_never_change():
    """The digest is that of the first release's files."""
    inputs = [
        [
            case["hyperparameters"],
            case["start"],
            [(s["gradient"], s.get("indices")) for s in case["steps"]],
        ]
        for rule in ("adam", "amsgrad", "radam", "powersign", "adamirror", "adamw")
        for dtype in ("float16", "float32")
        for case in answered(rule, dtype)["cases"]
    ]
    assert hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16] == "868a5265d8e6204b"


def test_a_string_of_escapes_takes_little_memory(verify):
    content = '{"format": "' + "\\n" * 2**21 + '"}'
    tracemalloc.start()
    code, _ = verify(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (code, peak < 10 * len(content)) == (2, True), peak
