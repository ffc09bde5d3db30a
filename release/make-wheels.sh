#!/bin/bash
# Writes the wheels of kiln-runtime and kiln-compiler to dist/: one of each for Python 3.11, and one with the
# stable ABI for every later Python.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
export KILN_SEPARATE_RUNTIME=1

# All are built in one folder, so each compiles only what the earlier ones did not.
for version in 3.11 3.12; do
  python=$root/build-dist/tools/python$version/bin
  for project in "$root" "$root/python/kiln-runtime"; do
    "$python/python" -m pip wheel --no-deps --no-build-isolation --verbose --disable-pip-version-check --wheel-dir "$scratch" \
      -Cbuild-dir="$root/build-dist/x86_64" -Ccmake.toolchain-file="$root/release/Toolchain.cmake" \
      -Ccmake.define.KILN_ARCHITECTURE=x86_64 "$project"
  done
done

# This adds no library. It checks that none is needed, and gives the wheels their tag.
PATH=$python:$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "$root/dist" "$scratch"/*.whl
