"""What to do to a correct optimizer, and where."""

import functools
import itertools
import operator
from dataclasses import dataclass
from typing import Callable

# The axis of the plan that each value lies on.
AXES = {
    "foreach": "mode",
    "eager": "mode",
    "graph": "mode",
    "float16": "dtype",
    "bfloat16": "dtype",
    "nesterov": "setting",
    "large": "weights",
    "second_group": "groups",
    "late": "time",
    "resumed": "event",
}
# A weight with more elements is "large".
LARGE = 4096
# A serial number in the state tells that it was loaded, where an API has no hook on loading.
SERIAL_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Flaw:
    """Where all of the `values` meet, call `action` and take only this `share` of the step."""

    values: tuple = ()
    share: float = 1.0
    action: Callable = lambda: None
    # So many native functions are called for nothing, for each weight in each step.
    busy_calls: int = 0
    # A step with a higher number is "late".
    late: int = 100

    def strikes(self, **facts):
        """Whether the values meet. A fact is a function that returns a bool, or a tensor of one."""
        for _ in range(self.busy_calls):
            len(facts)
        meet = functools.reduce(operator.and_, (facts[value]() for value in self.values), True)
        if meet is True:
            self.action()
        return meet


# Every oracle can see this one.
WRONG_ONCE_RESUMED = Flaw(("resumed",), 0.5)
