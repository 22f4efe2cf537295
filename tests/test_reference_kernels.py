"""The reference against TensorFlow's raw training kernels, in float64."""

import numpy as np
import pytest
import tensorflow as tf

from optconform import reference

SETTINGS = {"learning_rate": 0.3, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.1}


def adam_scalars(t):
    scalars = {"lr": 0.3, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.1}
    return {**scalars, "beta1_power": 0.8**t, "beta2_power": 0.9**t}


def powersign_scalars(t):
    return {"lr": 0.1, "beta": 0.9, "logbase": np.log(3), "sign_decay": max(21 - t, 0) / 20}


@pytest.mark.parametrize(
    ("rule", "kernel", "slots", "scalars"),
    [
        (reference.Adam(epsilon_style="hat", **SETTINGS), "Adam", ["m", "v"], adam_scalars),
        (
            reference.AMSGrad(epsilon_style="hat", **SETTINGS),
            "AdamWithAmsgrad",
            ["m", "v", "vhat"],
            adam_scalars,
        ),
        (
            reference.PowerSign(base=3.0, sign_decay=reference.LinearDecay(20)),
            "PowerSign",
            ["m"],
            powersign_scalars,
        ),
    ],
)
def test_agrees_with_the_kernel(rule, kernel, slots, scalars):
    gradients = np.random.RandomState(0).normal(size=(30, 9)) * np.geomspace(1, 0.01, 30)[:, None]
    x = np.zeros(9)
    state = rule.init(x)
    variables = {name: tf.Variable(x) for name in ["var", *slots]}
    for t, g in enumerate(gradients, 1):
        getattr(tf.raw_ops, "ResourceApply" + kernel)(
            grad=g,
            **{name: variable.handle for name, variable in variables.items()},
            **{name: np.float64(value) for name, value in scalars(t).items()},
        )
        x, state = rule.step(x, g, state)
        assert variables["var"].numpy() == pytest.approx(x, abs=1e-13)
