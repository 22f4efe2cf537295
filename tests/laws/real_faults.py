"""The faults that stock optimizers really have. Laws 1 and 2 allow these, and no other failure."""

import re
from typing import NamedTuple


class RealFault(NamedTuple):
    # The script in examples/reproducers that shows it without optconform.
    script: str
    # A regular expression for all of "framework.Optimizer".
    optimizers: str
    # One for a part of the name of each case that it may fail.
    cases: str

    def explains(self, framework, optimizer, case):
        is_its = re.fullmatch(self.optimizers, f"{framework}.{optimizer}")
        return bool(is_its and re.search(self.cases, case))


_SQUARING = "keras.(Adadelta|Adafactor|Adagrad|Adam|Adamax|AdamW|Lamb|Nadam|RMSprop)"
_STRIDED = "(transposed|sliced|channels_last|another_layout).*fused"
_NOT_FLOAT32 = "float16|float64|mixed_dtypes"

REAL_FAULTS = [
    RealFault("torch__fused_layout", "torch.(Adagrad|Adam|AdamW|SGD)", _STRIDED),
    RealFault("torch__fused_sgd_16_bits", "torch.SGD", "float16-fused"),
    RealFault(
        "torch__fused_sgd_late_gradient",
        "torch.SGD",
        "(variable_lists|left_alone|event_pairs|partial_).*fused",
    ),
    RealFault("torch__fused_sgd_overflow", "torch.SGD", "-overflow-.*fused"),
    RealFault(
        "torch__sgd_sparse_momentum", "torch.SGD", "sparse.*-float16|(mixed_|_and_).*-sparse-"
    ),
    RealFault("torch__muon_bfloat16", "torch.Muon", "nesterov_False.*bfloat16"),
    RealFault("optax__uphill_without_a_rate", "optax.adadelta", "^downhill"),
    RealFault("optax__rprop_late", "optax.rprop", ""),
    RealFault("optax__adan_change", "optax.adan", ""),
    RealFault("keras__schedule_free_average", "keras.ScheduleFreeAdamW", ""),
    RealFault("keras__repeated_rows", _SQUARING, "-repeats-"),
    RealFault(
        "keras__repeated_rows_of_a_vector", "keras.(Ftrl|Muon|ScheduleFreeAdamW)", "-repeats-"
    ),
    RealFault(
        "keras__adafactor_float16", "keras.Adafactor", "(float16|mixed_).*-(function|session)"
    ),
    RealFault("keras__adafactor_no_rows", "keras.Adafactor", "^extreme_gradients.*-sparse-"),
    RealFault("keras__first_dtype", "keras.Nadam", "^mixed_dtypes"),
    RealFault("keras__muon_dtypes", "keras.Muon", "float64|^mixed_dtypes"),
    RealFault(
        "keras__muon_float16_norm",
        "keras.Muon",
        "(^sizes_in|^vector_blocks|^large_matrix|-large).*-float16",
    ),
    RealFault("v1__adagrad_da_float16", "v1.AdagradDAOptimizer", "float16|mixed_dtypes"),
    RealFault("v1__proximal_dtypes", "v1.Proximal.*", _NOT_FLOAT32),
    RealFault("v1__proximal_dtypes", "v1.ProximalAdagradOptimizer", "-learning_rate_0-"),
]
