"""After a checkpoint is restored into a new NovoGrad, its first step raises.

Found by: checkpoint_resume
In: novograd
"""

import tempfile

import tensorflow as tf
from tensorflow_addons.optimizers import NovoGrad

x, saved, restored = tf.Variable([1.0]), NovoGrad(), NovoGrad()
saved.apply_gradients([(tf.ones(1), x)])
with tempfile.TemporaryDirectory() as folder:
    path = tf.train.Checkpoint(x=x, optimizer=saved).save(f"{folder}/state")
    tf.train.Checkpoint(x=x, optimizer=restored).restore(path)
    try:
        restored.apply_gradients([(tf.ones(1), x)])
        print("fixed")
    except ValueError as error:
        print("reproduced:", error)
