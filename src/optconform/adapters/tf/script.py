"""The TensorFlow part of a stand-alone script."""

from __future__ import annotations

import tensorflow as tf

from ..base import Setup
from ..capabilities import Capability, Role

_GRADIENT = """\
def gradient(g, x):
    if isinstance(g, tuple):
        rows = tf.constant(g[1], tf.{dtype})
        return tf.IndexedSlices(rows, tf.constant(g[0], tf.{index}), tf.shape(x))
    return None if g is None else tf.constant(g, tf.{dtype})


"""
_EAGER = """\
def train(steps):
    variables = [tf.Variable(x, dtype=tf.{dtype}) for x in steps[0][0]]
    optimizer = {optimizer}{build}
    {decorator}def apply(gradients):
        optimizer.apply_gradients(list(zip(gradients, variables)))

    for weights, gradients in steps:
        for variable, x in zip(variables, weights):
            variable.assign(tf.constant(x, tf.{dtype}))
        apply(list(map(gradient, gradients, variables)))
    return [variable.numpy() for variable in variables]
"""
_SESSION = """\
def train(steps):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        variables = [v1.Variable(x, dtype=tf.{dtype}, use_resource={resource}) for x in steps[0][0]]
        optimizer = {optimizer}
        pairs = [list(zip(map(gradient, step[1], variables), variables)) for step in steps]
        updates = [optimizer.apply_gradients(step) for step in pairs]
        session.run(v1.global_variables_initializer())
        for (weights, _), update in zip(steps, updates):
            session.run([v.assign(tf.constant(x, tf.{dtype})) for v, x in zip(variables, weights)])
            session.run(update)
        return session.run(variables)
"""


def train(optimizer: str, dtype: str, setup: Setup, builds_first: bool) -> str:
    roles = setup.mode.roles
    # An optimizer that builds first runs in a session only as a function.
    in_session = Role.DEFERRED in roles and not builds_first
    decorator = "@tf.function(jit_compile=True)" if Role.XLA in roles else "@tf.function"
    switch = "tf.enable_eager_execution()\n\n\n" * (tf.__version__[:2] == "1." and not in_session)
    return (switch + _GRADIENT + (_SESSION if in_session else _EAGER)).format(
        optimizer=optimizer,
        dtype=dtype,
        index=setup.index,
        resource=Capability.REF_VARIABLES not in setup.mode.needs,
        build="\n    optimizer.build(variables)\n" if builds_first else "\n",
        decorator="" if Role.UNTRACED in roles else f"{decorator}\n    ",
    )


RUN = {
    "start": """\
def __init__(self, make, weights, dtype, variable, builds, traced, through_config=False):
    self.make, self.dtype, self.builds, self.traced = make, dtype, builds, traced
    self.variables = [variable(self.tensor(x), dtype=dtype) for x in weights]
    self.through_config = through_config
    self.renew()

def tensor(self, x):
    return tf.cast(np.asarray(x, float), self.dtype)

def renew(self):
    self.optimizer = optimizer = self.make()
    if self.through_config:
        self.optimizer = optimizer = type(optimizer).from_config(optimizer.get_config())
    if self.builds:
        optimizer.build(self.variables)

    def apply(gradients):
        optimizer.apply_gradients(list(zip(gradients, self.variables)))

    self.apply = tf.function(apply) if self.traced else apply

def read(self):
    return [x.numpy().astype(float) for x in self.variables]
""",
    "step": """\
def step(self, seed, gradients):
    def native(g, x):
        if isinstance(g, tuple):
            return tf.IndexedSlices(self.tensor(g[1]), tf.constant(g[0], "int32"), tf.shape(x))
        return None if g is None else self.tensor(g)

    self.apply(list(map(native, gradients, self.variables)))
""",
    "save": """\
def save(self):
    checkpoint = tf.train.Checkpoint(optimizer=self.optimizer, weights=self.variables)
    folder = tempfile.TemporaryDirectory()
    return checkpoint.write(folder.name + "/checkpoint"), folder
""",
    "restore": """\
def restore(self, weights, file):
    if not self.builds:
        self.step(0, gradients(0))
    checkpoint = tf.train.Checkpoint(optimizer=self.optimizer, weights=self.variables)
    checkpoint.restore(file[0]).expect_partial()
""",
    "change": """\
def change(self, group, settings):
    for name, value in settings.items():
        setattr(self.optimizer, name, value)
""",
}
