import io
import sys
from typing import NamedTuple

import pytest

from tfbridge import cli


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*arguments, stdin=""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return Outcome(cli.main([str(each) for each in arguments]), *capsys.readouterr())

    return run
