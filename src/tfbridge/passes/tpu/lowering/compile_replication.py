"""Replication of compile ops, for jobs with several hosts."""

from tfbridge.analysis.tpu.dataflow import ASSERT_COMPILED, COMPILE
from tfbridge.dialects.tf.devices import DeviceName, device_of, parse_device
from tfbridge.ir import Builder, Operation, module_pass
from tfbridge.passes.tpu.topology import host_of


@module_pass("tf-tpu-compile-replication")
def tpu_compile_replication(module: Operation) -> None:
    """Gives each host that uses a TPU program a compile op of its own, so that no program travels.

    It reads the `device` of ops, so it runs once launches have been dissolved.
    """
    for compile in module.walk(COMPILE):
        b, copies = Builder.after(compile), {_host(compile): compile}
        for program in compile.results[1:]:
            for user, number in program.uses:
                if (host := _host(user)) is None:
                    continue
                if host not in copies:
                    copies[host] = copy = b.clone(compile)
                    copy.attributes["device"] = host
                    b.create(ASSERT_COMPILED, copy.results[:1], attributes={"device": host})
                user.set_operand(number, copies[host].results[program.index])


def _host(op: Operation) -> str | None:
    """None if its device does not say which host it is on."""
    device = parse_device(device_of(op)) or DeviceName()
    return None if device.job is None and device.task is None else host_of(device)
