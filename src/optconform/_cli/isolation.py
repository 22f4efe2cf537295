"""Run a function that loads a port in a process of its own, with its chatter muted."""

from __future__ import annotations

import multiprocessing
import os
import traceback
import warnings
from typing import Any, Callable

from optconform.conformance.analysis.errors import TargetError


def isolated(function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise TargetError(f"the port hung, and was stopped after {timeout:g} s")
        answer, error = receiver.recv()
    except EOFError:
        raise TargetError("the port crashed: its process died") from None
    finally:
        process.kill()
        process.join()
    if error:
        raise TargetError(error)
    return answer


def _answer(sender: Any, function: Callable[..., Any], arguments: Any) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    warnings.simplefilter("ignore")
    try:
        sender.send((function(*arguments), None))
    except TargetError as error:
        sender.send((None, str(error)))
    except Exception:
        sender.send((None, traceback.format_exc()))
