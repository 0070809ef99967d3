import os
import signal

import pytest
from hypothesis import HealthCheck, settings

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test sees the user's compilation cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFBRIDGE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(params=["general", "compiled"])
def each_tier(request, monkeypatch):
    """The test runs once with its models in each tier."""
    monkeypatch.setenv("TFBRIDGE_TIER", request.param)
    return request.param


@pytest.fixture
def compiled_tier(monkeypatch):
    """For a test of what XLA is given, or does."""
    monkeypatch.setenv("TFBRIDGE_TIER", "compiled")
