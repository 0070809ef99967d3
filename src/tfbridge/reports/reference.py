"""TensorFlow's answers, from a process of its own, and how far ours are from them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from tfbridge.compiler.importing import INLINING
from tfbridge.compiler.opening import open_source
from tfbridge.compiler.progress import announce
from tfbridge.compiler.tfg_source import TfgModel
from tfbridge.dialects import func
from tfbridge.errors import Error
from tfbridge.export.to_tensorflow import SavedModelExport, import_for_export
from tfbridge.formats import protos, tensors
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.sources import DEFAULT_SIGNATURE, Source, endpoints, with_index, without_index
from tfbridge.formats.stored_model import StoredModel, StoredSignature, TensorInfo
from tfbridge.ir import Array, Operation, TensorType
from tfbridge.model import Model, Signature
from tfbridge.reports.difference import Difference, difference
from tfbridge.reports.tolerances import computing_tolerance, tolerance_of

# The reference is the plain CPU kernel.
_ENVIRONMENT = {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "", "NO_GCE_CHECK": "true"}
_LINES_OF_COMPLAINT = 6
_NO_TENSORFLOW = 69  # The status with which the script says so.
_GIVEN = ("tf.Const", "tf.ReadVariableOp", "tf.Identity")


@dataclass(frozen=True)
class Reference:
    """TensorFlow in another process, to compare our answers with."""

    python: str
    tolerance: float | None = None
    """By default that of the least precise type in which the function computes."""

    def compare(
        self, model: Model, function: Signature, inputs: Mapping[str, Array]
    ) -> dict[str, Difference]:
        """By output. TensorFlow runs the model's own file, or else an export of it."""
        source, signature = model.source, function.stored
        with tempfile.TemporaryDirectory(prefix="tfbridge-") as folder:
            if not _is_in_file(source, signature):
                module = import_for_export(source, signature)
                source, signature = _exported(source, signature, module, folder)
            assert isinstance(source, StoredModel)
            theirs = self._run(source, signature, inputs, Path(folder))
        ours, allowed = function.flat(**inputs), self.tolerance
        inner = computing_tolerance(function.function.import_module()) if allowed is None else 0
        return {
            key: difference(
                array,
                theirs[without_index(key)],
                max(inner, tolerance_of(array.dtype)) if allowed is None else allowed,
            )
            for key, array in ours.items()
        }

    def first_difference(
        self, model: Model, function: Signature, inputs: Mapping[str, Array]
    ) -> str | None:
        """Both sides run a copy that has its calls inlined and returns what every node gives."""
        module = import_for_export(model.source, function.stored, INLINING)
        main = func.main_of(module)
        watched = [
            result
            for op in main.body
            for result in (() if op.name in _GIVEN else op.results)
            if isinstance(result.type, TensorType)
            and tensors.is_array_element(result.type.element)
            and result.use_count
        ]
        places = [f"'{v.op.name}' at {v.location.describe()}" for v in watched if v.op]
        main.body.terminator.set_operands(watched)
        func.refresh_type(main)
        outputs = {
            f"node{n}": TensorInfo("", v.type.with_shape(None)) for n, v in enumerate(watched)
        }
        if not outputs:
            return None
        with tempfile.TemporaryDirectory(prefix="tfbridge-") as folder:
            probes = replace(function.stored, outputs=outputs)
            source, _ = _exported(model.source, probes, module, folder)
            copy = Model(source, model.context.options)
            bare = {without_index(key): value for key, value in inputs.items()}
            found = self.compare(copy, copy.signatures[DEFAULT_SIGNATURE], bare)
        rows = zip(places, map(found.__getitem__, outputs), strict=True)
        return next((f"{place}: {each.summary}" for place, each in rows if not each.matches), None)

    def _run(
        self,
        source: StoredModel,
        signature: StoredSignature,
        inputs: Mapping[str, Array],
        folder: Path,
    ) -> dict[str, Array]:
        announce("running TensorFlow")
        feeds, fetches, targets = endpoints(signature)
        request = {
            "kind": source.kind,
            "path": str(source.path.absolute()),
            "tags": list(source.meta_graph.meta_info_def.tags),
            "initializers": source.initializers,
            "feeds": list(map(with_index, feeds)),
            "fetches": list(map(with_index, fetches)),
            "targets": targets,
        }
        (folder / "request.json").write_text(json.dumps(request))
        given = {without_index(key): value for key, value in inputs.items()}
        for number, key in enumerate(signature.inputs):
            proto = tensors.from_array(given[without_index(key)])
            (folder / f"input{number}").write_bytes(proto.SerializeToString())
        self._start(folder)
        keys = map(without_index, signature.outputs)
        return {key: _read(folder / f"output{number}") for number, key in enumerate(keys)}

    def _start(self, folder: Path) -> None:
        script = resources.files(__package__).joinpath("reference_script.txt").read_text()
        (path := folder / "reference.py").write_text(script)
        command, environment = [self.python, str(path), str(folder)], os.environ | _ENVIRONMENT
        try:
            done = subprocess.run(command, env=environment, capture_output=True, check=False)
        except OSError as error:
            raise Error(f"cannot start {self.python}: {error.strerror}") from None
        if done.returncode == _NO_TENSORFLOW:
            raise Error(f"{self.python} has no TensorFlow; name a Python that does with --python")
        if done.returncode:
            complaint = done.stderr.decode(errors="replace").strip()
            ending = "\n  ".join(complaint.splitlines()[-_LINES_OF_COMPLAINT:])
            raise Error(f"TensorFlow could not run the model on these inputs:\n  {ending}")


def _is_in_file(source: Source, signature: StoredSignature) -> bool:
    """The call of a saved function is not."""
    if isinstance(source, TfgModel) or not isinstance(source, StoredModel):
        return False
    named = (parse_edge(name)[0] for side in endpoints(signature) for name in side)
    return source.session.nodes.added.keys().isdisjoint(named)


def _exported(
    source: Source, signature: StoredSignature, module: Operation, folder: str
) -> tuple[Source, StoredSignature]:
    export, path = SavedModelExport(source), Path(folder, "model")
    export.add(DEFAULT_SIGNATURE, signature, module)
    export.write(path)
    copy = open_source(path)
    return copy, copy.signatures[DEFAULT_SIGNATURE]


def _read(path: Path) -> Array:
    if not path.is_file():
        raise Error("the other process gave no outputs; --python must name a Python")
    return tensors.to_array(protos.parse_binary("TensorProto", path.read_bytes(), str(path)))
