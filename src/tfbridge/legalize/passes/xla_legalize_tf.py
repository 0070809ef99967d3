"""The passes that lower `tf` to StableHLO. `legalize/conversion.py` does their work."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.errors import Error
from tfbridge.ir import Operation, for_each, module_pass, run_pipeline
from tfbridge.legalize.conversion import Conversion
from tfbridge.legalize.passes.expand_broadcasts import expand_broadcasts
from tfbridge.passes.specialize.set_platform import set_platform

_PLATFORMS = {"XLA_CPU_JIT": "cpu", "XLA_GPU_JIT": "gpu", "XLA_TPU_JIT": "tpu"}


def _target(module: Operation, device_type: str) -> None:
    if device_type in _PLATFORMS:
        set_platform(module, platform=_PLATFORMS[device_type])
    elif device_type not in ("", "INVALID_DEVICE_TYPE"):
        raise Error(f"device-type is one of {', '.join(_PLATFORMS)}, not '{device_type}'")


@module_pass("xla-legalize-tf")
def xla_legalize_tf(
    module: Operation,
    *,
    allow_partial_conversion: bool = False,
    legalize_chlo: bool = True,
    use_tf2xla_fallback: bool = False,
    device_type: str = "",
    prefer_tf2xla: bool = False,
    keep_checks: bool = False,
    static_only: bool = False,
) -> None:
    """Lowers `tf` ops to StableHLO, all those that TensorFlow's pass does, and more if asked.

    `use-tf2xla-fallback` adds every other op that has a kernel. Open sizes give StableHLO's dynamic
    ops, and a `shape_assertion` for all that those take for granted. Stateful random ops draw from
    `stablehlo.rng`, whatever their seeds, unless `tfbridge-seed-random-ops` has run. `static-only`
    leaves all these, and infeed and outfeed, as XLA's CPU compiler needs.

    `prefer-tf2xla` tries kernels first, and is refused unless the fallback is on. `device-type`
    picks the platform of an XlaCallModule. Assertions and checks of values are dropped, unless
    `keep-checks` leaves them as `tfbridge.check` ops. The compiler's own assumptions always stay.
    """
    if prefer_tf2xla and not use_tf2xla_fallback:
        raise Error("prefer-tf2xla needs the fallback kernels; add use-tf2xla-fallback=true")
    if any(module.walk(*calls.FUNCTIONAL_CONTROL_FLOW)):
        run_pipeline(module, "tf-functional-control-flow-to-regions", verify_each=False)
    conversion = Conversion(
        fallback=use_tf2xla_fallback,
        prefer_fallback=prefer_tf2xla,
        keep_checks=keep_checks,
        static_only=static_only,
    )
    _target(module, device_type)
    for_each(func.functions(module), conversion.convert)
    if not allow_partial_conversion and (error := conversion.leftover_error(module)):
        raise error
    if legalize_chlo:
        for_each(func.functions(module), expand_broadcasts)
        if special := [op for op in module.walk() if op.spec.dialect == "chlo"]:
            from tfbridge.legalize.chlo_expansion import expand_chlo

            for_each(special, expand_chlo)


@module_pass("xla-legalize-tf-with-tf2xla")
def xla_legalize_tf_with_tf2xla(
    module: Operation, *, device_type: str = "", prefer_tf2xla: bool = False
) -> None:
    """Lowers the `tf` ops that have a fallback kernel, by that alone, and leaves the others.

    It has no native patterns, so kernels come first with or without `prefer-tf2xla`.
    """
    _target(module, device_type)
    for_each(func.functions(module), Conversion(native=False, fallback=True).convert)
