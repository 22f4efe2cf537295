"""Identify each member of a library, in processes that any one of them is free to crash."""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Union

from optconform.analysis.errors import TargetError
from optconform.analysis.results import NO_RULE, LeftOut
from optconform.plugin.cores import sharing_environment
from optconform.ports.identification import Identification, identification_of
from optconform.ports.selection import Selection, name_of
from optconform.ports.targets import load_member, members_for
from optconform.report.progress import progress_bar
from optconform.report.text import printable

from .isolation import Isolated, workers

Member = Union[Identification, LeftOut]
# Beyond the timeout of a class, for a new process to import the library.
SECONDS_TO_IMPORT = 30


def survey(
    pattern: str, selection: Selection, timeout: float, in_full: bool = True
) -> list[Member]:
    """Progress goes to standard error. Unless `in_full`, only each member's rule is found."""
    os.environ.update(sharing_environment())
    idle: queue.SimpleQueue[Isolated] = queue.SimpleQueue()
    done = itertools.count(1)

    def look_at(target: str) -> Member:
        process = idle.get()
        try:
            process.call(members_for, pattern, selection, timeout=timeout + SECONDS_TO_IMPORT)
            member: Member = process.call(_member, target, selection, in_full, timeout=timeout)
        except TargetError as error:
            member = LeftOut.of(target, error)
        finally:
            idle.put(process)
        count = next(done)
        show(count / len(targets))
        if not sys.stderr.isatty():
            result = member.result if isinstance(member, LeftOut) else member.rule or NO_RULE
            sys.stderr.write(printable(f"[{count}/{len(targets)}] {member.name}: {result}") + "\n")
        return member

    with ThreadPoolExecutor(workers()) as threads, contextlib.ExitStack() as stack:
        show = stack.enter_context(progress_bar("Identifying"))
        show(0)
        processes = [stack.enter_context(contextlib.closing(Isolated())) for _ in range(workers())]
        for process in processes:
            idle.put(process)
        patience = timeout + SECONDS_TO_IMPORT
        targets, *_ = threads.map(
            lambda p: p.call(members_for, pattern, selection, timeout=patience), processes
        )
        return list(threads.map(look_at, targets))


def _member(target: str, selection: Selection, in_full: bool) -> Member:
    found = load_member(target, selection)
    if isinstance(found, LeftOut):
        return found
    return (
        identification_of(found[0])
        if in_full
        else Identification(name_of(target), found[0].rule_name)
    )
