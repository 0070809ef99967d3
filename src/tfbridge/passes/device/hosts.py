"""Which host, such as `/job:worker/replica:0/task:1`, an op or a value is on."""

from tfbridge.dialects.tf.devices import DeviceName, parse_device

LOCAL_HOST = "/job:localhost/replica:0/task:0"


def host_name(device: str) -> str:
    """What a device leaves open is taken from the local host."""
    name = parse_device(device) or DeviceName()
    return str(DeviceName(name.job or "localhost", name.replica or 0, name.task or 0))
