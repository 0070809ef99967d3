import pytest

import tfbridge
from tfbridge.runtime import xla


@pytest.fixture
def load(tmp_path):
    """Opens a `Graph`, or the text of a module."""

    def opened(model, **options):
        if isinstance(model, str):
            (tmp_path / "model.mlir").write_text(model)
            return tfbridge.load(tmp_path / "model.mlir", **options).signatures["main"]
        return tfbridge.load(model.save(tmp_path / "model"), **options)

    return opened


@pytest.fixture
def compilations(monkeypatch):
    """The modules that XLA has been given."""
    modules, compile_module = [], xla.compile_module

    def recording(module, *arguments, **options):
        modules.append(module)
        return compile_module(module, *arguments, **options)

    monkeypatch.setattr(xla, "compile_module", recording)
    return modules
