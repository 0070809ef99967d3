import pytest
from support.mlir import parse

from tfbridge import Error
from tfbridge.dialects.tf.devices import DeviceName, device_type, module_devices, parse_device


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("/job:a/replica:0/task:2/device:TPU:1", DeviceName("a", 0, 2, "TPU", 1)),
        ("/job:*/device:TPU_SYSTEM", DeviceName(type="TPU_SYSTEM")),
        ("/task:1/gpu:*", DeviceName(task=1, type="GPU")),
        ("", DeviceName()),
    ],
)
def test_names_are_parsed_and_spelled(text, name):
    assert parse_device(text) == parse_device(str(name)) == name


@pytest.mark.parametrize("text", ["TPU_REPLICATED_CORE_0", "/job:", "/task:x", "/cpu:0/"])
def test_what_is_not_a_name(text):
    assert parse_device(text) is None
    assert device_type(text) is None


@pytest.mark.parametrize("listed", ['["/cpu:0"]', '{"/cpu:0" = {}}'])
def test_a_module_lists_its_devices(listed):
    module = parse(f"module attributes {{tf.devices = {listed}}} {{}}")
    assert module_devices(module) == [DeviceName(type="CPU", id=0)]


@pytest.mark.parametrize("listed", ["1", "[1]", '["cpu"]'])
def test_a_bad_list_is_refused(listed):
    with pytest.raises(Error, match="device name"):
        module_devices(parse(f"module attributes {{tf.devices = {listed}}} {{}}"))
