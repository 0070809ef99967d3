import pytest

from tfbridge import ir
from tfbridge.formats.shardings import Kind, on_core, read_sharding, sharding_message


def test_the_short_and_the_listed_form_of_devices_are_one_sharding():
    short = read_sharding("{devices=[2,3]<=[3,2]T(1,0)}")
    assert short == read_sharding("{devices=[2,3]0,2,4,1,3,5}")
    assert short.is_split
    assert short.cuts == {0: 2, 1: 3}


@pytest.mark.parametrize(
    "text", ["{replicated}", "{maximal device=3}", "{devices=[2,2]<=[4] last_tile_dim_replicate}"]
)
def test_text_and_bytes_read_alike(text):
    serialized = ir.from_bytes(sharding_message(text).SerializeToString())
    assert read_sharding(serialized) == read_sharding(text) is not None


def test_copies_of_a_tile_cut_no_dimension():
    partial = read_sharding("{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}")
    assert (partial.tiles, partial.copies, partial.is_split) == ((2, 1), 2, True)
    assert read_sharding("{devices=[1,2]0,1 last_tile_dims={replicated}}").is_replicated


def test_one_core():
    sharding = read_sharding(on_core(5))
    assert (sharding.kind, sharding.devices) == (Kind.MAXIMAL, (5,))


@pytest.mark.parametrize(
    "bad",
    [1, "words", "\x08\x01", "{devices=[2,2]0,1}", "{devices=[2]<=[2]T(1)}", "{devices=[0]<=[0]}"],
)
def test_what_is_no_sharding(bad):
    assert read_sharding(bad) is None
