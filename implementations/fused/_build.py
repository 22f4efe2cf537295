"""Compile the one-pass op on first use, and keep it for later processes."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

from optconform.lifeline import guarded

SOURCE = Path(__file__).with_name("_one_pass.cc")
_OLDEST_TENSORFLOW = (2, 15)
# These let the loops vectorise, and change no result as -ffast-math would. Without contraction, an
# element's step is the same on every CPU and at every place in a vector.
_FLAGS = [
    *("-O3", "-DNDEBUG", "-march=native", "-fopenmp-simd"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    *("-shared", "-fPIC", "-fvisibility-inlines-hidden", "-w"),
]


class Unavailable(RuntimeError):
    def __init__(self, need: str) -> None:
        super().__init__(f"native=True needs {need}")


@functools.lru_cache(maxsize=None)
def library() -> Any:
    path = built()
    try:
        return tf.load_op_library(str(path))
    except tf.errors.OpError as error:
        raise Unavailable(f"its op rebuilt: delete {path}, for {error.message}") from None


def built() -> Path:
    """The op's file, which is compiled unless the cache has all of it."""
    version = tuple(map(int, tf.__version__.split(".")[:2]))
    if version < _OLDEST_TENSORFLOW or sys.platform != "linux":
        raise Unavailable(
            f"TensorFlow {'.'.join(map(str, _OLDEST_TENSORFLOW))} or later on Linux, "
            f"and this is {tf.__version__} on {sys.platform}"
        )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "optconform"
    try:
        path = cache / f"one_pass-{tf.__version__}-{_fingerprint()}.so"
        if not _is_whole(path):
            _compile_once(_compiler(), path)
    except OSError as error:
        raise Unavailable(f"a cache to read and write; set XDG_CACHE_HOME ({error})") from None
    return path


def _is_whole(path: Path) -> bool:
    """Loading a library that was cut off kills the process, so each ends in its own digest."""
    content = path.read_bytes() if path.exists() else b""
    size = hashlib.sha256().digest_size
    return hashlib.sha256(content[:-size]).digest() == content[-size:]


def _fingerprint() -> str:
    """A home directory is often shared by machines whose CPUs differ."""
    first_cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    cpu = re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", first_cpu, re.MULTILINE)
    definitions = [flag for flag in tf.sysconfig.get_compile_flags() if not flag.startswith("-I")]
    build = tf.version.GIT_VERSION, tf.test.is_built_with_cuda(), definitions
    return hashlib.sha256(repr((SOURCE.read_bytes(), _FLAGS, build, cpu)).encode()).hexdigest()[:16]


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(command[0]):
        raise Unavailable(
            f"a C++17 compiler, and {command[0]} was not found: install g++, or name one in CXX"
        )
    return command


def _compile_once(compiler: list[str], path: Path) -> None:
    """Other processes wait for the first, and never see a file that is half written."""
    import fcntl  # Windows has none.

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(path):
            return
        print(f"optconform: compiling the native op once, into {path}", file=sys.stderr)
        partial = path.with_suffix(".partial")
        command = [*compiler, *_FLAGS, *tf.sysconfig.get_compile_flags(), str(SOURCE)]
        command += ["-o", str(partial), *tf.sysconfig.get_link_flags()]
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process, guarded(process.pid):
            messages = process.communicate()[0]
        if process.returncode:
            raise Unavailable(
                f"a C++17 compiler that can build against TensorFlow {tf.__version__}, "
                f"and this failed: {' '.join(command)}\n{messages[-3000:]}"
            )
        content = partial.read_bytes()
        partial.write_bytes(content + hashlib.sha256(content).digest())
        partial.replace(path)
