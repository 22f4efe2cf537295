"""Files of format version 1 still open. Never regenerate them: add new ones beside them.

Each optimizer was saved after six steps on the loss x², from x = 1.
"""

import gzip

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
