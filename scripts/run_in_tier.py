"""Runs a suite's runner with every model in one tier, even where it turns host fallback off.

python scripts/run_in_tier.py general ../shared/ops/run.py --sample 300
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# The runners start processes of their own, so the change is made as each of them starts.
SITE = """
import tfbridge
load = tfbridge.load
tfbridge.load = lambda path, host_fallback=True, **options: load(path, tier={tier!r}, **options)
"""


def main() -> int:
    tier, *command = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(SITE.format(tier=tier))
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        return subprocess.call([sys.executable, *command], env=os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    sys.exit(main())
