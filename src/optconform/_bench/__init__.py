"""Time an optimizer step beside stock Adam. This module has the variables that it is timed on."""

from __future__ import annotations

from typing import NamedTuple, Sequence


class Workload(NamedTuple):
    """The variables that one timed step updates."""

    shapes: Sequence[tuple[int, ...]]
    dtype: str = "float32"
    # If not 0, each gradient is sparse and names this many rows.
    rows: int = 0


def _resnet32() -> list[tuple[int, ...]]:
    """Return the shapes of 31 convolutions, each with a batch norm, and of a classifier."""
    widths = [3, 16, *[16] * 10, *[32] * 10, *[64] * 10]
    layers = [[(3, 3, a, b), (b,), (b,)] for a, b in zip(widths, widths[1:])]
    return [*(shape for layer in layers for shape in layer), (64, 10), (10,)]


def _transformer(width: int = 512) -> list[tuple[int, ...]]:
    """Return the shapes of an embedding, and of six transformer layers."""
    kernels = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layer = [shape for kernel in kernels for shape in (kernel, kernel[1:])] + [(width,)] * 4
    return [(8000, width), *layer * 6]


WORKLOADS = {
    "resnet32": Workload(_resnet32()),
    "transformer": Workload(_transformer()),
    "many": Workload([(64,)] * 1000),
    "float16": Workload(_resnet32(), "float16"),
    "sparse": Workload([(1_000_000, 32)], rows=1024),
}
