import pytest
from support.flow import only
from support.mlir import parse
from support.tpu import placement

from tfbridge import Error
from tfbridge.passes.tpu.topology import assign_devices, core_hosts, host_device

PLAIN = 'topology = "", device_assignment = [], num_cores_per_replica = 1'
TWO_HOSTS = [
    f"/job:w/task:{task}/device:{name}"
    for task in (1, 0)
    for name in ("TPU:1", "TPU:0", "TPU_SYSTEM:0")
]


def cluster(devices, attributes=PLAIN, replicated=False):
    op = f'"tf_device.cluster"() ({{ tf_device.return }}) {{{attributes}}} : () -> ()'
    if replicated:
        op = f"tf_device.replicate {{n = 2 : i32}} {{ {op} }}"
    listed = ", ".join(f'"{each}"' for each in devices)
    text = f"module attributes {{tf.devices = [{listed}]}} {{ func.func @f() {{ {op}\n return }} }}"
    return only(parse(text), "tf_device.cluster")


def test_without_a_topology_replicas_fill_the_hosts_in_order():
    assignment = assign_devices(cluster(TWO_HOSTS), replicas=4)
    assert assignment.compilation_device == "/job:w/task:0/device:CPU:0"
    assert [(tpu.task, tpu.id) for (tpu,) in assignment.tpus] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    with pytest.raises(Error, match="3 replicas for 4 TPUs"):
        assign_devices(cluster(TWO_HOSTS), replicas=3)
    with pytest.raises(Error, match="as many TPUs on every host"):
        assign_devices(cluster(TWO_HOSTS[1:]))


def test_the_host_of_a_cluster():
    assert host_device(cluster(TWO_HOSTS)) == "/job:w/task:0/device:CPU:0"
    assert host_device(cluster(["/job:a/cpu:0", "/job:chief/cpu:0"])) == "/job:chief/device:CPU:0"
    replicated = cluster([], placement(4, 2), replicated=True)
    assert core_hosts(replicated) == ["TPU_REPLICATED_HOST_0", "TPU_REPLICATED_HOST_1"]
    with pytest.raises(Error, match="lists no CPU:0"):
        host_device(cluster(["/gpu:0"]))
