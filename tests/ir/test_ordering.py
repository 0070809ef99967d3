from tfbridge.ir.ordering import topological_order


def test_a_key_waits_no_longer_than_it_must():
    assert topological_order({"a": "cc", "b": "", "c": "", "d": ""}) == ["b", "c", "a", "d"]


def test_what_depends_on_a_cycle_is_left_out():
    assert topological_order({"a": "b", "b": "a", "c": "b", "d": ""}) == ["d"]
