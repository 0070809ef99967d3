"""Running tfbridge in a process of its own."""

import subprocess
import sys

_COMMAND = "import sys; from tfbridge.cli import console_main; sys.exit(console_main())"


def start(*arguments, prelude="", script=_COMMAND):
    """The `tfbridge` command, or else `script`, after the Python code in `prelude`."""
    line = [sys.executable, "-c", f"{prelude}\n{script}", *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """Its status, output and messages. The timeout is only there to catch a hang."""
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return process.returncode, out, err


def capped(**limits):
    """A prelude that sets resource limits, such as `CPU=10`."""
    lines = [f"resource.setrlimit(resource.RLIMIT_{k}, ({v}, {v}))" for k, v in limits.items()]
    return "\n".join(["import resource", *lines])
