"""Files of format version 1 still open. Never regenerate them: add new ones beside them.

Each optimizer was saved after six steps on the loss x², from x = 1.
"""

import gzip
import json

import jsonschema
import keras
import numpy as np
import pytest
import tensorflow as tf

import optconform.implementations.fused.keras  # noqa: F401
from optconform import reference
from optconform._cli import main
from optconform.implementations.fused import v1
from tests.commands import ROOT

STORED = ROOT / "tests" / "stored"
HAT = {"epsilon_style": "hat"}


def after_seven_steps(rule):
    x, state = 1.0, rule.init(1.0)
    for _ in range(7):
        x, state = rule.step(x, 2 * x, state)
    return pytest.approx(x, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("radam", reference.RAdam(learning_rate=0.05, beta2=0.875, epsilon=1e-7, **HAT)),
        (
            "powersign",
            reference.PowerSign(learning_rate=0.01, sign_decay=reference.CosineDecay(16)),
        ),
    ],
)
def test_a_keras_file_resumes(name, rule):
    model = keras.models.load_model(STORED / f"{name}.keras")
    model.train_on_batch(np.ones((1, 1)), np.zeros(1))
    assert model.get_weights()[0].item() == after_seven_steps(rule)


def test_a_v1_checkpoint_resumes():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.Variable(0.0, name="x")
        update = v1.AMSGrad(0.1).minimize(x * x)
        tf.compat.v1.train.Saver().restore(session, str(STORED / "amsgrad"))
        session.run(update)
        assert session.run(x) == after_seven_steps(reference.AMSGrad(learning_rate=0.1, **HAT))


def test_a_vector_file_verifies(tmp_path):
    (tmp_path / "adam.json").write_bytes(gzip.decompress((STORED / "adam.json.gz").read_bytes()))
    assert main(["verify", str(tmp_path / "adam.json")]) == 0


def test_a_config_and_a_checkpoint_resume():
    config = json.loads((STORED / "adamirror.config.json").read_text())
    x, optimizer = keras.Variable(0.0), keras.optimizers.deserialize(config)
    optimizer.build([x])
    tf.train.Checkpoint(x=x, optimizer=optimizer).read(str(STORED / "adamirror")).assert_consumed()
    optimizer.apply([2 * x], [x])
    rule = reference.Adamirror(learning_rate=0.05, beta2=0.875, epsilon=1e-7, **HAT)
    assert float(x) == after_seven_steps(rule)


def fields(document, place=""):
    """The path to each value, with all entries of a list alike."""
    if isinstance(document, dict):
        return {f for key, value in document.items() for f in fields(value, f"{place}.{key}")}
    if isinstance(document, list):
        return {f for value in document for f in fields(value, f"{place}[]")}
    return {place}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("bench.json", ["bench", "v1", "--rule=adam", "--workload=resnet32", "--rounds=2"]),
        (
            "report.json",
            [
                *("check", "keras", "--rule=adam", "-n0", "-k"),
                "(repeated_indices or float16_range or multipliers) and eager",
            ],
        ),
    ],
)
@pytest.mark.slow
def test_a_program_that_reads_a_stored_file_reads_todays(run, tmp_path, name, command):
    run("optconform", *command, f"--json={name}")
    stored, today = (json.loads((folder / name).read_text()) for folder in (STORED, tmp_path))
    assert today["version"] == stored["version"]
    assert fields(stored) <= fields(today)


def test_a_stored_report_fits_the_schema():
    schema = json.loads((ROOT / "src/optconform/report/report.schema.json").read_text("utf-8"))
    jsonschema.validate(json.loads((STORED / "report.json").read_text()), schema)
