"""These tests compare us with TensorFlow, and are left out where it is not installed."""

import importlib.util
import os

# The reference is the plain CPU kernel.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

if importlib.util.find_spec("tensorflow") is None:
    collect_ignore_glob = ["*"]
