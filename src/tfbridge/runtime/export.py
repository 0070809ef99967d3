"""Exporting a function as StableHLO that needs nothing of ours to run."""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from jax.extend.mlir.dialects import stablehlo

from tfbridge import files
from tfbridge.dialects import func
from tfbridge.errors import Error
from tfbridge.ir import Array, IntAttr, Operation, TensorType, i32
from tfbridge.legalize.hlo_builder import HloBuilder
from tfbridge.legalize.real_mlir import RealModule, real_context, run_real_passes, to_real
from tfbridge.runtime.compiler import main_of, specialize
from tfbridge.runtime.function import Function
from tfbridge.runtime.plans import Plan
from tfbridge.runtime.progress import announce
from tfbridge.runtime.weights import Preparation

NAME = "tfbridge.name"
"""On every argument and result of an exported `@main`."""

# Readers go back further, but JAX itself promises compatibility for this long.
_DEFAULT_AGE = stablehlo.StablehloCompatibilityRequirement.WEEK_12


@dataclass
class Export:
    module: Operation
    """`@main` takes the inputs, then `weights` in order; it gives the outputs, then new state."""
    weights: dict[str, Array]
    dropped_checks: Sequence[str]

    def as_text(self) -> bytes:
        with real_context():
            return str(self._real()).encode()

    def as_artifact(self, version: str | None) -> bytes:
        """Bytecode that any StableHLO from `version` on can read."""
        version = version or stablehlo.get_version_from_compatibility_requirement(_DEFAULT_AGE)
        with real_context(), contextlib.redirect_stderr(io.StringIO()):
            real = self._real()
            try:
                return bytes(stablehlo.serialize_portable_artifact(real, version))
            except ValueError:
                known = f"{stablehlo.get_minimum_version()} to {stablehlo.get_current_version()}"
                raise Error(
                    f"cannot write the program for StableHLO {version}; "
                    f"this jaxlib writes versions {known}, and an old one may lack an op"
                ) from None

    def _real(self) -> RealModule:
        real = to_real(self.module)
        run_real_passes(real, "func.func(chlo-legalize-to-stablehlo)")
        return real

    def write(self, program: bytes, path: Path, weights_path: Path) -> None:
        """Both files are complete before either takes its place."""
        with files.replacing(path) as draft, contextlib.ExitStack() as stack:
            draft.write_bytes(program)
            if self.weights:
                order = {"arguments": json.dumps(list(self.weights))}
                data = safetensors.numpy.save(self.weights, order)
                stack.enter_context(files.replacing(weights_path)).write_bytes(data)


def export(
    function: Function,
    inputs: Mapping[str, TensorType | Array],
    outputs: Sequence[str],
    *,
    embed_weights: bool,
    tune_for: str = "",
) -> Export:
    """An input that is given as an array is fixed at that value, and is no argument."""
    names, context = list(inputs), function.context
    for argument in function.interface.arguments:
        is_open = argument.kind == "input" and isinstance(
            inputs[names[int(argument.name)]], TensorType
        )
        if argument.is_static and is_open:
            name = names[int(argument.name)]
            raise Error(f"the input '{name}' decides a shape; fix it with --input {name}=FILE")
    bindings = function.bindings(list(inputs.values()))
    module, plan, constants = specialize(
        function.flattened,
        bindings,
        replace(context.options, checks=True),
        tune_for,
        with_status=False,
    )
    context.weights.add_constants(constants)
    announce("preparing weights")
    values = _resident_values(function, plan)
    main = main_of(module)
    weights = _arrange(
        main, plan, inputs, values, embed_weights, function.interface.updates, outputs
    )
    return Export(module, weights, [f"{where}: {message}" for where, message in plan.checks])


def _resident_values(function: Function, plan: Plan) -> dict[str, Array]:
    weights, preparation = function.context.weights, Preparation(plan.preparation)
    return {
        each.name: np.array(
            preparation.compute(each.name, weights)
            if each.kind == "derived"
            else weights.on_host(each.name),
            order="C",
        )
        for each in plan.arguments
        if each.kind != "input"
    }


def _arrange(
    main: Operation,
    plan: Plan,
    inputs: Mapping[str, TensorType | Array],
    values: Mapping[str, Array],
    embed_weights: bool,
    updates: Sequence[str],
    outputs: Sequence[str],
) -> dict[str, Array]:
    """Gives `main` its public signature, and returns the weights that remain arguments."""
    block, b = main.body, HloBuilder.at_start(main.body)
    used = dict(zip(plan.arguments, block.arguments, strict=True))
    by_position = {int(each.name): value for each, value in used.items() if each.kind == "input"}
    arguments, marks, weights = [], list[dict[str, object]](), dict[str, Array]()
    for position, (name, given) in enumerate(inputs.items()):
        if isinstance(given, TensorType):
            arguments.append(by_position.get(position) or block.add_argument(given))
            marks.append({NAME: name})
        elif fixed := by_position.get(position):
            fixed.replace_uses(b.constant(given, fixed.type))
    preparation = Preparation(plan.preparation)
    for each, parameter in used.items():
        if each.kind == "input":
            continue
        if embed_weights and each.kind != "state":
            parameter.replace_uses(b.constant(values[each.name], parameter.type))
            continue
        label = preparation.inputs(each.name)[0] if each.kind == "derived" else each.name
        # The number makes the order of the keys that of the arguments.
        key = f"{len(weights):05}/{label}"
        weights[key] = values[each.name]
        arguments.append(parameter)
        marks.append({NAME: key})
        number = len(outputs) + updates.index(each.name) if each.kind == "state" else None
        if number is not None and block.terminator.operands[number].type is parameter.type:
            marks[-1]["tf.aliasing_output"] = IntAttr(number, i32)
    block.set_arguments(arguments)
    func.refresh_type(main)
    func.set_argument_attributes(main, marks)
    func.set_result_attributes(main, [{NAME: name} for name in (*outputs, *updates)])
    return weights
