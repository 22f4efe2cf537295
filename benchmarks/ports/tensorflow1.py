"""Optimizers with weight decay from the time of TensorFlow 1."""

from bert.optimization import AdamWeightDecayOptimizer
from tensorflow.contrib import opt

from optconform import Implementation, reference

PORTS = [
    Implementation.from_class(opt.AdamWOptimizer, reference.AdamW, name="contrib.AdamW"),
    Implementation.from_class(
        AdamWeightDecayOptimizer,
        reference.AdamW,
        name="bert",
        variants={"debiasing": "none"},
        unsupported=dict.fromkeys(["eager", "function", "xla"], "BERT's optimizer is for graphs"),
    ),
]
