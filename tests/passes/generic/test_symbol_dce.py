from support.mlir import transformed


def test_only_what_public_symbols_lead_to_stays():
    module = transformed(
        """
        func.func @main() {
          "tf.Op"() {f = [#tf_type.func<@used, {g = @indirect}>], h = @library::@wanted} : () -> ()
          return
        }
        func.func private @used()
        func.func private @indirect()
        func.func private @ping() { call @pong() : () -> () return }
        func.func private @pong() { call @ping() : () -> () return }
        module @library attributes {sym_visibility = "private"} {
          func.func nested @wanted() { call @inner() : () -> () return }
          func.func private @inner()
          func.func private @unwanted()
        }
        "other.op"() {sym_name = "opaque", sym_visibility = "private"} : () -> ()
        """,
        "symbol-dce",
    )
    names = [op.attributes["sym_name"] for op in module.walk() if "sym_name" in op.attributes]
    assert names == ["main", "used", "indirect", "library", "wanted", "inner", "opaque"]
