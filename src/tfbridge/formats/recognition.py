"""Files that people mistake for something that we read, and what to do about each."""

from pathlib import Path

from tfbridge.errors import Unsupported

_EXPORT = "load it in Keras and call model.export(FOLDER), which writes a SavedModel"
_ORIGINAL = "give the SavedModel or GraphDef that it was converted from"
_KERAS = f"a Keras model; {_EXPORT}"
_HDF5 = f"a Keras HDF5 file; {_EXPORT}"
_LITE = f"a TensorFlow Lite model; {_ORIGINAL}"
_ONNX = f"an ONNX model; {_ORIGINAL}"

_BY_SUFFIX = {
    ".keras": _KERAS,
    ".h5": _HDF5,
    ".hdf5": _HDF5,
    ".tflite": _LITE,
    ".onnx": _ONNX,
    ".cpb": "a chunked SavedModel; save it again without experimental_image_format, "
    "with large tensors held in variables",
    ".safetensors": "a file of weights with no graph; give a SavedModel or GraphDef",
}
# The offset of the bytes that give it away, those bytes, and what it is.
_BY_CONTENTS = [
    (0, b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (0, b"\x89HDF\r\n", _HDF5),
    (4, b"TFL3", _LITE),
    (0, b"<!DOCTYPE html", "a web page, as a failed download leaves; download the model again"),
]


def refuse_foreign(path: Path, head: bytes) -> None:
    """Raises if the name or the first bytes show a kind of file that we do not read."""
    found = [what for at, magic, what in _BY_CONTENTS if head.startswith(magic, at)]
    if what := (found[0] if found else _BY_SUFFIX.get(path.suffix.lower())):
        raise Unsupported(f"{path} is {what}")


def refuse_foreign_folder(folder: Path, shown_as: Path) -> None:
    if (folder / "config.json").is_file() and (folder / "model.weights.h5").is_file():
        raise Unsupported(f"{shown_as} is {_KERAS}")
