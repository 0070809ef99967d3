"""`make test-beam` names its file, so that it fails rather than skips if Beam is missing."""

import importlib.util

if importlib.util.find_spec("apache_beam") is None:
    collect_ignore_glob = ["*"]
