#!/bin/bash
# Tries each way of installing Kiln, or those that are named, and uses the result in a folder outside the
# checkout. It expects `make demo` to have run. The way `git` takes what has been committed.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
export KILN_CACHE=off PIP_DISABLE_PIP_VERSION_CHECK=1

# The flags of the dev preset, and build folders as deep as its own, so that ccache has most objects already.
settings=("CMAKE_CXX_FLAGS_RELEASE=-O2 -D_GLIBCXX_ASSERTIONS" CMAKE_COMPILE_WARNING_AS_ERROR=ON)
pip_settings=("${settings[@]/#/--config-settings=cmake.define.}")
# Python would otherwise change the locale and name another compiler, and ccache hashes both.
export PYTHONCOERCECLOCALE=0 CC=${CC:-cc} CXX=${CXX:-c++}

expect_the_demos_picture() {
  "$@" > picture.txt
  "$root/build/bin/classify" "$root/build/spirals.kiln" | cmp - picture.txt
}

expect_it_to_serve() {
  coproc server { exec "$@" spirals.kiln --port 0; }
  read -r _ _ address <&"${server[0]}"
  curl --fail --noproxy '*' "$address/v2/models/spirals/ready" || { kill "$server_PID"; false; }
  kill "$server_PID"
}

install_with_pip() {
  python3 -m venv venv
  venv/bin/pip install "${pip_settings[@]}" "$1"
  venv/bin/kiln compile spirals.onnx -o spirals.kiln
  venv/bin/python "$root/tests/install/use_package.py"
  expect_it_to_serve venv/bin/kiln-server
}

install_with_cmake() {
  cmake -S "$root" -B "$root/build-install-$way" -G Ninja "${settings[@]/#/-D}" "$@"
  cmake --build "$root/build-install-$way" --parallel "$(nproc)"
  cmake --install "$root/build-install-$way" --prefix "$PWD/prefix"
}

build_the_examples() {
  cp "$root"/tests/install/consumer/CMakeLists.txt "$root"/examples/{classify.c,running_mean.cpp} .
  cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/prefix"
  cmake --build build
  expect_the_demos_picture build/classify spirals.kiln
  expect_the_demos_picture build/classify_static spirals.kiln

  export PKG_CONFIG_PATH=$(dirname prefix/lib*/pkgconfig/kiln.pc)
  cc classify.c $(pkg-config --cflags --libs kiln) -o classify
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir kiln) expect_the_demos_picture ./classify spirals.kiln
}

try_pip() { install_with_pip "$root"; }

try_wheel() {
  python3 -m pip wheel --no-deps "${pip_settings[@]}" "$root"
  install_with_pip ./kiln_compiler-*.whl
}

try_git() { install_with_pip "git+file://$root@$(git -C "$root" rev-parse HEAD)"; }

try_cmake() {
  install_with_cmake
  prefix/bin/kiln compile spirals.onnx -o spirals.kiln
  build_the_examples
  build/running_mean mean.kiln
  expect_it_to_serve prefix/bin/kiln-server --grpc-port 0
}

try_loader() {
  install_with_cmake -DKILN_COMPILER=OFF -DKILN_GRPC=OFF -DLLVM_CONFIG=/bin/false
  cp "$root/build/spirals.kiln" .
  prefix/bin/kiln-run --version
  expect_it_to_serve prefix/bin/kiln-server
  (prefix/bin/kiln-server spirals.kiln --port 0 --grpc-port 0 2>&1 || true) | grep 'built without gRPC'
  build_the_examples
}

try_llvm19() {
  install_with_cmake -DLLVM_CONFIG="$(command -v llvm-config-19)"
  ldd prefix/bin/kiln | grep 'libLLVM.*19'
  prefix/bin/kiln verify spirals.onnx
  prefix/bin/kiln bench spirals.onnx
  prefix/bin/kiln compile spirals.onnx -o spirals.kiln
  expect_the_demos_picture "$root/build/bin/classify" spirals.kiln
}

(( $# > 0 )) || set -- pip wheel git cmake loader llvm19
for way in "$@"; do
  log=$root/build/install-$way.log
  mkdir "$scratch/$way"
  cp "$root/examples/spirals.onnx" "$scratch/$way"
  trap 'tail -n 30 "$log"; echo "$way: failed; see $log"' ERR
  (cd "$scratch/$way"; "try_$way") > "$log" 2>&1
  echo "$way: ok"
done
