import pytest
from support import general


@pytest.fixture(params=general.WIDTHS)
def bits(request, monkeypatch):
    """Each width of vector that this processor runs, with no model too small for the kernels."""
    general.however_small(monkeypatch)
    return request.param
