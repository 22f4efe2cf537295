"""The legacy Ftrl accepts the argument `lr`, as all legacy classes do, and then ignores it.

Found by: legacy_lr_alias
In: ftrl
"""

from tf_keras.optimizers import legacy

rates = [float(cls(lr=0.25).learning_rate) for cls in (legacy.Ftrl, legacy.Adagrad)]
print("reproduced" if rates[0] != rates[1] == 0.25 else "fixed", f"(Ftrl and Adagrad: {rates})")
