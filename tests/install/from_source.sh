# The ways of building Kiln from source, for check.sh.

# The flags of the dev preset, and build folders as deep as its own, so that ccache has most objects already.
settings=("CMAKE_CXX_FLAGS_RELEASE=-O2 -D_GLIBCXX_ASSERTIONS" CMAKE_COMPILE_WARNING_AS_ERROR=ON)

build_with_pip() {
  python3 -m venv venv
  # Python would otherwise change the locale and name another compiler, and ccache hashes both.
  PYTHONCOERCECLOCALE=0 CC=${CC:-cc} CXX=${CXX:-c++} \
    venv/bin/pip install "${settings[@]/#/--config-settings=cmake.define.}" "$1"
}

expect_the_whole_package() {
  venv/bin/kiln compile spirals.onnx -o spirals.kiln
  venv/bin/python "$here/use_package.py"
  (venv/bin/kiln-generate --help 2>&1 || true) | grep 'torch is missing'
  expect_it_to_serve venv/bin/kiln-server --grpc-port 0
}

expect_only_the_runtime() {
  cp "$root/build/spirals.kiln" .
  test ! -e venv/bin/kiln
  venv/bin/python "$here/use_runtime.py"
  expect_it_to_serve venv/bin/kiln-server --grpc-port 0
  expect_the_examples_to_build venv
}

install_with_cmake() {
  cmake -S "$root" -B "$root/build-install-$way" -G Ninja "${settings[@]/#/-D}" "$@"
  cmake --build "$root/build-install-$way" --parallel "$(nproc)"
  cmake --install "$root/build-install-$way" --prefix "$PWD/prefix"
}

try_pip() {
  build_with_pip "$root"
  expect_the_whole_package
}

try_runtime() {
  build_with_pip "$root/python/kiln-runtime"
  expect_only_the_runtime
}

try_git() {
  build_with_pip "git+file://$root@$(git -C "$root" rev-parse HEAD)"
  expect_the_whole_package
}

try_cmake() {
  install_with_cmake
  prefix/bin/kiln compile spirals.onnx -o spirals.kiln
  expect_the_examples_to_build prefix
  expect_the_demos_picture build/classify_static spirals.kiln
  build/running_mean mean.kiln
  expect_it_to_serve prefix/bin/kiln-server --grpc-port 0
}

try_loader() {
  install_with_cmake -DKILN_COMPILER=OFF -DKILN_GRPC=OFF -DLLVM_CONFIG=/bin/false
  cp "$root/build/spirals.kiln" .
  prefix/bin/kiln-run --version
  expect_it_to_serve prefix/bin/kiln-server
  (prefix/bin/kiln-server spirals.kiln --port 0 --grpc-port 0 2>&1 || true) | grep 'built without gRPC'
  expect_the_examples_to_build prefix
  expect_the_demos_picture build/classify_static spirals.kiln
}

try_llvm19() {
  install_with_cmake -DLLVM_CONFIG="$(command -v llvm-config-19)"
  ldd prefix/bin/kiln | grep 'libLLVM.*19'
  prefix/bin/kiln verify spirals.onnx
  prefix/bin/kiln bench spirals.onnx
  prefix/bin/kiln compile spirals.onnx -o spirals.kiln
  expect_the_demos_picture "$root/build/bin/classify" spirals.kiln
}

try_conda() {
  # Always in the same place, so that ccache can serve a second run.
  local clone=$root/build-install-conda
  rm -rf "$clone"
  git clone "$root" "$clone"
  KILN_PACKAGES=conda make --directory "$clone" demo
  ldd "$clone/build/bin/kiln" | grep 'build-conda/.*libLLVM'
  cp "$clone/build/spirals.kiln" .
  expect_the_demos_picture "$clone/build/bin/classify" spirals.kiln
  expect_it_to_serve "$clone/build/bin/kiln-server" --grpc-port 0
}
