from support.mlir import assert_rejected, op_names, transformed

T, WORKER = "tensor<f32>", "/job:worker/replica:0/task:1"
REMOTE = f'{{device = "{WORKER}/device:CPU:0"}}'
BACK_AND_FORTH = f"""
func.func @main(%x: {T}) -> {T} {{
  %a = "tf.AddV2"(%x, %x) {REMOTE} : ({T}, {T}) -> {T}
  %b = "tf.Sin"(%a) : ({T}) -> {T}
  %c = "tf.Cos"(%b) {REMOTE} : ({T}) -> {T}
  return %c : {T}
}}"""


def test_each_value_crosses_once():
    module = transformed(BACK_AND_FORTH, "tf-cross-host-transfer")
    sends, receives = (list(module.walk(f"tf_device.{name}")) for name in ("send", "receive"))
    assert [op.attributes["key"] for op in sends] == ["key-0", "key-1", "key-2"]
    assert [op.attributes["key"] for op in receives] == ["key-0", "key-1", "key-2"]
    assert sends[0].attributes["dst_host"] == receives[1].attributes["src_host"] == WORKER


def test_remote_ops_become_a_function():
    main, remote = transformed(BACK_AND_FORTH, "tf-cross-host-transfer,cluster-tf-ops-by-host").body
    assert remote.attributes["host"] == WORKER
    assert {"tf.AddV2", "tf.Cos"} <= set(op_names(remote))
    assert {"tf.Sin", "tf_device.remote_run"} <= set(op_names(main))


def test_interleaved_hosts_need_transfers():
    assert_rejected(BACK_AND_FORTH, "run tf-cross-host-transfer first", "cluster-tf-ops-by-host")
