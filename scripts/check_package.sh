#!/usr/bin/env bash
# Installs tfbridge as a user would, outside the checkout, and runs the example with it: from a built wheel and
# from a git URL (the last commit), on the oldest Python and JAX that we support and on the newest.
# uv fetches a Python that is missing. OLDEST_PYTHON and NEWEST_PYTHON name a version or an interpreter.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
example=$root/examples/shapes
uv=${UV:-uv}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
export JAX_PLATFORMS=cpu TFBRIDGE_CACHE_MB=0 UV_NO_CONFIG=1

run_example() {
  venv/bin/tfbridge run "$example/model" --tier "$1" --input "image=$example/images.npy" -o outputs.npz
  venv/bin/python - "$example/expected.npy" "$(venv/bin/tfbridge --version)" <<'PYTHON'
import sys
from importlib import metadata, resources
import numpy as np

package = resources.files("tfbridge")
assert str(package).startswith(sys.prefix), package
assert sys.argv[2] == f"tfbridge {metadata.version('tfbridge')}", sys.argv[2]
for name in ("py.typed", "kernels/numpy/text/unicode_scripts.txt"):  # The example reads the rest.
    assert (package / name).is_file(), name
if sys.platform == "linux":
    from tfbridge.microkernels import prebuilt

    assert (prebuilt.FOLDER / prebuilt.file_name("layer", 256)).is_file()
(output,) = np.load("outputs.npz").values()
np.testing.assert_allclose(output, np.load(sys.argv[1]), atol=1e-5)
print(f"ok: {sys.argv[2]}, Python {sys.version.split()[0]}, jax {metadata.version('jax')}")
PYTHON
}

# uv sees only those of pyenv's versions that are active.
find_python() {
  local prefix
  if prefix=$(pyenv prefix "$1" 2>/dev/null); then echo "$prefix/bin/python"; else echo "$1"; fi
}

check() {
  local python=$1 jax=$2 source
  rm -rf venv
  "$uv" venv --quiet --python "$python" venv
  for source in dist/*.whl "git+file://$root"; do
    echo "installing $source"
    "$uv" pip install --quiet --python venv --reinstall-package tfbridge "$source" "$jax"
    run_example general
    run_example compiled
  done
}

"$uv" build --quiet --out-dir dist "$root"
check "${OLDEST_PYTHON:-$(find_python 3.11)}" jax==0.10.2
check "${NEWEST_PYTHON:-$(find_python 3.13)}" jax
