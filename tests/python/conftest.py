"""The package of the build folder, with a private daemon. Jobs run on the host unless they say."""

import os
import sys

import pytest
from python_driver import BUILD, Daemon

sys.path.insert(0, str(BUILD / "python"))
os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported


@pytest.fixture(scope="session", autouse=True)
def daemon():
    shared = Daemon()
    os.environ.update(shared.env)
    yield shared
    shared.stop()


@pytest.fixture
def own_daemon():
    """One that has done nothing yet."""
    fresh = Daemon("[devices]\nbackends =\n")
    yield fresh
    fresh.stop()


@pytest.fixture
def other_device():
    import gpuc

    return next(name for name in gpuc.devices() if name != "host")
