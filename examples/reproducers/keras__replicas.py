"""Under MirroredStrategy, Keras 3.3 does not sum the gradients, so the replicas drift apart.

Found by: mirrored_strategy, mirrored_schedule
"""

import keras
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    x = keras.Variable([0.0])
    optimizer = keras.optimizers.Adam(0.1)
    optimizer.build([x])


def step():
    replica = int(tf.distribute.get_replica_context().replica_id_in_sync_group)
    optimizer.apply([tf.constant([[2.0], [-1.0]][replica])], [x])


strategy.run(step)
first, second = (round(float(copy[0]), 4) for copy in x.value.values)
print("reproduced" if first != second else "fixed", f"(the replicas hold {first} and {second})")
