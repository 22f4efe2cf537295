"""It does not advance the `global_step` that it is given, so schedules stand still.

Found by: iterations, changing_rate
"""

import tensorflow.compat.v1 as tf
from bert.optimization import AdamWeightDecayOptimizer

x, step = tf.Variable([0.0]), tf.train.create_global_step()
update = AdamWeightDecayOptimizer(0.1).minimize(x, step)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(update)
    count = session.run(step)
print("reproduced" if count != 1 else "mended", f"(it reads {count} after one step)")
