import zlib

import pytest
from support.programs import Program


@pytest.fixture
def p(tmp_path, request):
    """Each test has a seed of its own."""
    return Program(tmp_path, zlib.crc32(request.node.name.encode()))
