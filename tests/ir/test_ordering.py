from tfbridge.ir.ordering import connected_components, post_order, reachable, topological_order


def test_a_key_waits_no_longer_than_it_must():
    assert topological_order({"a": "cc", "b": "", "c": "", "d": ""}) == ["b", "c", "a", "d"]


def test_what_depends_on_a_cycle_is_left_out():
    assert topological_order({"a": "b", "b": "a", "c": "b", "d": ""}) == ["d"]


_EDGES = {"a": "bc", "b": "d", "c": "da", "d": "", "e": "d"}


def test_what_is_reachable_comes_nearest_first_and_once():
    assert reachable("aa", _EDGES.get) == list("abcd")


def test_post_order_ends_with_the_start_despite_a_cycle():
    assert post_order("ae", _EDGES.get) == list("dbcae")


def test_a_link_joins_components_in_both_directions():
    assert connected_components("abcd", [("c", "a"), ("d", "c")]) == [list("acd"), ["b"]]
