#!/usr/bin/env bash
# Runs tests in Debian's Python for 64-bit Arm, under qemu-user. Arguments go to pytest.
# It needs Debian, uv, and the packages qemu-user and debian-archive-keyring.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/build/arm

if [ ! -e "$root/ready" ]; then
  # Its own lists and status, so that this machine's packages stay as they are.
  mkdir -p "$root"/apt/{lists,archives}/partial
  apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$root/apt"
    -o Dir::State::status=/dev/null -o "Dir::Cache=$root/apt" -o APT::Sandbox::User="$(id -un)")
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  version=$(readlink "$root/usr/bin/python3" | tr -d a-z)
  # Two libraries of hashes would have to be compiled. Only some string ops need them.
  ${UV:-uv} pip install --quiet --target "$root/site" --python-version "$version" \
    --python-platform aarch64-manylinux_2_34 --only-binary :all: \
    --excludes <(printf '%s\n' pyfarmhash siphashc) \
    --requirements pyproject.toml hypothesis psutil pytest
  # Tests start other Pythons through sys.executable, which Linux could not run by itself.
  printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L "%s" -0 "$0" "%s" "$@"\n' \
    "$root" "$root/usr/bin/python3" >"$root/usr/bin/python"
  chmod +x "$root/usr/bin/python"
  touch "$root/ready"
fi
PYTHONPATH=$PWD/src:$root/site exec "$root/usr/bin/python" -m pytest "$@"
