"""Run the suite in its user's process, and leave that as it was."""

from __future__ import annotations

import contextlib
import logging
import random
import sys
import warnings
from typing import Any, Iterator

import numpy as np

from optconform.adapters import APIS, hosting
from optconform.ports.folders import leave_folders


@contextlib.contextmanager
def visiting() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(hosting.as_guest())
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(np.errstate(all="ignore"))
        # Frameworks log about the retracing and the odd inputs that the checks bring about.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(leave_folders)
        for framework in dict.fromkeys(api.framework for api in APIS):
            if framework.module in sys.modules:
                stack.enter_context(framework.borrowed())
        yield


def listed(targets: Any) -> list[Any]:
    return list(targets) if isinstance(targets, (list, tuple)) else [targets]
