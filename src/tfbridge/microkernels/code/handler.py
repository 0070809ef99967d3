"""The code that XLA calls, through its foreign function interface. It shares out the units.

The caller and the threads of XLA's pool each take units until none is left. Nobody waits: whoever
finishes the last unit completes a future, and XLA goes on from there.
"""

from typing import Any

from tfbridge.microkernels.code.emitter import I32, I64, VOID, Emitter, Operand, Term
from tfbridge.microkernels.code.sharing import taking_units
from tfbridge.microkernels.interface import CACHE_LINE, EXTRA_BUFFERS, LAYER_BUFFERS, WORD, Schedule

# Byte offsets in the structures of xla/ffi/api/c_api.h, which only ever grow at their ends.
_FFI_VERSION = (0, 3)
_FRAME = {"extension": 8, "api": 16, "context": 24, "arguments": 72, "results": 112, "future": 168}
_API = {"destroy_error": 64, "schedule": 136, "count_threads": 144, "promise": 152, "fulfil": 160}
_EXTENSION_TYPE, _METADATA_TYPE, _EXTENSION_METADATA, _METADATA_VERSION = 8, 1, 24, 24
_BUFFER_DATA = 24

# One call's state. It is on the heap, since a thread may start only after the call has ended.
_JOB_FIELDS = (*LAYER_BUFFERS, "api", "future", "threads", "units", "least", "done", "owners")
_JOB = {name: number * WORD for number, name in enumerate(_JOB_FIELDS)}
# After the fields, each part of the work counts its taken units, on a cache line of its own.
_COUNTERS = len(_JOB) * WORD + CACHE_LINE


def emit_handler(module: Any, name: str) -> None:
    """Defines `name(call_frame)`. The kernel `layer` is linked in."""
    worker = Emitter(module, "take_units", parameters=1)
    _emit_worker(worker)
    code = Emitter(module, name, parameters=1, result=I64)
    (frame,) = code.parameters
    _answer_version_query(code, frame)
    buffers = _buffers(code, frame)
    units, least, most_threads = (
        code.load(buffers[0] + Schedule._fields.index(field) * WORD)
        for field in ("units", "least_units", "most_threads")
    )
    api, context = code.load(frame + _FRAME["api"]), code.load(frame + _FRAME["context"])
    threads = _pool_size(code, api, context).at_most(most_threads)
    job = code.variable(0)
    with code.when(threads > 1):
        job.set(code.call("calloc", I64, threads * CACHE_LINE + _COUNTERS, 1))
    with code.when(job.get().equals(0)):
        code.call("layer", VOID, _on_stack(code, *buffers, *[0] * len(EXTRA_BUFFERS)), 0, units, 0)
        code.emit("ret", I64(0))

    _, promise = _call_api(code, api, "promise", 0)
    future = code.load(promise)
    code.store(frame + _FRAME["future"], future)
    state: list[Operand] = [*buffers, api, future, threads, units, least, 0, threads]
    for number, value in enumerate(state):
        code.store(job.get() + number * WORD, value)
    with code.loop(1, threads):
        _call_api(code, api, "schedule", context, code.address_of_function(worker), job.get())
    code.call(worker.function.name, VOID, job.get())
    code.emit("ret", I64(0))


def _emit_worker(code: Emitter) -> None:
    """Its own part is chosen by its processor, whose cache holds that part of the layer before."""
    (job,) = code.parameters
    state = code.words(job, _JOB_FIELDS)
    processor = code.emit("zext", code.call("sched_getcpu", I32), I64)
    with taking_units(code, job + _COUNTERS, state, processor) as (first, count):
        code.call("layer", VOID, job, first, first + count, 0)
        with code.when((code.fetch_add(job + _JOB["done"], count) + count).equals(state.units)):
            _call_api(code, state.api, "fulfil", state.future)
    with code.when(code.fetch_add(job + _JOB["owners"], -1).equals(1)):
        code.call("free", VOID, job)
    code.emit("ret_void")


def _answer_version_query(code: Emitter, frame: Term) -> None:
    extension = code.load(frame + _FRAME["extension"])
    with (
        code.when(extension > 0),
        code.when(code.load(extension + _EXTENSION_TYPE, I32).equals(_METADATA_TYPE)),
    ):
        version = code.load(extension + _EXTENSION_METADATA) + _METADATA_VERSION
        major, minor = _FFI_VERSION
        code.store(version, major | minor << 32)
        code.emit("ret", I64(0))


def _buffers(code: Emitter, frame: Term) -> list[Term]:
    arguments, results = (code.load(frame + _FRAME[each]) for each in ("arguments", "results"))
    slots = [*(arguments + n * WORD for n in range(len(LAYER_BUFFERS) - 1)), results]
    return [code.load(code.load(slot) + _BUFFER_DATA) for slot in slots]


def _pool_size(code: Emitter, api: Term, context: Term) -> Term:
    """Where XLA runs a program with no pool, asking is an error, and the answer stays 1."""
    size = _on_stack(code, 1)
    error, _ = _call_api(code, api, "count_threads", context, size)
    with code.when(error > 0):
        _call_api(code, api, "destroy_error", error)
    return code.load(size)


def _call_api(code: Emitter, api: Term, function: str, *fields: Operand) -> tuple[Term, Term]:
    """Gives the error, and the address of the fields. They follow a size and an extension."""
    header = 2 * WORD
    arguments = _on_stack(code, header + len(fields) * WORD, 0, *fields)
    return code.call(code.load(api + _API[function]), I64, arguments), arguments + header


def _on_stack(code: Emitter, *words: Operand) -> Term:
    address = code.address_of(code.allocate(I64, len(words)))
    for number, word in enumerate(words):
        code.store(address + number * WORD, word)
    return address
