"""Adam's `get_config` leaves out `adaptive_epsilon`, so a loaded model takes other steps.

Found by: config_round_trip
In: adam, amsgrad
"""

import tf_keras

optimizer = tf_keras.optimizers.Adam(adaptive_epsilon=True)
rebuilt = type(optimizer).from_config(optimizer.get_config())
print("fixed" if rebuilt.adaptive_epsilon else "reproduced", f"(it is {rebuilt.adaptive_epsilon})")
