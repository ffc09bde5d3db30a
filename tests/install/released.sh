# The ways of installing what `make wheel` writes, for check.sh.

dist=$root/dist
tools=$root/build-dist/tools

expect_at_most_mib() {
  local most=$1 file
  shift
  for file in "$@"; do (( $(stat --format=%s "$file") <= most << 20 )); done
}

make_the_release() {
  [[ -e $scratch/released ]] || make --directory "$root" wheel
  touch "$scratch/released"
}

# Nothing may look for libraries in a folder of the machine that built it.
expect_no_search_paths() { [[ $(readelf --dynamic "$@") != *@(RPATH|RUNPATH)* ]]; }

# With the Python that the first wheels are for, and with a later one than the stable ABI's were built with.
try_wheel() {
  make_the_release
  expect_at_most_mib 40 "$dist"/kiln_compiler-*.whl
  expect_at_most_mib 10 "$dist"/kiln_runtime-*.whl
  for wheel in "$dist"/*.whl; do
    "$tools/python3.12/bin/auditwheel" show "$wheel" | tr '\n' ' ' | grep -E 'platform tag: +"manylinux_2_(1.|2[0-8])_x86_64"'
  done

  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$PWD/later" 'python=3.14=*_cp314'
  for python in "$tools/python3.11/bin/python" later/bin/python; do
    # A space in its path breaks a script's first line, unless pip has written that script.
    rm -rf venv "my venv" build
    "$python" -m venv "my venv"
    ln -s "my venv" venv
    venv/bin/pip install numpy
    venv/bin/pip install --no-index --find-links "$dist" kiln-runtime
    expect_only_the_runtime
    venv/bin/pip install --no-index --find-links "$dist" kiln-compiler
    expect_the_whole_package
    expect_no_search_paths venv/bin/kiln-{run,server} venv/lib/{,python*/site-packages/kiln/}*.so
    venv/bin/pip uninstall --yes kiln-compiler
    venv/bin/python "$here/use_runtime.py"
  done
}

# In a Debian that has Python, but no compiler and no LLVM. Making it needs root.
try_minimal() {
  make_the_release
  # shellcheck disable=SC2016
  debootstrap --variant=minbase --include=python3-venv bookworm debian \
    "$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)"
  test -z "$(find debian -name '*LLVM*' -o -name cc -o -name 'cc1*')"

  mkdir debian/work
  cp -r "$dist" "$here/serve_minilm.py" debian/work
  "$tools/python3.11/bin/python" -m pip download --dest debian/work/dist numpy
  "$root/.venv/bin/python" "$here/fetch_minilm.py" debian/work
  unshare --mount --mount-proc="$PWD/debian/proc" chroot debian env --ignore-environment --chdir=/work \
    PATH=/work/venv/bin:/usr/bin:/bin bash -ec '
      python3 -m venv venv
      time pip install --no-index --find-links dist kiln-compiler
      kiln compile minilm.onnx -o minilm.kiln
      python serve_minilm.py'
}

# Each architecture's programs run on glibc 2.28 itself, which the compilers came with.
try_archive() {
  make_the_release
  "$root/build/bin/kiln" compile spirals.onnx -o spirals.kiln --target portable,aarch64
  mkdir inputs
  "$root/.venv/bin/python" -c 'import numpy; numpy.save("inputs/points.npy", numpy.float32([[1, 2], [-3, 0.5]]))'
  "$root/build/bin/kiln-run" spirals.kiln --inputs inputs --outputs expected

  for architecture in x86_64 aarch64; do
    mkdir "$architecture"
    tar --extract --file "$dist"/kiln-runtime-*-"$architecture".tar.gz --strip-components 1 --directory "$architecture"
    expect_no_search_paths "$architecture"/{bin/*,lib/*.so}
    local cc=$tools/compilers/bin/$architecture-conda-linux-gnu-gcc sysroot libgcc
    sysroot=$("$cc" -print-sysroot)
    libgcc=$(dirname "$("$cc" -print-libgcc-file-name)")
    local run=("qemu-$architecture" -L "$sysroot" -E "LD_LIBRARY_PATH=$sysroot/lib64:$libgcc:$PWD/$architecture/lib")
    "${run[@]}" "$architecture/bin/kiln-run" spirals.kiln --inputs inputs --outputs "$architecture/outputs"
    "$root/.venv/bin/python" -c 'import sys, numpy as np; np.testing.assert_allclose(*map(np.load, sys.argv[1:]), atol=1e-5)' \
      {"$architecture/outputs",expected}/probabilities.npy
    expect_it_to_serve "${run[@]}" "$architecture/bin/kiln-server" --grpc-port 0
    "$cc" "$root/examples/classify.c" -I"$architecture/include" -L"$architecture/lib" -lkiln_runtime -o "$architecture/classify"
    expect_the_demos_picture "${run[@]}" "$architecture/classify" spirals.kiln
  done
  expect_the_examples_to_build x86_64
}
