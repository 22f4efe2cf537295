import gc

import pytest

from optconform.adapters.tf import modes
from tests import commands

# Two logical CPUs can be had only before any test has run an op.
modes.prepare()


def pytest_collection_finish():
    # The frameworks are millions of objects, which every full collection would walk again.
    gc.freeze()


@pytest.fixture
def run(tmp_path):
    """Runs `optconform` or `pytest` in an empty directory."""
    return lambda *arguments, **options: commands.run(arguments, tmp_path, **options)
