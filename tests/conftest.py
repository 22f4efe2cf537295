import gc

import pytest

from optconform.adapters.tf import modes
from tests import commands

# Two logical CPUs can be had only before any test has run an op.
modes.prepare()


def pytest_collection_modifyitems(config, items):
    """Leave out the slow tests, unless `-m` chooses among them or one is named."""
    if config.option.markexpr or any("::" in argument for argument in config.args):
        return
    is_slow = {x: bool({"slow", "exhaustive"} & {m.name for m in x.iter_markers()}) for x in items}
    config.hook.pytest_deselected(items=list(filter(is_slow.get, items)))
    items[:] = [item for item in items if not is_slow[item]]


def pytest_collection_finish():
    # The frameworks are millions of objects, which every full collection would walk again.
    gc.freeze()


@pytest.fixture
def run(tmp_path):
    """Runs `optconform` or `pytest` in an empty directory."""
    return lambda *arguments, **options: commands.run(arguments, tmp_path, **options)
