"""What can be read off an update's graph without running it."""

from __future__ import annotations

import collections
import functools
import re
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels

from .modes import cannot

_READS = re.compile(r"ReadVariableOp|ResourceGather")
_WRITES = re.compile(r"Assign\w*VariableOp|Resource(Scatter|Apply|SparseApply)\w+")
_REF_VARIABLES = {"Variable", "VariableV2"}
_REF_WRITES = re.compile(r"(Assign|Scatter|Apply|SparseApply)\w*")
_ALIASES = {"Identity", "RefIdentity"}
_IGNORES_VALUES = {"Shape", "Size", "Rank", "ZerosLike", "OnesLike"}
# These compute nothing, or are removed before kernels are chosen.
_PLUMBING = re.compile(
    r"Placeholder\w*|NoOp|Identity|_Arg|_Retval|VarHandleOp|(Stateless)?(If|While|Case)"
    r"|(Ref)?(Switch|Merge)|(Stateful)?PartitionedCall"
)


def ancestors(update: Any) -> set[Any]:
    """Return the op of an update, and all that must run before it."""
    op = getattr(update, "op", update)
    found, pending = {op}, [op]
    while pending:
        current = pending.pop()
        for earlier in [tensor.op for tensor in current.inputs] + list(current.control_inputs):
            if earlier not in found:
                found.add(earlier)
                pending.append(earlier)
    return found


def unordered_reads(update: Any) -> list[str]:
    """Return the variables with a read that is ordered neither before nor after a write."""
    ops = ancestors(update)
    used = {tensor.op for op in ops if op.type not in _IGNORES_VALUES for tensor in op.inputs}
    reads, writes = collections.defaultdict(set), collections.defaultdict(set)
    for op in ops:
        for tensor in op.inputs:
            variable = _source(tensor.op)
            if variable.type == "VarHandleOp":
                is_read = _READS.fullmatch(op.type) and op in used
                is_write = _WRITES.fullmatch(op.type)
            elif variable.type in _REF_VARIABLES and op.type not in {*_ALIASES, *_IGNORES_VALUES}:
                # Reading a ref variable copies nothing, so its value is taken when it is used.
                is_write = _REF_WRITES.fullmatch(op.type) if tensor.op is variable else None
                is_read = not is_write
            else:
                continue
            reads[variable].update([op] if is_read else [])
            writes[variable].update([op] if is_write else [])
    before = functools.lru_cache(maxsize=None)(ancestors)
    return sorted(
        variable.name
        for variable in writes
        if any(
            read not in before(write) and write not in before(read)
            for write in writes[variable]
            for read in reads[variable]
        )
    )


def _source(op: Any) -> Any:
    while op.type in _ALIASES:
        op = op.inputs[0].op
    return op


def ops_without_gpu_kernel(update: Any) -> list[str]:
    if not tf.test.is_built_with_cuda():
        raise cannot("this build registers no GPU kernels")
    nodes = [ancestor.node_def for ancestor in ancestors(update)]
    for function in update.graph.as_graph_def().library.function:
        nodes += function.node_def
    return sorted({_describe(node) for node in nodes if not _has_gpu_kernel(node)})


@functools.lru_cache(maxsize=None)
def _gpu_kernels(op_type: str) -> list[Any]:
    registered = kernels.get_registered_kernels_for_op(op_type).kernel
    return [kernel for kernel in registered if kernel.device_type in ("GPU", "DEFAULT")]


def _has_gpu_kernel(node: Any) -> bool:
    if node.op == "Const":
        # Text is safe only where it is pinned to the CPU.
        return bool(node.attr["dtype"].type != tf.string.as_datatype_enum or "CPU" in node.device)
    return bool(_PLUMBING.fullmatch(node.op)) or any(
        all(
            node.attr[constraint.name].type in constraint.allowed_values.list.type
            for constraint in kernel.constraint
            if constraint.name in node.attr and node.attr[constraint.name].type
        )
        for kernel in _gpu_kernels(node.op)
    )


def _describe(node: Any) -> str:
    types = sorted({tf.as_dtype(attr.type).name for attr in node.attr.values() if attr.type})
    return f"{node.op} ({', '.join(types)})"
