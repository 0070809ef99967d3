from support.mlir import assert_rejected, transformed

FLAG, T = "xla-legalize-tf-communication", "tensor<i1>"
SEND = f'"tf.XlaSendToHost"(%x) {{key = "k"}} : ({T}) -> ()'


def test_token_goes_round_a_loop_and_through_a_call():
    module = transformed(
        f"""
        func.func @main(%a: {T}) {{
          %r = "stablehlo.while"(%a) ({{ ^bb0(%x: {T}): stablehlo.return %x : {T} }},
            {{ ^bb0(%x: {T}):
              %y = func.call @f(%x) : ({T}) -> {T}
              stablehlo.return %y : {T} }}) : ({T}) -> {T}
          return
        }}
        func.func @f(%x: {T}) -> {T} {{
          %y = "tf._XlaHostComputeMlir"(%x) {{send_key = "s", recv_key = "r"}} : ({T}) -> {T}
          return %y : {T}
        }}""",
        FLAG,
    )
    (loop,), (call,) = module.walk("stablehlo.while"), module.walk("func.call")
    assert loop.operands[1].op.name == "stablehlo.create_token"
    assert loop.regions[1].entry.terminator.operands[1] is call.results[1]
    assert len(module.body.symbol("f").body.arguments) == 1
    body = module.body.symbol(call.attributes["callee"].name).body
    send, receive, end = body
    assert list(send.operands) == body.arguments
    assert receive.operands[0] is send.result
    assert tuple(end.operands) == receive.results
    keys = (op.attributes["mhlo.frontend_attributes"] for op in (send, receive))
    assert [each["_xla_host_transfer_rendezvous"] for each in keys] == ["s_dtoh_0", "r_htod_0"]


def test_transfer_in_another_kind_of_region_is_refused():
    text = f"""func.func @main(%x: {T}) {{
      "tf_device.cluster"() ({{ {SEND} tf_device.return }}) : () -> ()
      return
    }}"""
    assert_rejected(text, "cannot do inside a tf_device.cluster", FLAG)
