#!/bin/bash
# Tries each way of installing Kiln, or those that are named, and uses the result in a folder outside the
# checkout. It expects `make demo` to have run. The ways `git` and `conda` take what has been committed.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$(dirname "$here")")
scratch=$(mktemp --directory)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export KILN_CACHE=off PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH

# The heading names the CPU's level, which differs in an emulator.
expect_the_demos_picture() {
  "$@" | tail --lines=+3 > picture.txt
  "$root/build/bin/classify" "$root/build/spirals.kiln" | tail --lines=+3 | cmp - picture.txt
}

expect_it_to_serve() {
  coproc server { exec "$@" spirals.kiln --port 0; }
  read -r _ _ address <&"${server[0]}"
  curl --fail --noproxy '*' "$address/v2/models/spirals/ready" || { kill "$server_PID"; false; }
  kill "$server_PID"
  wait
}

# Builds the examples against the Kiln in a prefix, with CMake and with pkg-config.
expect_the_examples_to_build() {
  local -x PKG_CONFIG_PATH
  cp "$here"/consumer/CMakeLists.txt "$root"/examples/{classify.c,running_mean.cpp} .
  cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/$1"
  cmake --build build
  expect_the_demos_picture build/classify spirals.kiln

  PKG_CONFIG_PATH=$(dirname "$1"/lib*/pkgconfig/kiln.pc | sort --unique | head -1)
  cc classify.c $(pkg-config --cflags --libs kiln) -o classify
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir kiln) expect_the_demos_picture ./classify spirals.kiln
}

source "$here/from_source.sh"
source "$here/released.sh"

(( $# > 0 )) || set -- wheel minimal archive pip runtime git cmake loader llvm19 conda
for way in "$@"; do
  log=$root/build/install-$way.log
  mkdir "$scratch/$way"
  cp "$root/examples/spirals.onnx" "$scratch/$way"
  trap 'tail -n 30 "$log"; echo "$way: failed; see $log"' ERR
  (cd "$scratch/$way"; "try_$way") > "$log" 2>&1
  echo "$way: ok"
done
