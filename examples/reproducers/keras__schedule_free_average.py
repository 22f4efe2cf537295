"""On TensorFlow, schedule-free AdamW's average is wrong from the second step on.

It keeps the old z as `momentum.value`, which on that backend is the variable and no copy.

Found by: dense_updates
In: schedulefreeadamw
"""

import keras

y, optimizer = keras.Variable([0.0]), keras.optimizers.ScheduleFreeAdamW(1.0, beta_1=0.5)
for _ in range(2):
    optimizer.apply([keras.ops.ones(1)], [y])
# z is -1 and then -2, so their average is -1.5, and y lies halfway between that and z.
got = float(y.numpy()[0])
print("reproduced" if abs(got + 1.75) > 0.01 else "fixed", f"({got:.3f}, and not -1.75)")
