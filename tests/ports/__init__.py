"""Real TensorFlow optimizers, right and wrong, that the suite itself is tested on.

A port is a formula from `formulas` mixed into an API generation from `frames`. A faulty one then
overrides a few lines.
"""
