"""The four laws of the suite, as generated tests on whole runs. docs/testing.md states them.

`in_torch`, `in_optax`, `in_keras`, `in_v1` and `in_arrays` each hold one framework's part:

- `STOCK`, its own optimizers by name
- `Momentum`, a correct SGD with momentum, and `flawed`, which gives it a `Flaw`
- `Faulty`, one such optimizer that a command line can name
- `VALUES`, the conditions on which such a flaw can depend there
"""
