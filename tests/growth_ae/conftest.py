from pathlib import Path

import pytest

import growth_ae


@pytest.fixture(scope="session")
def saved():
    return Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def discs(saved):
    return growth_ae.open_images(saved / "discs.npz")


@pytest.fixture(scope="session")
def small_model(saved):
    """Trained. Do not change it."""
    return growth_ae.load(saved / "tuned_v1.keras")
