import pytest
from support.host import host_context, run_host_op, strings

from tfbridge import Error


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/inside").write_bytes(b"words")
    (tmp_path / "outside").write_bytes(b"private")
    (tmp_path / "model/link").symlink_to(tmp_path / "outside")
    return tmp_path / "model"


def read(folder, name):
    return run_host_op("ReadFile", strings(name), context=host_context(folder)).item()


def test_reads_inside_the_folder(folder):
    assert read(folder, "inside") == read(folder, str(folder / "inside")) == b"words"


@pytest.mark.parametrize("name", ["../outside", "link", "{parent}/outside"])
def test_no_name_leads_outside(folder, name):
    with pytest.raises(Error, match="outside the model's folder"):
        read(folder, name.format(parent=folder.parent))
