import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_numpy():
    """Overflow and NaN are among the things tested."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
