import pytest
from support import general

from tfbridge.microkernels import prebuilt
from tfbridge.microkernels.interface import INSTRUCTION_SETS


@pytest.fixture(params=general.WIDTHS)
def bits(request, monkeypatch, tmp_path):
    """Each width of vector of this architecture, with no model too small for the kernels.

    One that this processor lacks has its own tiles, compiled for narrower registers.
    """
    general.however_small(monkeypatch)
    if request.param > general.NATIVE:
        monkeypatch.setitem(INSTRUCTION_SETS, request.param, INSTRUCTION_SETS[general.NATIVE])
        monkeypatch.setattr(prebuilt, "FOLDER", tmp_path)
    return request.param
