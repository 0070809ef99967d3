"""TensorBundle checkpoints: `PREFIX.index`, and the shards `PREFIX.data-00000-of-00001`."""

from tfbridge.formats.checkpoint.reader import Checkpoint
from tfbridge.formats.checkpoint.records import Record, record_of
from tfbridge.formats.checkpoint.writer import write_checkpoint

__all__ = ["Checkpoint", "Record", "record_of", "write_checkpoint"]
