"""The native op beside PyTorch's fused Adam, in one run: python benchmarks/peers.py"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

import numpy as np
import torch

from optconform._bench import WORKLOADS, Workload

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from optconform._bench.measure import interleaved
from optconform._bench.steps import Step, stock_adam
from optconform.implementations.fused import keras, v1

ROUNDS = 100
LABELS = ["resnet32", "transformer"]


def torch_step(workload: Workload, **options: bool) -> Callable[[], Any]:
    weights = [torch.empty(shape).uniform_(0.5, 1) for shape in workload.shapes]
    for weight in weights:
        weight.grad = torch.empty_like(weight).uniform_(0.5, 1)
    return torch.optim.Adam(weights, fused=True, **options).step


def native_step(cls: Any) -> Callable[[Workload], Step]:
    return functools.partial(Step, functools.partial(cls, native=True))


PEERS = {
    "Adam, native, v1": native_step(v1.Adam),
    "Adam, native, Keras": native_step(keras.Adam),
    "Adam, PyTorch fused": torch_step,
    "AMSGrad, native, v1": native_step(v1.AMSGrad),
    "AMSGrad, native, Keras": native_step(keras.AMSGrad),
    "AMSGrad, PyTorch fused": functools.partial(torch_step, amsgrad=True),
}


def cells(workload: Workload) -> list[str]:
    steps = [Step(stock_adam, workload), *(make(workload) for make in PEERS.values())]
    times = interleaved(steps, ROUNDS)
    quartiles = np.percentile(times[:, 1:] / times[:, :1], [50, 25, 75], axis=0)
    return ["{:.2f} ({:.2f} to {:.2f})".format(*column) for column in quartiles.T]


def main() -> None:
    print(f"A step's time over stock Adam's: median (quartiles). PyTorch {torch.__version__}.\n")
    print(f"| | {' | '.join(LABELS)} |\n|---|---|---|")
    for row in zip(PEERS, *(cells(WORKLOADS[label]) for label in LABELS)):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
