"""The libraries that add ops to TensorFlow's, so that an error can say where an op comes from."""

from fnmatch import fnmatchcase

from tfbridge.dialects.tf.op_defs import op_def, text_op_names

_TEXT = "TensorFlow Text"
_PATTERNS = {
    _TEXT: "TFText>* TFSentencepiece*",
    "TensorFlow Addons": "Addons>*",
    "TensorFlow Decision Forests": "SimpleML*",
    "TensorFlow I/O": "IO>* Io[A-Z]*",
    "TensorFlow Recommenders Addons": "TFRA>* Tfra[A-Z]*",
    "TensorFlow Quantum": "Tfq[A-Z]*",
    "TensorFlow Compression": "EntropyDecode* EntropyEncode* CreateRange??coder PmfToQuantizedCdf",
    "TensorFlow Serving": "TfServing*",
    "ScaNN": "Scann>*",
    "Horovod": "Horovod*",
    "tf-sentencepiece": "SentencepieceEncode* SentencepieceDecode SentencepieceGetPiece*",
}


def library_of(op_type: str) -> str | None:
    """None for TensorFlow's own ops, and where we do not know."""
    if (name := op_type.removeprefix("tf.")) in text_op_names():
        return _TEXT
    for library, patterns in _PATTERNS.items():
        if any(fnmatchcase(name, each) for each in patterns.split()) and not op_def(name):
            return library
    return None
