"""It does not advance the `global_step` that it is given.

Found by: iterations, changing_rate
Documented: A comment in its `create_optimizer` says so, and that function advances the step itself.
"""

import tensorflow.compat.v1 as tf
from bert.optimization import AdamWeightDecayOptimizer

x, step = tf.Variable([0.0]), tf.train.create_global_step()
update = AdamWeightDecayOptimizer(0.1).minimize(x, step)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(update)
    count = session.run(step)
print("reproduced" if count != 1 else "fixed", f"(it reads {count} after one step)")
