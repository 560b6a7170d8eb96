"""NumPy models whose faults are known exactly, so that the verdict can be tested without training."""

import pytest

from experiments.studies import planted_faults


@pytest.fixture(scope="session")
def stand_in():
    return planted_faults.stand_in
