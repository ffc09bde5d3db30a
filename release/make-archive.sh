#!/bin/bash
# Writes an archive of the loader, kiln-run and kiln-server to dist/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
architecture=${1:?usage: $0 x86_64|aarch64}
build=$root/build-dist/$architecture
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

cmake -S "$root" -B "$build" -G Ninja --fresh --toolchain "$root/release/Toolchain.cmake" \
  -DKILN_ARCHITECTURE="$architecture" -DKILN_COMPILER=OFF -DCMAKE_INSTALL_LIBDIR=lib
cmake --build "$build" --target kiln_deployment --parallel "$(nproc)"

name=kiln-runtime-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")-linux-$architecture
cmake --install "$build" --component runtime --strip --prefix "$scratch/$name" > /dev/null
mkdir -p "$root/dist"
tar --create --gzip --owner=0 --group=0 --sort=name --file "$root/dist/$name.tar.gz" --directory "$scratch" "$name"
