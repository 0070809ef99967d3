"""The Python API: a loaded model, its signatures, its saved objects, and saving it again."""

from tfbridge.model.loading import Model, load
from tfbridge.model.signatures import Signature

__all__ = ["Model", "Signature", "load"]
